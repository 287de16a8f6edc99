"""`ctxaug train-detector`."""

from pathlib import Path

from ctxaug_jax.cli.arguments import Flags
from ctxaug_jax.datasets.load import load_dataset
from ctxaug_jax.training.distributed import Hosts, join_hosts
from ctxaug_jax.workflows.train_detector import TrainDetectorSettings, train_detector


def run(
    data: str,
    /,
    *,
    out: Path,
    images: Path | None = None,
    split: str | None = None,
    config: Path | None = None,
    settings: Flags[TrainDetectorSettings] = TrainDetectorSettings(),
    hosts: Hosts = Hosts(),
) -> None:
    """Train a detector, pasting on the fly. The same command resumes a run that was stopped.

    Args:
        data: A folder, an annotation file, or tfds:NAME.
        out: The model's folder: a new or empty one, or that of the run to resume.
        images: The folder of the images, if they are not with the labels.
        split: The split to learn from. The default is the one named for training.
        config: A YAML recipe of settings. Flags override it.
        settings: How to train.
        hosts: For training on several machines.
    """
    join_hosts(hosts)
    detector = train_detector(load_dataset(data, split, images=images), out, settings)
    print(f"Saved a detector of {len(detector.classes)} classes in {out}.")
