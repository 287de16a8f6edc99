"""Opening a stored context model."""

from pathlib import Path

from ctxaug_jax.context.crops import CropModel
from ctxaug_jax.context.model import KIND, ContextDescription, ContextModel
from ctxaug_jax.context.tiles import TileModel
from ctxaug_jax.training.model_files import checking_weights, load_model


def load_context_model(folder: str | Path) -> ContextModel:
    """Read the folder that `ctxaug train-context` or a model's `save` wrote."""
    description, variables = load_model(folder, KIND, ContextDescription)
    kind = TileModel if description.settings.model == "tiles" else CropModel
    model = kind(description, variables)
    with checking_weights(folder):
        if model.count_logits() != len(description.classes) + 1:
            raise ValueError("other classes")
    return model
