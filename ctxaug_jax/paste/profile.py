"""How often each class is pasted, and at what sizes, as the data and the settings decide."""

import math
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Int

from ctxaug_jax.core.boxes import area
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.paste.balance import class_repeat_factors, count_objects, is_rare
from ctxaug_jax.paste.settings import PasteSettings

_MIN_SIZE, _LEAST_MIN_SIZE = 36, 4
_QUANTILES = np.linspace(0.1, 0.9, 41)
# For the user's own cut-outs of a class that the data lacks.
_USUAL_SIZES = np.geomspace(0.12, 0.4, len(_QUANTILES))


@dataclass(frozen=True, eq=False)
class ClassProfile:
    """A row for each class.

    Attributes:
        objects: How many the data has.
        weights: The relative chance of being pasted, which is 0 for a class that is left out.
        repeat_factors: How much more often than others its images are to be shown.
        last: Whether a paste of the class is an image's last. That holds for a rare class under
            `balance`, whose few cut-outs would otherwise crowd out the real objects.
        min_sizes: The smallest cut-out and paste, as the side of a square of its area in pixels.
        sizes: Quantiles of the objects' sizes, as the root of the share of the image in their box.
    """

    objects: Int[np.ndarray, " classes"]
    weights: Float[np.ndarray, " classes"]
    repeat_factors: Float[np.ndarray, " classes"]
    last: Bool[np.ndarray, " classes"]
    min_sizes: Int[np.ndarray, " classes"]
    sizes: Float[np.ndarray, "classes quantiles"]

    @classmethod
    def fit(cls, data: Dataset, settings: PasteSettings) -> "ClassProfile":
        objects, weights = count_objects(data), settings.weights(data.classes)
        factors = class_repeat_factors(data)
        if settings.balance and not any(settings.class_weights.values()):
            weights *= factors / np.maximum(objects, 1)
        repeats = np.where((weights > 0) & settings.repeat_rare, factors, 1)
        last = is_rare(factors) & (settings.balance and not settings.asked_for)

        counts = [len(record.labels) for record in data.records]
        frames = np.repeat([math.prod(record.size) for record in data.records], counts)
        boxes, labels, crowd = (
            np.concatenate([getattr(record, name) for record in data.records])
            for name in ("boxes", "labels", "crowd")
        )
        sides = np.sqrt(area(boxes))
        min_sizes = np.full(len(objects), settings.min_size or _min_size(sides[~crowd]))
        sizes = np.tile(_USUAL_SIZES, (len(objects), 1))
        for label in np.flatnonzero(objects):
            own = (labels == label) & ~crowd
            min_sizes[label] = settings.min_size or _min_size(sides[own])
            sizes[label] = np.quantile(sides[own] / np.sqrt(frames[own]), _QUANTILES)
        return cls(objects, weights, repeats, last, min_sizes, sizes)

    @property
    def median_sizes(self) -> Float[np.ndarray, " classes"]:
        return self.sizes[:, len(_QUANTILES) // 2]


def _min_size(sides: Float[np.ndarray, " n"]) -> int:
    """A size that most of these objects reach."""
    if not len(sides):
        return _MIN_SIZE
    return int(np.clip(0.8 * np.median(sides), _LEAST_MIN_SIZE, _MIN_SIZE))
