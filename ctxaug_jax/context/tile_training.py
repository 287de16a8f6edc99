"""Training the tile model: describe the images once, then fit the heads on those features."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Float32

from ctxaug_jax import boxes as geometry
from ctxaug_jax.buckets import in_bucket
from ctxaug_jax.context.lesson import Lesson, stop_early
from ctxaug_jax.context.loss import cross_entropy
from ctxaug_jax.context.model import ContextDescription
from ctxaug_jax.context.settings import PIXELS, ContextSettings
from ctxaug_jax.context.tile_dataset import describe_images
from ctxaug_jax.context.tile_features import tile_boxes
from ctxaug_jax.context.tile_head import Noise, apply_head, init_members
from ctxaug_jax.context.tiles import TileModel
from ctxaug_jax.datasets.digests import digest_of
from ctxaug_jax.datasets.images import fingerprint
from ctxaug_jax.networks.pretrained import load_backbone
from ctxaug_jax.parallel import thread_map
from ctxaug_jax.sample import Record
from ctxaug_jax.training.loop import train
from ctxaug_jax.training.mesh import check_batch_size, host_share
from ctxaug_jax.training.run import Run, describe_weights
from ctxaug_jax.training.step import Aux, Variables, create_state, make_step

_BATCH_SIZE, _LEARNING_RATE, _WEIGHT_DECAY = 64, 8e-3, 0.3
# By default each object is seen this often, within these numbers of steps.
_EPOCHS, _FEWEST_STEPS, _MOST_STEPS = 18, 300, 6000
_HELD_OUT_BATCHES = 16


class TileBatch(NamedTuple):
    """Images, each with a group of boxes.

    Attributes:
        features: (images, tiles, dimensions), whitened.
        tiles: (images, tiles, 4), where the tiles lie.
        shown: (images, tiles, classes), from 0 to 1: how much of each class a tile shows.
        boxes: (images, boxes, 4), fractional.
        labels: (images, boxes).
        held_out: (images, members), the members that must not learn from an image.
    """

    features: Any
    tiles: Any
    shown: Any
    boxes: Any
    labels: Any
    held_out: Any


def _losses(
    variables: Variables, batch: TileBatch, counted: Any, key: Array | None
) -> tuple[Float[Array, ""], Float[Array, ""]]:
    """The losses on boxes and on tiles, over the (images, members) that are `counted`."""
    counted = counted.T[:, :, None]
    shape = (len(counted), *batch.labels.shape)
    noise = None if key is None else Noise.draw(key, shape, batch.tiles.shape[1])
    all_images = jax.vmap(apply_head, (None, 0, 0, 0, 0))
    logits, shown = jax.vmap(all_images, (0, None, None, None, 0))(
        variables["params"], batch.features, batch.tiles, batch.boxes, noise
    )
    labels = jnp.broadcast_to(batch.labels, shape)
    by_tile = optax.sigmoid_binary_cross_entropy(shown, batch.shown[None]).sum(-1)
    return cross_entropy(logits, labels, counted), (by_tile * counted).mean()


def tile_loss(variables: Variables, batch: TileBatch, key: Array) -> tuple[Array, Aux]:
    on_boxes, on_tiles = _losses(variables, batch, ~batch.held_out, key)
    return on_boxes + on_tiles, Aux({"box_loss": on_boxes, "tile_loss": on_tiles})


def _held_out_loss(variables: Variables, batch: TileBatch) -> Array:
    return _losses(variables, batch, batch.held_out, None)[0]


def _shown(record: Record, labels: list[int]) -> Float32[np.ndarray, "tiles classes"]:
    """The share of each tile in an object's box; a small object counts in full from half of it."""
    tiles, boxes = tile_boxes(record.size), record.boxes / geometry.extent(record.size)
    most = np.minimum(geometry.area(tiles)[:, None], 2 * geometry.area(boxes)[None])
    shares = geometry.intersection(tiles, boxes) / np.maximum(most, 1e-12)
    return (shares[:, :, None] * (record.labels[:, None] == np.array(labels))).max(1, initial=0)


def _batch_maker(lesson: Lesson, features: np.ndarray, size: int) -> Callable[..., TileBatch]:
    tiles = np.stack([tile_boxes(record.size) for record in lesson.records])
    shown = np.stack([_shown(record, lesson.labels) for record in lesson.records])

    def make(among: np.ndarray, *seed: int) -> TileBatch:
        images, boxes, labels = host_share(
            lesson.examples.draw(np.random.default_rng(seed), size, among)
        )
        held_out = lesson.held_out.T[images]
        return TileBatch(features[images], tiles[images], shown[images], boxes, labels, held_out)

    return make


def fit_tiles(
    lesson: Lesson, settings: ContextSettings, run: Run | None, cache: Path | None
) -> TileModel:
    size = settings.batch_size or math.lcm(_BATCH_SIZE, jax.device_count())
    check_batch_size(size, jax.device_count())
    draws = _EPOCHS * int(lesson.examples.counts[lesson.learned].sum())
    steps = settings.steps or min(max(draws // size, _FEWEST_STEPS), _MOST_STEPS)
    pixels_only = settings.backbone == PIXELS
    architecture, backbone = (None, {}) if pixels_only else load_backbone(settings.backbone)
    notes = run.folder / "features" if run and not in_bucket(run.folder) else None
    if cache:
        images = list(thread_map(fingerprint, [record.file for record in lesson.records]))
        notes = cache / f"features-{digest_of(images, describe_weights(backbone))}"
    described = describe_images(lesson.records, architecture, backbone, notes)
    make = _batch_maker(lesson, described.features, size)

    def batches(start: int) -> Iterator[TileBatch]:
        return (make(lesson.learned, settings.seed, 0, step) for step in range(start, steps))

    stopping = None
    if lesson.examples.counts[lesson.measured].any():
        fixed = [make(lesson.measured, settings.seed, 1, n) for n in range(_HELD_OUT_BATCHES)]
        stopping = stop_early(_held_out_loss, fixed, steps)
    peak = settings.learning_rate or _LEARNING_RATE
    rate = optax.warmup_cosine_decay_schedule(peak / 25, peak, steps // 10, steps)
    optimizer = optax.adamw(rate, weight_decay=_WEIGHT_DECAY)
    _, tiles, dimensions = described.features.shape
    members = init_members(len(lesson.classes), tiles, dimensions, settings.seed)
    state = train(
        make_step(tile_loss, optimizer),
        create_state({"params": members}, optimizer),
        batches,
        steps=steps,
        seed=settings.seed,
        run=run,
        early_stopping=stopping,
        checkpoint_seconds=settings.checkpoint_seconds,
        description="Learning context",
    )
    whitening = {"mean": described.mean, "matrix": described.matrix}
    variables = {**jax.device_get(state.variables), "whitening": whitening, "backbone": backbone}
    description = ContextDescription(
        classes=lesson.classes, settings=settings, architecture=architecture
    )
    known = dict(zip(map(bytes, described.digests), described.features, strict=True))
    return TileModel(description, variables, known)
