"""Training the tile model: embed the images once, then fit the heads on those features."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Float32

from ctxaug_jax.context.loss import cross_entropy
from ctxaug_jax.context.model import ContextDescription
from ctxaug_jax.context.settings import PIXELS, ContextSettings
from ctxaug_jax.context.tile_dataset import embed_dataset
from ctxaug_jax.context.tile_features import tile_boxes
from ctxaug_jax.context.tile_head import DropoutBits, apply_head, init_members
from ctxaug_jax.context.tiles import TileModel
from ctxaug_jax.context.train_val_split import TrainValSplit, make_early_stopping
from ctxaug_jax.core import boxes as geometry
from ctxaug_jax.core.sample import Record
from ctxaug_jax.datasets.digests import digest_of
from ctxaug_jax.datasets.images.files import fingerprint
from ctxaug_jax.networks.pretrained import load_backbone
from ctxaug_jax.runs.folder import Run
from ctxaug_jax.runs.identity import describe_weights
from ctxaug_jax.runtime.parallel import thread_map
from ctxaug_jax.storage.buckets import in_bucket
from ctxaug_jax.training.loop import train
from ctxaug_jax.training.mesh import check_batch_size, host_share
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
    dropout = None if key is None else DropoutBits.draw(key, shape, batch.tiles.shape[1])
    all_images = jax.vmap(apply_head, (None, 0, 0, 0, 0))
    logits, shown = jax.vmap(all_images, (0, None, None, None, 0))(
        variables["params"], batch.features, batch.tiles, batch.boxes, dropout
    )
    labels = jnp.broadcast_to(batch.labels, shape)
    tile_losses = optax.sigmoid_binary_cross_entropy(shown, batch.shown[None]).sum(-1)
    return cross_entropy(logits, labels, counted), (tile_losses * counted).mean()


def tile_loss(variables: Variables, batch: TileBatch, key: Array) -> tuple[Array, Aux]:
    box_loss, tile_cls_loss = _losses(variables, batch, ~batch.held_out, key)
    return box_loss + tile_cls_loss, Aux({"box_loss": box_loss, "tile_loss": tile_cls_loss})


def _held_out_loss(variables: Variables, batch: TileBatch) -> Array:
    return _losses(variables, batch, batch.held_out, None)[0]


def _tile_targets(record: Record, labels: list[int]) -> Float32[np.ndarray, "tiles classes"]:
    """The share of each tile in an object's box; a small object counts in full from half of it."""
    tiles, boxes = tile_boxes(record.size), record.boxes / geometry.extent(record.size)
    most = np.minimum(geometry.area(tiles)[:, None], 2 * geometry.area(boxes)[None])
    shares = geometry.intersection(tiles, boxes) / np.maximum(most, 1e-12)
    return (shares[:, :, None] * (record.labels[:, None] == np.array(labels))).max(1, initial=0)


def _batch_maker(split: TrainValSplit, features: np.ndarray, size: int) -> Callable[..., TileBatch]:
    tiles = np.stack([tile_boxes(record.size) for record in split.records])
    shown = np.stack([_tile_targets(record, split.labels) for record in split.records])

    def make(among: np.ndarray, *seed: int) -> TileBatch:
        images, boxes, labels = host_share(
            split.examples.draw(np.random.default_rng(seed), size, among)
        )
        held_out = split.held_out.T[images]
        return TileBatch(features[images], tiles[images], shown[images], boxes, labels, held_out)

    return make


def fit_tiles(
    split: TrainValSplit, settings: ContextSettings, run: Run | None, cache: Path | None
) -> TileModel:
    size = settings.batch_size or math.lcm(_BATCH_SIZE, jax.device_count())
    check_batch_size(size, jax.device_count())
    draws = _EPOCHS * int(split.examples.counts[split.in_train].sum())
    steps = settings.steps or min(max(draws // size, _FEWEST_STEPS), _MOST_STEPS)
    pixels_only = settings.backbone == PIXELS
    architecture, backbone = (None, {}) if pixels_only else load_backbone(settings.backbone)
    cache_dir = run.folder / "features" if run and not in_bucket(run.folder) else None
    if cache:
        images = list(thread_map(fingerprint, [record.file for record in split.records]))
        cache_dir = cache / f"features-{digest_of(images, describe_weights(backbone))}"
    extracted = embed_dataset(split.records, architecture, backbone, cache_dir)
    make = _batch_maker(split, extracted.features, size)

    def batches(start: int) -> Iterator[TileBatch]:
        return (make(split.in_train, settings.seed, 0, step) for step in range(start, steps))

    stopping = None
    if split.examples.counts[split.in_val].any():
        fixed = [make(split.in_val, settings.seed, 1, n) for n in range(_HELD_OUT_BATCHES)]
        stopping = make_early_stopping(_held_out_loss, fixed, steps)
    peak = settings.learning_rate or _LEARNING_RATE
    rate = optax.warmup_cosine_decay_schedule(peak / 25, peak, steps // 10, steps)
    optimizer = optax.adamw(rate, weight_decay=_WEIGHT_DECAY)
    _, tiles, dimensions = extracted.features.shape
    members = init_members(len(split.classes), tiles, dimensions, settings.seed)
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
    whitening = {"mean": extracted.mean, "matrix": extracted.matrix}
    variables = {**jax.device_get(state.variables), "whitening": whitening, "backbone": backbone}
    description = ContextDescription(
        classes=split.classes, settings=settings, architecture=architecture
    )
    known = dict(zip(map(bytes, extracted.digests), extracted.features, strict=True))
    return TileModel(description, variables, known)
