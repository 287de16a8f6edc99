"""Comparing masks that are held as windows of their image."""

import cv2
import numpy as np
from jaxtyping import Bool, Float

from ctxaug_jax.bitmaps import Bitmap


def pixels_within(
    mask: Bitmap, left: int, top: int, shape: tuple[int, ...]
) -> Bool[np.ndarray, "rows columns"]:
    """The mask as seen through another window, which may reach outside the image."""
    seen = np.zeros(shape, bool)
    down, across = mask.top - top, mask.left - left
    rows, columns = (
        max(size - offset, 0) for size, offset in zip(shape, (down, across), strict=True)
    )
    part = mask.pixels[max(-down, 0) : rows, max(-across, 0) : columns]
    seen[max(down, 0) :, max(across, 0) :][: part.shape[0], : part.shape[1]] = part
    return seen


def without(mask: Bitmap, cover: Bitmap) -> Bitmap:
    """What stays visible of `mask` under `cover`."""
    left = mask.pixels & ~pixels_within(cover, mask.left, mask.top, mask.pixels.shape)
    return Bitmap.from_window(left, mask.left, mask.top, mask.frame, mask.estimated)


def box_bitmap(box: Float[np.ndarray, "4"], frame: tuple[int, int]) -> Bitmap:
    """Every pixel that a box touches."""
    left, top = np.floor(box[:2]).astype(int).tolist()
    right, bottom = np.ceil(box[2:]).astype(int).tolist()
    return Bitmap(np.ones((max(bottom - top, 1), max(right - left, 1)), bool), left, top, frame)


def in_frame(mask: Bitmap, frame: tuple[int, int]) -> Bitmap:
    """The mask after its image was resized to `frame`."""
    if mask.frame == frame:
        return mask
    full = mask.to_array().view(np.uint8)
    resized = cv2.resize(full, frame[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    return Bitmap.from_window(resized.astype(bool), 0, 0, frame, mask.estimated)
