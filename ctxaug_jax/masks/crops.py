"""An object with a margin, stretched to a square, and the way back to its image."""

from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Float

from ctxaug_jax.bitmaps import Bitmap
from ctxaug_jax.boxes import sizes
from ctxaug_jax.sample import Image

# The background on each side, as a share of the box.
_MARGIN = 0.2


@dataclass(frozen=True, eq=False)
class Crop:
    """A view of an image around one box.

    Attributes:
        pixels: The view, at the image's own resolution.
        origin: The `xy` of its first pixel in the image.
        frame: The `(height, width)` of the image.
        box: The object's box in the image.
    """

    pixels: Image
    origin: tuple[int, int]
    frame: tuple[int, int]
    box: Float[np.ndarray, "4"]

    @classmethod
    def around(cls, image: Image, box: Float[np.ndarray, "4"]) -> "Crop":
        height, width, _ = image.shape
        size = sizes(box)
        margin = _MARGIN * np.maximum(size, np.sqrt(size.prod()))
        left, top = np.floor(np.maximum(box[:2] - margin, 0)).astype(int).tolist()
        right, bottom = np.ceil(box[2:] + margin).astype(int).tolist()
        return cls(image[top:bottom, left:right], (left, top), (height, width), box)

    def square(self, side: int) -> Image:
        shrinks = min(self.pixels.shape[:2]) > side
        interpolation = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
        return cv2.resize(self.pixels, (side, side), interpolation=interpolation)

    def fractions(self, boxes: Float[np.ndarray, "*n 4"]) -> Float[np.ndarray, "*n 4"]:
        """Boxes of the image in fractions of the crop."""
        return (boxes - np.tile(self.origin, 2)) / np.tile(self.pixels.shape[1::-1], 2)

    def bitmap(self, scores: Float[np.ndarray, "rows columns"]) -> Bitmap:
        """The pixels inside the box where a map of the crop, of any resolution, is positive."""
        full = cv2.resize(scores, self.pixels.shape[1::-1], interpolation=cv2.INTER_LINEAR)
        left, top, right, bottom = np.rint(self.box - np.tile(self.origin, 2)).astype(int).tolist()
        inside = full[top:bottom, left:right] > 0
        x, y = self.origin
        return Bitmap.from_window(inside, x + left, y + top, self.frame, estimated=True)
