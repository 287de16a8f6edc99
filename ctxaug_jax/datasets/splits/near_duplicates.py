"""Finding a photo among others by its pixels alone, also if it was resized or encoded again."""

from collections.abc import Sequence
from contextlib import suppress

import cv2
import numpy as np
from jaxtyping import Float32, UInt8

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.core.sample import Image, ImageSource
from ctxaug_jax.datasets.images.orientation import turn_pixels
from ctxaug_jax.runtime.parallel import thread_map

# Thumbnails find candidates. Those are decoded and compared in more detail, which tells apart
# plain skies, and frames of a fixed camera.
_SIDE, _DETAIL_SIDE, _CANDIDATES = 16, 96, 4
# The most that resizing and strong compression change a thumbnail by, as a root mean square.
_MAX_DISTANCE = 12.0
# The most that they change a pixel by.
_MAX_DIFFERENCE = 32


class NearDuplicates:
    """An index of the images that can be decoded, at a kilobyte each."""

    def __init__(self, images: Sequence[ImageSource]) -> None:
        pairs = zip(images, thread_map(_read_thumbnail, images), strict=True)
        found = [(image, thumbnail) for image, thumbnail in pairs if thumbnail is not None]
        self._images = [image for image, _ in found]
        self._thumbnails = np.array([one for _, one in found], np.float32).reshape(-1, _SIDE**2)
        self._norms = (self._thumbnails**2).sum(1)

    def __contains__(self, image: Image) -> bool:
        """Whether it is one of the images, however that was turned or mirrored."""
        thumbnail = _thumbnail(image)
        turns = np.stack([turn_pixels(thumbnail, n).ravel() for n in range(1, 9)])
        squares = self._norms[:, None] - 2 * self._thumbnails @ turns.T + (thumbnail**2).sum()
        rows, columns = np.nonzero(squares <= (_MAX_DISTANCE * _SIDE) ** 2)
        nearest = np.argsort(squares[rows, columns])[:_CANDIDATES]
        return any(
            _same_detail(self._images[rows[n]].decode(), turn_pixels(image, int(columns[n]) + 1))
            for n in nearest
        )


def _grey(image: Image, side: int) -> UInt8[np.ndarray, "side side"]:
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    return cv2.resize(grey, (side, side), interpolation=cv2.INTER_AREA)


def _thumbnail(image: Image) -> Float32[np.ndarray, "side side"]:
    return _grey(image, _SIDE).astype(np.float32) - 128


def _read_thumbnail(image: ImageSource) -> Float32[np.ndarray, "side side"] | None:
    with suppress(CtxaugError):
        return _thumbnail(image.decode())
    return None


def _same_detail(first: UInt8[np.ndarray, "_ _ 3"], second: UInt8[np.ndarray, "_ _ 3"]) -> bool:
    side = int(np.clip(min(*first.shape[:2], *second.shape[:2]) // 3, _SIDE, _DETAIL_SIDE))
    pair = [cv2.blur(_grey(image, side), (3, 3)) for image in (first, second)]
    # Resizing may shift an edge, so a pixel is held against the range of its partner's neighbours.
    for ours, theirs in (pair, pair[::-1]):
        low, high = (extreme(theirs, np.ones((3, 3))) for extreme in (cv2.erode, cv2.dilate))
        if cv2.absdiff(ours, ours.clip(low, high)).max() > _MAX_DIFFERENCE:
            return False
    return True
