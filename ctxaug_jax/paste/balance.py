"""Which classes are short of objects, and how far pasting and repeat sampling make up for it."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float, Int

from ctxaug_jax.core.sample import Annotation
from ctxaug_jax.datasets.dataset import Dataset

# The repeat threshold, as a share of the number of images that the average class is in.
_THRESHOLD = 0.75
_MAX_REPEAT_FACTOR = 10.0
# At this factor, a class is in half as many images as the average class.
_RARE_FACTOR = 1.5
# A class in fewer images counts as in this many, or one wrong pseudo-label could fill a run.
_MIN_IMAGES = 10


def count_objects(data: Dataset) -> Int[np.ndarray, " classes"]:
    """The objects of each class, crowds apart."""
    return _count([record.labels[~record.crowd] for record in data.records], len(data.classes))


def class_repeat_factors(data: Dataset) -> Float[np.ndarray, " classes"]:
    """Repeat-factor sampling (Gupta et al., 2019): `clip(threshold / images of the class, 1, 10)`.

    The threshold follows the data, so a balanced set of any size has no repeats. There is no square
    root as in LVIS, which would leave a class of four images still rare.
    """
    images = _count_images(data)
    threshold = _THRESHOLD * images.sum() / max(np.count_nonzero(images), 1)
    return np.clip((images > 0) * threshold / np.maximum(images, 1), 1, _MAX_REPEAT_FACTOR)


def image_repeat_factors(
    images: Sequence[Annotation], by_class: Float[np.ndarray, " classes"]
) -> Float[np.ndarray, " images"]:
    """An image has the factor of its rarest class."""
    return np.array([by_class[one.labels[~one.crowd]].max(initial=1) for one in images])


def class_balanced_weights(data: Dataset) -> Float[np.ndarray, " images"]:
    """For a sampler: each image's weight is inverse to the number of images of its rarest class."""
    images = _count_images(data).clip(_MIN_IMAGES)
    return image_repeat_factors(data.records, images.max() / images)


def is_rare(factors: Float[np.ndarray, " classes"]) -> Bool[np.ndarray, " classes"]:
    """By repeat factor, the classes in at most half as many images as the average class."""
    return factors >= _RARE_FACTOR


def _count_images(data: Dataset) -> Int[np.ndarray, " classes"]:
    return _count([np.unique(one.labels[~one.crowd]) for one in data.records], len(data.classes))


def _count(labels: list[np.ndarray], classes: int) -> Int[np.ndarray, " classes"]:
    return np.bincount(np.concatenate(labels), minlength=classes)
