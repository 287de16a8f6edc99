"""`ctxaug train-context`."""

from functools import partial
from pathlib import Path

from ctxaug_jax.cli.arguments import Flags
from ctxaug_jax.context.settings import ContextSettings
from ctxaug_jax.datasets.load import load_dataset
from ctxaug_jax.networks import backend
from ctxaug_jax.storage.buckets import ModelFolder
from ctxaug_jax.training.distributed import Hosts, join_hosts
from ctxaug_jax.workflows.train_context import train_context


def run(
    data: str,
    /,
    *,
    out: ModelFolder,
    images: Path | None = None,
    split: str | None = None,
    validation_split: str | None = None,
    config: Path | None = None,
    settings: Flags[ContextSettings] = ContextSettings(),
    precision: backend.Precision = "auto",
    hosts: Hosts = Hosts(),
) -> None:
    """Train a model of where objects belong. The same command resumes a run that was stopped.

    Args:
        data: A folder, an annotation file, or tfds:NAME.
        out: The model's folder: a new or empty one, or that of the run to resume. It may be
            gs://BUCKET/FOLDER.
        images: The folder of the images, if they are not with the labels.
        split: The split to learn from. The default is the one named for training.
        validation_split: The split that decides when to stop. The default is a part of the
            training split.
        config: A YAML recipe of settings. Flags override it.
        settings: How to train.
        precision: Of activations. `auto` is bfloat16 on an accelerator, and float32 on a CPU.
        hosts: For training on several machines.
    """
    join_hosts(hosts)
    load = partial(load_dataset, data, images=images)
    validation = None if validation_split is None else load(validation_split)
    with backend.precision(precision):
        model = train_context(load(split), out, settings, validation)
    print(f"Saved a {settings.model} context model of {len(model.classes)} classes in {out}.")
