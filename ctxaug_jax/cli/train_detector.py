"""`ctxaug train-detector`."""

from functools import partial
from pathlib import Path

from ctxaug_jax.cli.arguments import Flags
from ctxaug_jax.datasets.load import load_dataset
from ctxaug_jax.networks import backend
from ctxaug_jax.storage.buckets import ModelFolder
from ctxaug_jax.training.distributed import Hosts, join_hosts
from ctxaug_jax.workflows.train_detector import TrainDetectorSettings, train_detector


def run(
    data: str,
    /,
    *,
    out: ModelFolder,
    images: Path | None = None,
    split: str | None = None,
    validation_split: str | None = None,
    config: Path | None = None,
    settings: Flags[TrainDetectorSettings] = TrainDetectorSettings(),
    precision: backend.Precision = "auto",
    hosts: Hosts = Hosts(),
) -> None:
    """Train a detector, pasting on the fly. The same command resumes a run that was stopped.

    Args:
        data: A folder, an annotation file, or tfds:NAME.
        out: The model's folder: a new or empty one, or that of the run to resume. It may be
            gs://BUCKET/FOLDER.
        images: The folder of the images, if they are not with the labels.
        split: The split to learn from. The default is the one named for training.
        validation_split: The split whose mAP is logged. The default is the one named for that.
        config: A YAML recipe of settings. Flags override it.
        settings: How to train.
        precision: Of activations. `auto` is bfloat16 where that is faster, and else float32.
        hosts: For training on several machines.
    """
    join_hosts(hosts)
    load = partial(load_dataset, data, images=images)
    validation = None if validation_split is None else load(validation_split)
    with backend.precision(precision):
        detector = train_detector(load(split), out, settings, validation=validation)
    print(f"Saved a detector of {len(detector.classes)} classes in {out}.")
