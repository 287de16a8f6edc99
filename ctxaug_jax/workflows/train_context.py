"""From labelled images to a stored context model, in a folder that the run can resume from."""

from pathlib import Path

from ctxaug_jax.context.fit import fit_context_model
from ctxaug_jax.context.model import ContextModel
from ctxaug_jax.context.settings import PIXELS, ContextSettings
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.datasets.digests import describe_data
from ctxaug_jax.runs.folder import open_run
from ctxaug_jax.runs.identity import run_identity


def train_context(
    data: Dataset,
    out: str | Path,
    settings: ContextSettings = ContextSettings(),
    validation: Dataset | None = None,
) -> ContextModel:
    """Train on the data's training split and save the model, or resume the run in `out`."""
    data = data.training_split()
    backbone = None if settings.backbone == PIXELS else settings.backbone
    identity = run_identity(settings, backbone, {"data": describe_data(data)})
    if validation is not None:
        identity["validation"] = describe_data(validation)
    with open_run(out, identity) as run:
        model = fit_context_model(data, settings, validation, run)
        model.save(out)
    return model
