"""Comparing masks that are held as windows of their image."""

from collections.abc import Iterable

import cv2
import numpy as np
from jaxtyping import Bool, Float

from ctxaug_jax.core.bitmaps import Bitmap


def _common(window: np.ndarray, mask: Bitmap, left: int, top: int) -> tuple[np.ndarray, np.ndarray]:
    """Views of a window at `(left, top)`, and of a mask's own, where the two overlap."""
    down, across = mask.top - top, mask.left - left
    ours = window[down if down > 0 else 0 :, across if across > 0 else 0 :]
    theirs = mask.pixels[-down if down < 0 else 0 :, -across if across < 0 else 0 :]
    (rows, columns), (height, width) = ours.shape, theirs.shape
    return ours[:height, :width], theirs[:rows, :columns]


def pixels_within(
    masks: Iterable[Bitmap], left: int, top: int, shape: tuple[int, ...]
) -> Bool[np.ndarray, "rows columns"]:
    """The union of masks as seen through another window, which may reach outside the image."""
    seen = np.zeros(shape, bool)
    for mask in masks:
        ours, theirs = _common(seen, mask, left, top)
        ours |= theirs
    return seen


def count_shared(a: Bitmap, b: Bitmap) -> int:
    """How many pixels two masks have in common."""
    ours, theirs = _common(a.pixels, b, a.left, a.top)
    return int(np.count_nonzero(ours & theirs))


def without(mask: Bitmap, cover: Bitmap) -> Bitmap:
    """What stays visible of `mask` under `cover`."""
    left = mask.pixels.copy()
    ours, theirs = _common(left, cover, mask.left, mask.top)
    ours &= ~theirs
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
