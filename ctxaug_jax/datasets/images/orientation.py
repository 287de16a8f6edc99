"""The eight EXIF orientations, as maps from an image's stored frame to its upright one."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Shaped

# Each is a transposition or none, then a left-right flip or none, then a top-bottom flip or none.
_TRANSPOSED = (5, 6, 7, 8)
_MIRRORED = (2, 3, 6, 7)
_FLIPPED = (3, 4, 7, 8)


def turn_size(size: tuple[int, int], orientation: int) -> tuple[int, int]:
    return (size[1], size[0]) if orientation in _TRANSPOSED else size


def turn_pixels(
    pixels: Shaped[np.ndarray, "rows columns *channels"], orientation: int
) -> Shaped[np.ndarray, "height width *channels"]:
    if orientation in _TRANSPOSED:
        pixels = pixels.swapaxes(0, 1)
    if orientation in _MIRRORED:
        pixels = pixels[:, ::-1]
    if orientation in _FLIPPED:
        pixels = pixels[::-1]
    return np.ascontiguousarray(pixels)


def turn_points(
    points: Float[np.ndarray, "n 2"], size: tuple[int, int], orientation: int
) -> Float[np.ndarray, "n 2"]:
    """Map continuous `xy` points of a stored image of `(height, width)`."""
    height, width = turn_size(size, orientation)
    x, y = points.T[::-1] if orientation in _TRANSPOSED else points.T
    x = width - x if orientation in _MIRRORED else x
    y = height - y if orientation in _FLIPPED else y
    return np.stack([x, y], 1)


def turn_box(box: Sequence[float], size: tuple[int, int], orientation: int) -> list[float]:
    corners = turn_points(np.array(box, float).reshape(2, 2), size, orientation)
    return np.sort(corners, axis=0).ravel().tolist()
