"""`ctxaug train-gan`."""

from pathlib import Path

from ctxaug_jax.cli.arguments import Flags
from ctxaug_jax.datasets.load import load_dataset
from ctxaug_jax.detector.model import load_detector
from ctxaug_jax.gan.settings import GanSettings
from ctxaug_jax.networks import backend
from ctxaug_jax.storage.buckets import ModelFolder
from ctxaug_jax.training.distributed import Hosts, join_hosts
from ctxaug_jax.workflows.train_gan import train_gan


def run(
    data: str,
    /,
    *,
    out: ModelFolder,
    detector: ModelFolder | None = None,
    images: Path | None = None,
    split: str | None = None,
    config: Path | None = None,
    settings: Flags[GanSettings] = GanSettings(),
    precision: backend.Precision = "auto",
    hosts: Hosts = Hosts(),
) -> None:
    """Train a generator of labelled images. The same command resumes a run that was stopped.

    Args:
        data: A folder, an annotation file, or tfds:NAME.
        out: The model's folder: a new or empty one, or that of the run to resume. It may be
            gs://BUCKET/FOLDER.
        detector: A model from `train-detector`, to steer step two. Without one, the run trains its
            own.
        images: The folder of the images, if they are not with the labels.
        split: The split to learn from. The default is the one named for training.
        config: A YAML recipe of settings. Flags override it.
        settings: How to train.
        precision: Of activations. `auto` is bfloat16 where that is faster, and else float32.
        hosts: For training on several machines.
    """
    join_hosts(hosts)
    critic = load_detector(detector) if detector else None
    with backend.precision(precision):
        gan = train_gan(load_dataset(data, split, images=images), out, settings, critic)
    print(f"Saved a generator of {gan.size} x {gan.size} images in {out}.")
