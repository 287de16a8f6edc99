"""Masks in the forms that annotation files hold: polygons and run lengths."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

from ctxaug_jax.bitmaps import Bitmap, Mask
from ctxaug_jax.datasets.orientation import turn_pixels, turn_points, turn_size
from ctxaug_jax.errors import CtxaugError


@dataclass(frozen=True, eq=False, slots=True)
class Polygons(Mask):
    """The union of rings, each an (N, 2) float64 array of `xy` pixels, filled as COCO does."""

    rings: tuple[np.ndarray, ...]
    frame: tuple[int, int]
    estimated: bool = False

    def decode(self) -> Bitmap:
        # Only the window is filled, so the cost follows the object's size and not the image's.
        points, limit = np.concatenate(self.rings), self.frame[::-1]
        left, top = np.clip(np.floor(points.min(0)), 0, limit).astype(int).tolist()
        right, bottom = np.clip(np.ceil(points.max(0)), 0, limit).astype(int).tolist()
        rings = [(ring - (left, top)).ravel().tolist() for ring in self.rings]
        parts = coco_mask.frPyObjects(rings, max(bottom - top, 1), max(right - left, 1))
        pixels = coco_mask.decode(coco_mask.merge(parts))[: bottom - top, : right - left]
        return Bitmap.from_window(pixels.view(bool), left, top, self.frame, self.estimated)


@dataclass(frozen=True, eq=False, slots=True)
class RunLengths(Mask):
    """COCO's run-length encoding, with `counts` in its compressed form or as a list."""

    counts: str | list[int]
    frame: tuple[int, int]
    estimated: bool = False

    @classmethod
    def encode(cls, bitmap: Bitmap) -> "RunLengths":
        """Count runs from the window alone, without an array of the image's size."""
        height, width = bitmap.frame
        rows, columns = bitmap.pixels.shape
        # A blank between columns ends each run, unless they are whole: then a run may go on.
        stride = min(rows + 1, height)
        line = np.zeros(columns * stride + 2, bool)
        line[1:-1].reshape(columns, stride)[:, :rows] = bitmap.pixels.T
        across, down = np.divmod(np.flatnonzero(line[1:] != line[:-1]), stride)
        edges = (across + bitmap.left) * height + down + bitmap.top
        edges = np.concatenate([[0], edges[edges < height * width], [height * width]])
        runs = cls((edges[1:] - edges[:-1]).tolist(), bitmap.frame)
        return cls(runs.compressed()["counts"].decode(), bitmap.frame, bitmap.estimated)

    def compressed(self) -> Any:
        """The form that pycocotools computes with."""
        rle = {"size": list(self.frame), "counts": self.counts}
        return rle if isinstance(self.counts, str) else coco_mask.frPyObjects(rle, *self.frame)

    def decode(self) -> Bitmap:
        rle = self.compressed()
        try:
            pixels = coco_mask.decode(rle).view(bool)
        except ValueError as error:
            raise CtxaugError("A run-length mask is corrupt: it overruns its image.") from error
        left, top, width, height = coco_mask.toBbox(rle).astype(int).tolist()
        window = pixels[top : top + height, left : left + width]
        return Bitmap.from_window(window, left, top, self.frame, self.estimated)


@dataclass(frozen=True, eq=False, slots=True)
class _Turned(Mask):
    stored: Mask
    orientation: int
    estimated: bool

    def decode(self) -> Bitmap:
        pixels = turn_pixels(self.stored.decode().to_array(), self.orientation)
        return Bitmap.from_window(pixels, 0, 0, pixels.shape, self.estimated)


def turn_mask(mask: Mask, orientation: int) -> Mask:
    """Move a mask from its image's stored frame to the upright one. Polygons stay polygons."""
    if isinstance(mask, Polygons):
        rings = tuple(turn_points(ring, mask.frame, orientation) for ring in mask.rings)
        return Polygons(rings, turn_size(mask.frame, orientation), mask.estimated)
    return _Turned(mask, orientation, mask.estimated)
