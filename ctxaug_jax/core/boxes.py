"""Geometry of continuous `xyxy` boxes.

Every function takes NumPy or JAX arrays and returns the same kind, so jitted code shares them.
"""

from typing import Any

import numpy as np
from jaxtyping import Float


def sizes(boxes: Float[Any, "*n 4"]) -> Float[Any, "*n 2"]:
    """Widths and heights."""
    return boxes[..., 2:] - boxes[..., :2]


def centres(boxes: Float[Any, "*n 4"]) -> Float[Any, "*n 2"]:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def from_centres(centre: Float[Any, "*n 2"], size: Float[Any, "*n 2"]) -> Float[Any, "*n 4"]:
    return centre.__array_namespace__().concat([centre - size / 2, centre + size / 2], axis=-1)


def area(boxes: Float[Any, "*n 4"]) -> Float[Any, " *n"]:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def intersection(a: Float[Any, "n 4"], b: Float[Any, "m 4"]) -> Float[Any, "n m"]:
    """The area that each box of `a` shares with each box of `b`."""
    xp = a.__array_namespace__()
    width = xp.minimum(a[:, None, 2], b[None, :, 2]) - xp.maximum(a[:, None, 0], b[None, :, 0])
    height = xp.minimum(a[:, None, 3], b[None, :, 3]) - xp.maximum(a[:, None, 1], b[None, :, 1])
    return xp.maximum(width, 0) * xp.maximum(height, 0)


def iou(a: Float[Any, "n 4"], b: Float[Any, "m 4"]) -> Float[Any, "n m"]:
    """Intersection over union of every pair; 0 where both boxes are empty."""
    shared = intersection(a, b)
    union = area(a)[:, None] + area(b)[None, :] - shared
    return shared / a.__array_namespace__().maximum(union, 1e-12)


def paired_iou(a: Float[Any, "*n 4"], b: Float[Any, "*n 4"]) -> Float[Any, " *n"]:
    """Intersection over union of each box of `a` with its partner in `b`."""
    xp = a.__array_namespace__()
    sides = xp.minimum(a[..., 2:], b[..., 2:]) - xp.maximum(a[..., :2], b[..., :2])
    shared = xp.maximum(sides[..., 0], 0) * xp.maximum(sides[..., 1], 0)
    return shared / xp.maximum(area(a) + area(b) - shared, 1e-12)


def mirror(boxes: Float[Any, "*n 4"]) -> Float[Any, "*n 4"]:
    """Fractional boxes, with left and right swapped."""
    left, top, right, bottom = (boxes[..., side] for side in range(4))
    return boxes.__array_namespace__().stack([1 - right, top, 1 - left, bottom], axis=-1)


def extent(size: tuple[int, int]) -> Float[np.ndarray, "4"]:
    """What to multiply fractional boxes by to get pixels of an image of `(height, width)`."""
    height, width = size
    return np.array([width, height, width, height], np.float32)
