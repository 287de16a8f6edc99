"""The quality gate: no mask is better than a bad one, which would be pasted again and again."""

import cv2
import numpy as np
from jaxtyping import Bool, Float

from ctxaug_jax.core.bitmaps import Bitmap
from ctxaug_jax.core.boxes import iou
from ctxaug_jax.masks.crops import Crop, coverage

# Pieces and holes below this share of the mask are noise.
_SPECK = 0.04
_MIN_MAIN_PIECE = 0.9
# The least IoU of the mask's own box with the given one.
_MIN_TIGHTNESS = 0.7


def stability(scores: Float[np.ndarray, " pixels"], margin: float) -> float:
    """The IoU of the masks at the thresholds `margin` and `-margin`: 1 if no pixel is in doubt."""
    return float((scores > margin).sum() / max(int((scores > -margin).sum()), 1))


def accept(crop: Crop, scores: Float[np.ndarray, "side side"]) -> Bitmap | None:
    """The mask where a crop's scores are positive, tidied, if it is whole and spans its box."""
    found = (scores > 0) & (coverage(crop.fractions(crop.box), len(scores)) > 0)
    smallest = _SPECK * float(found.sum())
    # The padding joins all background that reaches the crop's edge, so that none of it is a hole.
    holes = _specks(np.pad(~found, 1, constant_values=True), smallest)[1:-1, 1:-1]
    specks = _specks(found, smallest)
    tidy = (found | holes) & ~specks
    if not tidy.any() or _piece_sizes(tidy).max() < _MIN_MAIN_PIECE * tidy.sum():
        return None
    mask = crop.bitmap(np.where(holes | specks, -scores, scores))
    return mask if iou(mask.box[None], crop.box[None]) >= _MIN_TIGHTNESS else None


def _specks(
    pixels: Bool[np.ndarray, "rows columns"], size: float
) -> Bool[np.ndarray, "rows columns"]:
    return pixels & (_piece_sizes(pixels) < size)


def _piece_sizes(pixels: Bool[np.ndarray, "rows columns"]) -> np.ndarray:
    """For each set pixel, the area of the connected piece that it is in; 0 for the others."""
    pieces = cv2.connectedComponents(pixels.view(np.uint8))[1].astype(np.intp)
    return np.bincount(pieces.ravel())[pieces] * pixels
