"""Keeping keypoints true: they move with a cut-out, and are marked occluded under a paste."""

from collections.abc import Iterable, Sequence

import numpy as np
from jaxtyping import Float

from ctxaug_jax.core.bitmaps import Bitmap

#: Rows of x, y and COCO's visibility: 0 for not labelled, 1 for occluded, and 2 for visible.
Keypoints = Float[np.ndarray, "points 3"]

_OCCLUDED = 1


def relative_to(points: Keypoints, box: Sequence[float]) -> Keypoints:
    """From pixels to fractions of a box."""
    left, top, right, bottom = box
    return (points - [[left, top, 0]]) / [[right - left, bottom - top, 1]]


def placed_in(points: Keypoints, box: Sequence[float], size: tuple[int, int]) -> Keypoints:
    """From fractions of a box to pixels. A point that lands outside the image is not labelled."""
    left, top, right, bottom = box
    placed = (points * [[right - left, bottom - top, 1]] + [[left, top, 0]]).round(2)
    inside = ((placed[:, :2] >= 0) & (placed[:, :2] <= [size[::-1]])).all(1, keepdims=True)
    return np.where(inside & (placed[:, 2:] > 0), placed, 0.0)


def occlude(points: Keypoints, covers: Iterable[Bitmap]) -> Keypoints:
    """The points, with the visible ones that lie under any of the masks marked occluded."""
    points = points.copy()
    for cover in covers:
        rows, columns = cover.pixels.shape
        for point in points:
            x, y = point[0] - cover.left, point[1] - cover.top
            if 0 <= x < columns and 0 <= y < rows and cover.pixels[int(y), int(x)]:
                point[2] = min(point[2], _OCCLUDED)
    return points
