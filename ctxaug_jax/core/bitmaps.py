"""An object's pixels: masks that decode on demand, and the decoded form."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Bool, Float32


class Mask(ABC):
    """The pixels of one object, in whatever form they are stored. Masks can be pickled."""

    #: Whether a model guessed the mask from a box.
    estimated: bool = False

    @abstractmethod
    def decode(self) -> "Bitmap":
        """Read the pixels, in the upright frame of the image."""

    def content(self) -> bytes:
        """Bytes that differ if the mask does."""
        bitmap = self.decode()
        return bitmap.box.tobytes() + np.packbits(bitmap.pixels).tobytes()


@dataclass(frozen=True, eq=False)
class Bitmap(Mask):
    """A decoded mask. Only the tight window around the object is held; an empty one is 0 x 0.

    Attributes:
        pixels: The window.
        left: The window's first column in the image.
        top: The window's first row in the image.
        frame: The `(height, width)` of the image.
    """

    pixels: Bool[np.ndarray, "rows columns"]
    left: int
    top: int
    frame: tuple[int, int]
    estimated: bool = False

    @classmethod
    def from_window(
        cls,
        pixels: Bool[np.ndarray, "rows columns"],
        left: int,
        top: int,
        frame: tuple[int, int],
        estimated: bool = False,
    ) -> "Bitmap":
        """Trim a window that lies inside the frame to the pixels that are set."""
        x, y, width, height = cv2.boundingRect(pixels.view(np.uint8))
        if not width:
            return cls(np.zeros((0, 0), bool), 0, 0, frame, estimated)
        return cls(
            pixels[y : y + height, x : x + width].copy(), left + x, top + y, frame, estimated
        )

    @classmethod
    def from_array(cls, pixels: Bool[np.ndarray, "height width"]) -> "Bitmap":
        """Wrap a mask that has the size of its image."""
        return cls.from_window(pixels, 0, 0, (pixels.shape[0], pixels.shape[1]))

    def decode(self) -> "Bitmap":
        return self

    @property
    def window(self) -> tuple[slice, slice]:
        """The index of `pixels` in the image."""
        rows, columns = self.pixels.shape
        return slice(self.top, self.top + rows), slice(self.left, self.left + columns)

    @property
    def box(self) -> Float32[np.ndarray, "4"]:
        rows, columns = self.window
        return np.array([columns.start, rows.start, columns.stop, rows.stop], np.float32)

    @property
    def area(self) -> int:
        return int(np.count_nonzero(self.pixels))

    def to_array(self) -> Bool[np.ndarray, "height width"]:
        """The mask at the size of its image."""
        full = np.zeros(self.frame, bool)
        full[self.window] = self.pixels
        return full
