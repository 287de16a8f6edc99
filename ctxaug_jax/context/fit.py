"""From labelled images to a context model."""

from dataclasses import replace
from pathlib import Path

from ctxaug_jax.context.crop_training import fit_crops
from ctxaug_jax.context.model import ContextModel
from ctxaug_jax.context.settings import ContextSettings
from ctxaug_jax.context.tile_head import MEMBERS
from ctxaug_jax.context.tile_training import fit_tiles
from ctxaug_jax.context.train_val_split import make_train_val_split
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.runs.folder import Run


def fit_context_model(
    data: Dataset,
    settings: ContextSettings = ContextSettings(),
    validation: Dataset | None = None,
    run: Run | None = None,
    cache: Path | None = None,
) -> ContextModel:
    """Learn where objects belong from the boxes of the data's training split.

    Args:
        data: Labelled images. Masks are not needed.
        settings: Which model, and how to train it.
        validation: Images that decide when to stop, in place of a part of the training split.
        run: Where to save checkpoints and metrics, and resume from.
        cache: A folder in which fits on the same images share the tile model's frozen features.
    """
    data = data.training_split()
    model: ContextModel
    if settings.model == "crop":
        model = fit_crops(make_train_val_split(data, validation, settings, 1), settings, run)
    else:
        model = fit_tiles(
            make_train_val_split(data, validation, settings, MEMBERS), settings, run, cache
        )
    model.description = replace(model.description, pixel_range=data.pixel_range)
    return model
