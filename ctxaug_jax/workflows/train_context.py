"""From labelled images to a stored context model, in a folder that the run can resume from."""

from pathlib import Path

from ctxaug_jax.context.fit import fit_context_model
from ctxaug_jax.context.model import ContextModel
from ctxaug_jax.context.settings import PIXELS, ContextSettings
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.datasets.digests import describe_data
from ctxaug_jax.networks.backend import describe_precision
from ctxaug_jax.networks.pretrained import describe_backbone
from ctxaug_jax.settings import to_plain
from ctxaug_jax.training.run import open_run


def train_context(
    data: Dataset,
    out: str | Path,
    settings: ContextSettings = ContextSettings(),
    validation: Dataset | None = None,
) -> ContextModel:
    """Train on the data's training split and save the model, or resume the run in `out`."""
    data = data.training_split()
    identity = to_plain(settings) | {"data": describe_data(data), "precision": describe_precision()}
    del identity["checkpoint_seconds"]
    if settings.backbone != PIXELS:
        identity["backbone_digest"] = describe_backbone(settings.backbone)
    if validation is not None:
        identity["validation"] = describe_data(validation)
    with open_run(out, identity) as run:
        model = fit_context_model(data, settings, validation, run)
        model.save(out)
    return model
