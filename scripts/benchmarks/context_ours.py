"""`model.score` with 200 boxes, one image at a time as a user calls it, and a training step."""

import tempfile
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path

import jax
import numpy as np
import optax

import ctxaug_jax as ca
from ctxaug_jax.context.crop_training import CropBatch, crop_loss
from ctxaug_jax.context.crops import CropNetwork, canvas_side
from ctxaug_jax.core.boxes import extent
from ctxaug_jax.networks.pretrained import load_backbone
from ctxaug_jax.training.step import create_state

from .jax_tools import prepare, stepping

BOXES, SIZE = 200, 300


def _scoring(inputs: Path, model: str, images_a_turn: int) -> tuple[str, Callable[[], int]]:
    note, data = prepare(), ca.load_dataset(inputs)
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

    return f"{note} From pixels to scores.", turn


def tiles(inputs: Path) -> tuple[str, Callable[[], int]]:
    return _scoring(inputs, "tiles", 20)


def crops(inputs: Path) -> tuple[str, Callable[[], int]]:
    return _scoring(inputs, "crop", 1)


def step(inputs: Path) -> tuple[str, Callable[[], int]]:
    note, rng = prepare(), np.random.default_rng(0)
    architecture, backbone = load_backbone(ca.ContextSettings().backbone)
    variables = {name: {"backbone": tree} for name, tree in backbone.items()}
    head = {"kernel": rng.normal(0, 0.01, (2048, 21)), "bias": np.zeros(21)}
    variables["params"]["head"] = jax.tree.map(np.float32, head)
    optimizer = optax.chain(optax.add_decayed_weights(5e-5), optax.adam(1e-4))
    loss = crop_loss(CropNetwork(20, architecture, frozen_stages=0), SIZE, train=True)
    rows, steps = (4, 1) if jax.default_backend() == "cpu" else (32, 20)
    canvas = rng.integers(256, size=(rows, canvas_side(SIZE), canvas_side(SIZE), 3), dtype=np.uint8)
    boxes, draws = np.tile([0.3, 0.3, 0.6, 0.6], (rows, 1)), rng.random((rows, 4))
    batch = CropBatch(canvas, boxes, np.zeros((rows, 4)), draws, np.zeros(rows, int))
    state = create_state(variables, optimizer)
    return f"{note} It cuts its crops.", stepping(
        ca.make_step(loss, optimizer), state, batch, steps
    )
