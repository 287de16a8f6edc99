"""The method `auto`: an object is what its box holds and its surroundings don't."""

from collections.abc import Iterator

import cv2
import numpy as np
from jaxtyping import Float

from ctxaug_jax.core.bitmaps import Bitmap
from ctxaug_jax.core.boxes import area, intersection, sizes
from ctxaug_jax.core.sample import Sample
from ctxaug_jax.masks.crops import Crop, coverage, squared_radius
from ctxaug_jax.masks.gate import accept, stability
from ctxaug_jax.masks.outline import sharpen
from ctxaug_jax.masks.separation import score_patches, snap_to_edges
from ctxaug_jax.networks.dinov2 import PATCH, load_dinov2, patch_features

# Patches across a crop. The coarse grid takes half the time and is as good for a small object.
_FINE_GRID, _COARSE_GRID, _SMALL_AREA = 14, 10, 64**2
# Pixels across the crop on which the outline is found, and at most on which it is redrawn.
_SIDE, _MAX_SHARP_SIDE = 112, 448
# The gate: how little the mask may change with the threshold on patches, and on pixels.
_MIN_PATCH_STABILITY, _MIN_PIXEL_STABILITY = 0.55, 0.85


class FeatureSegmenter:
    """Separates each object from its surroundings by DINOv2's features, with no training."""

    def __init__(self, weights: str) -> None:
        self._weights = load_dinov2(weights)

    def __call__(self, sample: Sample, wanted: list[int]) -> Iterator[Bitmap | None]:
        return (self._segment(sample, index) for index in wanted)

    def _segment(self, sample: Sample, index: int) -> Bitmap | None:
        crop = Crop.around(sample.image, sample.boxes[index])
        box = crop.fractions(crop.box)
        cells = _COARSE_GRID if area(crop.box) < _SMALL_AREA else _FINE_GRID
        features = patch_features(self._weights, crop.square(cells * PATCH))

        # The doubt grows towards the corners, and where another object is likely.
        bias = -0.31 - 0.2 * np.minimum(squared_radius(box, cells), 2)
        bias -= _likely_object(crop.fractions(_rivals(sample, index)), cells)
        guess = _likely_object(box[None], cells)
        patches = np.asarray(score_patches(features, coverage(box, cells), guess, bias))

        blurred = cv2.resize(patches, (_SIDE, _SIDE), interpolation=cv2.INTER_CUBIC)
        inside = coverage(box, _SIDE)
        if stability(blurred[inside > 0.5], margin=0.5) < _MIN_PATCH_STABILITY:
            return None
        lab = cv2.cvtColor(crop.square(_SIDE), cv2.COLOR_RGB2Lab)
        scores = np.asarray(snap_to_edges(blurred, lab, inside))
        if stability(scores[inside > 0.5], margin=4.0) < _MIN_PIXEL_STABILITY:
            return None
        side = int(np.clip(sizes(crop.window).max(), _SIDE, _MAX_SHARP_SIDE))
        return accept(crop, sharpen(scores, crop.square(side)))


def _rivals(sample: Sample, index: int) -> Float[np.ndarray, "n 4"]:
    """The boxes of the objects that may cover a part of this one's box."""
    boxes, own = sample.boxes, sample.boxes[index]
    # A larger box is more often the sofa behind a cat, unless it holds another cat.
    limit = np.where(sample.labels == sample.labels[index], 2, 1) * area(own)
    rival = (intersection(own[None], boxes)[0] > 0) & (area(boxes) < limit) & ~sample.crowd
    rival[index] = False
    return boxes[rival]


def _likely_object(boxes: Float[np.ndarray, "n 4"], cells: int) -> Float[np.ndarray, "cells cells"]:
    """A belief in an object that falls from the centre of each box to its corners."""
    belief = np.zeros((cells, cells), np.float32)
    for box in boxes:
        blob = np.clip(1.1 - 0.65 * squared_radius(box, cells), 0.02, 0.98)
        belief = np.maximum(belief, coverage(box, cells) * blob)
    return belief
