"""A mask as rings: one for each part, or the only one that YOLO allows, or four corners.

Parts and holes are joined by bridges that go out and back along one line, and so enclose nothing.
"""

from functools import reduce
from typing import TypeGuard

import cv2
import numpy as np
from jaxtyping import Float, Int32

from ctxaug_jax.core.bitmaps import Bitmap, Mask
from ctxaug_jax.datasets.stored_masks import Polygons

Ring = Float[np.ndarray, "_points 2"]

# A ring that falls short of its box by less than this many pixels is left alone.
_SLACK = 0.002
# Bridges are chosen among this many points of each ring, which bounds the search.
_BRIDGE_ENDS = 200


def as_polygons(mask: Mask) -> Polygons | None:
    """Polygons that fill exactly the mask's pixels, or `None` if it has none."""
    if isinstance(mask, Polygons):
        return mask
    bitmap = mask.decode()
    rings = tuple(_trace(bitmap))
    return Polygons(rings, bitmap.frame, mask.estimated, bitmap.area) if rings else None


def has_four_corners(mask: Mask | None) -> TypeGuard[Polygons]:
    return isinstance(mask, Polygons) and [len(ring) for ring in mask.rings] == [4]


def four_corners(mask: Mask) -> Ring | None:
    """The mask's own, or those of the smallest rotated rectangle around it, inside the image."""
    if has_four_corners(mask):
        return mask.rings[0]
    if (traced := as_polygons(mask)) is None:
        return None
    rectangle = cv2.minAreaRect(np.concatenate(traced.rings).astype(np.float32))
    return cv2.boxPoints(rectangle).astype(float).clip(0, [traced.frame[::-1]])


def outline(mask: Mask, box: Float[np.ndarray, "4"]) -> Ring | None:
    """One ring whose extent is the box, or `None` if the mask has no pixels."""
    if isinstance(mask, Polygons) and len(mask.rings) == 1:
        rings = list(mask.rings)
    else:
        rings = sorted(_trace(mask.decode()), key=len, reverse=True)
    if not rings:
        return None
    ring = reduce(_bridge, rings)
    # YOLO takes the box from the ring, so cut the ring to the box and reach to any side it misses.
    ring = ring.clip(box[:2], box[2:])
    for side, edge in enumerate(box.tolist()):
        gaps = np.abs(ring[:, side % 2] - edge)
        if gaps.min() > _SLACK:
            tip = ring[[gaps.argmin()]]
            tip[0, side % 2] = edge
            ring = _splice(ring, int(gaps.argmin()), tip)
    return ring


def box_outline(box: Float[np.ndarray, "4"]) -> Ring:
    """A box as a ring. Each corner comes twice, which tells it from a rectangular mask."""
    return box[[0, 1, 2, 1, 2, 3, 0, 3]].reshape(4, 2).repeat(2, axis=0)


def is_box_outline(ring: Ring) -> bool:
    return len(ring) == 8 and np.array_equal(ring, box_outline(ring[[0, 4]].ravel()))


def _trace(bitmap: Bitmap) -> list[Ring]:
    """The edge of each part along the pixels' sides, bridged to those of its holes."""
    if not bitmap.pixels.size:
        return []
    # OpenCV follows the centres of pixels. At twice the size, each centre is next to one corner.
    doubled = cv2.resize(bitmap.pixels.view(np.uint8), None, None, 2, 2, cv2.INTER_NEAREST)
    offset = 2 * bitmap.left + 1, 2 * bitmap.top + 1
    contours, hierarchy = cv2.findContours(
        doubled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE, offset=offset
    )
    rings = [_without_repeats(contour[:, 0].astype(np.int32) >> 1) for contour in contours]
    parts = {index: [ring] for index, ring in enumerate(rings) if hierarchy[0, index, 3] < 0}
    for ring, parent in zip(rings, hierarchy[0, :, 3].tolist(), strict=True):
        if parent >= 0:
            parts[parent].append(ring)
    return [reduce(_bridge, part) for part in parts.values()]


def _without_repeats(corners: Int32[np.ndarray, "points 2"]) -> Ring:
    points = corners.view(np.int64)[:, 0]  # x and y as one number
    return corners[points != np.concatenate([points[-1:], points[:-1]])].astype(float)


def _bridge(ring: Ring, other: Ring) -> Ring:
    step, other_step = len(ring) // _BRIDGE_ENDS + 1, len(other) // _BRIDGE_ENDS + 1
    distances = np.square(ring[::step, None] - other[None, ::other_step]).sum(2)
    here, there = divmod(int(distances.argmin()), distances.shape[1])
    start = there * other_step
    return _splice(ring, here * step, np.concatenate([other[start:], other[: start + 1]]))


def _splice(ring: Ring, index: int, detour: Ring) -> Ring:
    return np.concatenate([ring[: index + 1], detour, ring[index:]])
