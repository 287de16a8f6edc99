"""`model.score` with 200 boxes, one image at a time, as a user calls it."""

import tempfile
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path

import jax
import numpy as np

import ctxaug_jax as ca
from ctxaug_jax.boxes import extent

BOXES = 200


def _scoring(inputs: Path, model: str, images_a_turn: int) -> tuple[str, Callable[[], int]]:
    data = ca.load_dataset(inputs)
    # Speed doesn't depend on how long a model was trained. It is stored and loaded again because a
    # model that was just fitted remembers its training images.
    settings = ca.ContextSettings(model=model, steps=1, batch_size=jax.device_count(), held_out=0)
    with tempfile.TemporaryDirectory() as folder:
        ca.fit_context_model(data.subset(range(min(12, len(data)))), settings).save(folder)
        loaded = ca.load_context_model(folder)
    images = cycle([sample.image for sample in data])
    corners = np.random.default_rng(0).uniform(0, 0.6, (BOXES, 2))
    boxes = np.hstack([corners, corners + 0.3])

    def turn() -> int:
        for image in islice(images, images_a_turn):
            loaded.score(image, boxes * extent(image.shape[:2]))
        return images_a_turn

    return f"JAX {jax.__version__} on {jax.default_backend()}, from pixels to scores.", turn


def tiles(inputs: Path) -> tuple[str, Callable[[], int]]:
    return _scoring(inputs, "tiles", 20)


def crops(inputs: Path) -> tuple[str, Callable[[], int]]:
    return _scoring(inputs, "crop", 1)
