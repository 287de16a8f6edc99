import pytest

import ctxaug_jax as ca
from ctxaug_jax.context.settings import CropSettings
from ctxaug_jax.scenes.landscapes import make_scenes


@pytest.fixture(scope="session")
def scenes():
    return make_scenes(24, seed=3)


@pytest.fixture(scope="session")
def tile_model(scenes, tiny_backbone):
    settings = ca.ContextSettings(backbone=tiny_backbone, steps=8, batch_size=4, held_out=0)
    return ca.fit_context_model(scenes, settings)


@pytest.fixture(scope="session")
def crop_model(scenes, tiny_backbone):
    settings = ca.ContextSettings(
        model="crop",
        backbone=tiny_backbone,
        only_class="boat",
        steps=4,
        batch_size=4,
        learning_rate=1e-2,
        held_out=0.3,
        crop=CropSettings(size=32, frozen_stages=3),
    )
    return ca.fit_context_model(scenes, settings)
