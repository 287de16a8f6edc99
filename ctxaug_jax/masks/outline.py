"""Redrawing a coarse outline at a higher resolution, with no steps and no fringe of background."""

import cv2
import numpy as np
from jaxtyping import Float

from ctxaug_jax.core.sample import Image

# The share of the object's colour that a pixel on the outline needs. Above a half, because a
# fringe shows in a paste and a lost pixel doesn't.
_OPACITY = 0.6
# The distance in RGB between object and background below which colour says little.
_CONTRAST = 30


def sharpen(
    scores: Float[np.ndarray, "cells cells"], pixels: Image
) -> Float[np.ndarray, "height width"]:
    """Give each pixel near the outline to the side whose colour, close by, is more like its own."""
    size = pixels.shape[1::-1]
    sides = cv2.GaussianBlur(np.sign(scores), (0, 0), 1.0)
    colours = cv2.resize(pixels, scores.shape, interpolation=cv2.INTER_AREA).astype(np.float32)

    def local_colour(where: np.ndarray) -> np.ndarray:
        weights = where.astype(np.float32) + 1e-4
        total = cv2.GaussianBlur(colours * weights[..., None], (0, 0), 2.0)
        return cv2.resize(np.divide(total, cv2.GaussianBlur(weights, (0, 0), 2.0)[..., None]), size)

    result = cv2.resize(sides, size)
    band = np.abs(result) < 0.9
    front, back = local_colour(sides > 0.6)[band], local_colour(sides < -0.6)[band]
    step = front - back
    # Where the pixel lies on the line from the background's colour to the object's.
    lead = ((pixels[band] - back - _OPACITY * step) * step).sum(1)
    result[band] += np.clip(2 * lead / (np.square(step).sum(1) + _CONTRAST**2), -0.9, 0.9)
    return result
