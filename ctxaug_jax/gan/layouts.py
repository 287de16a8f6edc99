"""What to ask the generator for: a data set's layouts, others like them, or hard ones."""

import logging
from collections import Counter
from typing import Literal

import numpy as np
from jaxtyping import Float

from ctxaug_jax.core.boxes import area, centres, extent, from_centres, intersection, mirror, sizes
from ctxaug_jax.core.errors import CtxaugError, listed
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.loaders.layouts import MIN_SIDE, Layout, drawable, make_layout, stack_layouts

logger = logging.getLogger(__name__)

Kind = Literal["training", "small", "corners", "hard"]

_ZOOM = 0.15
# A small object's side, as a share of the image's: at most this, unless it couldn't be drawn.
_SMALL_SIDE = 0.15
_CORNER_SIDE, _CORNER_GAP = 0.4, 0.04


def layouts_of(data: Dataset, size: int, max_objects: int | None = None) -> Layout:
    """A batch with the layout of each image that has an object large enough to draw."""
    found, specks = [], Counter[str]()
    for record in data.records:
        boxes = record.boxes / extent(record.size)
        kept = drawable(boxes, size) & ~record.crowd
        specks.update([record.id] * int((~kept & ~record.crowd).sum()))
        if kept.any():
            found.append((boxes[kept], record.labels[kept]))
    if not found:
        raise CtxaugError(
            f"The data has no object that covers {MIN_SIDE} x {MIN_SIDE} pixels once its image is "
            f"shrunk to {size} x {size}."
        )
    slots = min(max(len(labels) for _, labels in found), max_objects or np.inf)
    if specks:
        logger.warning(
            "Left out of the layouts, as they cover under %d x %d pixels at a size of %d: "
            "%d objects, in %s.",
            *(MIN_SIDE, MIN_SIDE, size, specks.total(), listed(specks)),
        )
    if surplus := sum(max(len(labels) - slots, 0) for _, labels in found):
        logger.warning("Left out, as a layout holds its %d largest: %d objects.", slots, surplus)
    return stack_layouts([make_layout(boxes, labels, int(slots)) for boxes, labels in found])


def draw_layout(
    known: Layout, kind: Kind, size: int, flip: bool, rng: np.random.Generator
) -> Layout:
    """One of the `known` layouts, varied. In a hard one, an object is made small or cornered."""
    row = rng.integers(len(known.labels))
    boxes, labels = (column[row][known.valid[row]] for column in (known.boxes, known.labels))
    boxes = _zoomed(mirror(boxes) if rng.random() < 0.5 and flip else boxes, rng)
    if kind == "hard":
        kind = "small" if rng.random() < 0.5 else "corners"
    if kind != "training":
        chosen = rng.integers(len(boxes))
        boxes[chosen] = (_shrunk if kind == "small" else _cornered)(boxes[chosen], size, rng)
        # Others make way for it, as they might hide it.
        kept = intersection(boxes, boxes[chosen][None])[:, 0] == 0
        kept[chosen] = True
        boxes, labels = boxes[kept], labels[kept]
    return make_layout(boxes, labels, known.labels.shape[1])


def _zoomed(boxes: Float[np.ndarray, "n 4"], rng: np.random.Generator) -> Float[np.ndarray, "n 4"]:
    """Zoom in a little, as far as no box is cut."""
    margins = np.concatenate([boxes[:, :2].min(axis=0), 1 - boxes[:, 2:].max(axis=0)])
    cut = rng.random(4) * margins.clip(0, _ZOOM)
    return ((boxes - np.tile(cut[:2], 2)) / np.tile(1 - cut[:2] - cut[2:], 2)).clip(0, 1)


def _shrunk(
    box: Float[np.ndarray, "4"], size: int, rng: np.random.Generator
) -> Float[np.ndarray, "4"]:
    side, least = np.sqrt(area(box)), MIN_SIDE / size
    wanted = rng.uniform(least, max(min(0.8 * side, _SMALL_SIDE), least))
    return from_centres(centres(box), sizes(box) * min(wanted / side, 1))


def _cornered(
    box: Float[np.ndarray, "4"], size: int, rng: np.random.Generator
) -> Float[np.ndarray, "4"]:
    shrink = max(_CORNER_SIDE / sizes(box).max(), MIN_SIDE / size / np.sqrt(area(box)))
    span = sizes(box) * min(shrink, 1)
    gap = np.minimum(rng.uniform(0, _CORNER_GAP, 2), 1 - span)
    corner = np.where(rng.random(2) < 0.5, gap, 1 - span - gap)
    return np.concatenate([corner, corner + span])
