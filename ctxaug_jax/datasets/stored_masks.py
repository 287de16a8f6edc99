"""Masks in the forms that annotation files hold: polygons and run lengths."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from jaxtyping import Int64
from pycocotools import mask as coco_mask

from ctxaug_jax.core.bitmaps import Bitmap, Mask
from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.datasets.images.orientation import turn_pixels, turn_points, turn_size


@dataclass(frozen=True, eq=False, slots=True)
class Polygons(Mask):
    """The union of rings, each an (N, 2) float64 array of `xy` pixels, filled as COCO does.

    Rings that were traced along the sides of a bitmap's pixels have its `traced_area`.
    """

    rings: tuple[np.ndarray, ...]
    frame: tuple[int, int]
    estimated: bool = False
    traced_area: int | None = None

    def content(self) -> bytes:
        return b"".join(ring.tobytes() for ring in self.rings)

    def area(self) -> int:
        rings = [ring.ravel().tolist() for ring in self.rings]
        return int(coco_mask.area(coco_mask.merge(coco_mask.frPyObjects(rings, *self.frame))))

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

    def content(self) -> bytes:
        return str(self.counts).encode()

    def compressed(self) -> Any:
        """The form that pycocotools computes with."""
        rle = {"size": list(self.frame), "counts": self.counts}
        return rle if isinstance(self.counts, str) else coco_mask.frPyObjects(rle, *self.frame)

    def decode(self) -> Bitmap:
        # Only the object's columns are filled. pycocotools would fill the whole image.
        height, width = self.frame
        runs = _unpack(self.counts) if isinstance(self.counts, str) else np.array(self.counts)
        edges = runs.cumsum()
        if runs.min() < 0 or max(runs.max(), edges[-1]) > height * width:
            raise CtxaugError("A run-length mask is corrupt: it overruns its image.")
        edges = edges[: len(edges) // 2 * 2]  # where each run of the object starts and ends
        left, right = (edges[0] // height, -(-edges[-1] // height)) if len(edges) else (0, 0)
        lengths = np.diff(edges, prepend=left * height, append=right * height)
        columns = np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(-1, height)
        top, skipped, rows, count = cv2.boundingRect(columns.view(np.uint8))
        if not rows:
            return Bitmap(np.zeros((0, 0), bool), 0, 0, self.frame, self.estimated)
        window = columns[skipped : skipped + count, top : top + rows].view(np.uint8)
        pixels = cv2.transpose(window).view(bool)
        return Bitmap(pixels, int(left) + skipped, top, self.frame, self.estimated)


def _unpack(text: str) -> Int64[np.ndarray, " runs"]:
    """Run lengths from COCO's text: signed, five bits a letter, each less the one two before."""
    codes = np.frombuffer(text.encode(), np.uint8).astype(np.int64) - 48
    ends = np.flatnonzero(codes < 32)
    starts = np.concatenate([[0], ends[:-1] + 1])
    codes = codes & 31
    codes[ends] -= 2 * (codes[ends] & 16)
    places = np.arange(len(codes)) - starts.repeat(ends - starts + 1)
    runs = np.add.reduceat(codes << 5 * places, starts)
    runs[1::2], runs[2::2] = runs[1::2].cumsum(), runs[2::2].cumsum()
    return runs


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
