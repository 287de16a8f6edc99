"""The method `auto`: an object is what its box holds and its surroundings don't."""

import numpy as np

from ctxaug_jax.bitmaps import Bitmap
from ctxaug_jax.boxes import iou
from ctxaug_jax.masks.crops import Crop
from ctxaug_jax.masks.dinov2 import PATCH, load_dinov2, patch_features
from ctxaug_jax.sample import Sample

_CELLS = 16


class FeatureSegmenter:
    """Separates each object from its surroundings by pretrained features."""

    def __init__(self, weights: str) -> None:
        self._weights = load_dinov2(weights)

    def __call__(self, sample: Sample, wanted: list[int]) -> list[Bitmap | None]:
        return [self._segment(Crop.around(sample.image, sample.boxes[index])) for index in wanted]

    def _segment(self, crop: Crop) -> Bitmap | None:
        found = np.asarray(patch_features(self._weights, crop.square(_CELLS * PATCH)))
        features = found.reshape(_CELLS**2, -1) - found.mean((0, 1))
        features /= np.linalg.norm(features, axis=1, keepdims=True) + 1e-6
        affinity = np.exp((features @ features.T - 1) / 0.25)
        np.fill_diagonal(affinity, 0)
        left, top, right, bottom = crop.fractions(crop.box)
        centres = (np.arange(_CELLS) + 0.5) / _CELLS
        x, y = (2 * centres - left - right) / (right - left), (2 * centres - top - bottom)
        y /= bottom - top
        inside = np.outer(abs(y) < 1, abs(x) < 1).ravel()
        radius = np.add.outer(y**2, x**2).ravel()
        belief = inside * np.clip(1.1 - 0.65 * radius, 0.02, 0.98)
        for _ in range(4):
            near, far = (affinity @ side / side.sum() for side in (belief, 1 - belief))
            scores = np.log(near / far) + 0.7 - radius
            belief = inside * (1 + np.tanh(scores)) / 2
        mask = crop.bitmap(np.tanh(scores / 2).reshape(_CELLS, _CELLS))
        return mask if iou(mask.box[None], crop.box[None]) > 0.8 else None
