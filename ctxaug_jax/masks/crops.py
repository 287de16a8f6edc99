"""Parts of an image, stretched to squares, and boxes on square grids."""

from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Float

from ctxaug_jax.core.bitmaps import Bitmap
from ctxaug_jax.core.boxes import centres, extent, sizes
from ctxaug_jax.core.sample import Image

# The background on each side, as a share of the box.
_MARGIN = 0.2


@dataclass(frozen=True, eq=False)
class Crop:
    """A view of an image around one box.

    Attributes:
        image: The whole image.
        box: What the view is of.
        window: The view, as a box of whole pixels inside the image.
    """

    image: Image
    box: Float[np.ndarray, "4"]
    window: Float[np.ndarray, "4"]

    @classmethod
    def around(cls, image: Image, box: Float[np.ndarray, "4"]) -> "Crop":
        size = sizes(box)
        # A narrow box gets more than its share, so that the crop shows what it stands in.
        room = _MARGIN * np.maximum(size, np.sqrt(size.prod()))
        window = np.concatenate([np.floor(box[:2] - room), np.ceil(box[2:] + room)])
        return cls(image, box, np.clip(window, 0, extent(image.shape[:2])).astype(np.float32))

    def square(self, side: int) -> Image:
        left, top, right, bottom = self.window.astype(int)
        interpolation = cv2.INTER_AREA if sizes(self.window).min() > side else cv2.INTER_LINEAR
        pixels = self.image[top:bottom, left:right]
        return cv2.resize(pixels, (side, side), interpolation=interpolation)

    def fractions(self, boxes: Float[np.ndarray, "*n 4"]) -> Float[np.ndarray, "*n 4"]:
        """Boxes of the image in fractions of the crop."""
        return (boxes - np.tile(self.window[:2], 2)) / np.tile(sizes(self.window), 2)

    def bitmap(self, scores: Float[np.ndarray, "side side"]) -> Bitmap:
        """The pixels inside the box where a map of the crop is positive."""
        x, y, *_ = self.window.astype(int).tolist()
        full = cv2.resize(scores, sizes(self.window).astype(int).tolist())
        left, top, right, bottom = np.rint(self.box).astype(int).tolist()
        inside = full[top - y : bottom - y, left - x : right - x] > 0
        return Bitmap.from_window(inside, left, top, self.image.shape[:2], estimated=True)


def coverage(box: Float[np.ndarray, "4"], cells: int) -> Float[np.ndarray, "cells cells"]:
    """The share of each cell of a square grid that a fractional box covers."""
    starts = np.arange(cells, dtype=np.float32)[:, None]
    spans = np.minimum(starts + 1, box[2:] * cells) - np.maximum(starts, box[:2] * cells)
    across, down = np.maximum(spans, 0).T
    return np.outer(down, across)


def squared_radius(box: Float[np.ndarray, "4"], cells: int) -> Float[np.ndarray, "cells cells"]:
    """For each cell, 0 at the centre of a fractional box and 1 on the ellipse that fits in it."""
    middles = (np.arange(cells, dtype=np.float32)[:, None] + 0.5) / cells
    across, down = np.square(2 * (middles - centres(box)) / sizes(box)).T
    return np.add.outer(down, across)
