"""Which labelled objects make good cut-outs.

An object that was partly hidden or out of frame looks broken anywhere else. Few formats flag
that, so it is read from the masks.
"""

import math
from enum import IntEnum, StrEnum

import cv2
import numpy as np
from jaxtyping import Bool

from ctxaug_jax.bitmaps import Bitmap
from ctxaug_jax.boxes import area, intersection, iou
from ctxaug_jax.paste.windows import box_bitmap, pixels_within
from ctxaug_jax.sample import Annotation

# Masks stop short of what they touch: VOC leaves a void rim, and polygons are coarse.
_GAP = 0.012  # of the image's longer side
_MIN_CUT = 0.08  # of the object's side; less is an object that grazes the edge
_MAX_BOTTOM_CUT, _MAX_SIDE_CUT = 0.7, 0.35
# What is left of a cut object must be large and solid to be more than a scrap.
_MIN_CUT_SHARE, _MIN_CUT_FILL = 0.03, 0.3  # of the image, and of its own box
_MAX_CONTACT = 0.08  # of the outline
_MIN_MAIN_PIECE = 0.97


class Flaw(StrEnum):
    """Why an object is kept out of the bank."""

    NO_MASK = "no usable mask"
    FLAGGED = "a crowd, difficult, or itself pasted"
    SMALL = "too small"
    SCRAP = "largely outside its image"
    OCCLUDED = "partly hidden, or holding another object"
    PIECES = "mask in pieces, or unlike its box"


class Cut(IntEnum):
    """The side on which the edge of its image cut an object."""

    NONE = 0
    LEFT = 1
    RIGHT = 2
    BOTTOM = 3


def vet(objects: Annotation, indices: list[int], min_size: int) -> list[tuple[Bitmap, Cut] | Flaw]:
    """For some objects of an image, the mask and the cut side, or what is wrong with the object."""
    masks = [mask.decode() if mask and indices else None for mask in objects.masks]
    return [_vet_one(objects, masks, index, min_size) for index in indices]


def _vet_one(
    objects: Annotation, masks: list[Bitmap | None], index: int, min_size: int
) -> tuple[Bitmap, Cut] | Flaw:
    mask = masks[index]
    if objects.crowd[index] or objects.difficult[index] or objects.pasted[index]:
        return Flaw.FLAGGED
    if area(objects.boxes[index]) < min_size**2:
        return Flaw.SMALL
    if mask is None or not mask.pixels.size:
        return Flaw.NO_MASK
    if mask.area < 0.6 * min_size**2:
        return Flaw.SMALL
    gap = max(round(_GAP * max(mask.frame)), 2)
    cut = _find_cut(mask, gap)
    least = max(_MIN_CUT_SHARE * math.prod(mask.frame), _MIN_CUT_FILL * mask.pixels.size)
    if cut is None or (cut != Cut.NONE and mask.area < least):
        return Flaw.SCRAP
    # The flag also marks objects that something unlabelled stands in front of.
    if objects.truncated[index] and cut == Cut.NONE:
        return Flaw.OCCLUDED
    if _is_entangled(objects, masks, index, mask, gap):
        return Flaw.OCCLUDED
    if iou(mask.box[None], objects.boxes[index, None]) < 0.6 or _is_in_pieces(mask, gap):
        return Flaw.PIECES
    return mask, cut


def _find_cut(mask: Bitmap, gap: int) -> Cut | None:
    """The side that the frame cuts, or None if too much is missing for any place to suit."""
    left, top, right, bottom = mask.box.tolist()
    height, width = mask.frame
    pixels = mask.pixels

    def contact(distance: float, strip: Bool[np.ndarray, "depth length"]) -> float:
        return float(strip.any(0).mean()) if distance <= gap else 0.0

    if contact(top, pixels[:3]) >= _MIN_CUT:
        return None
    contacts = {
        Cut.LEFT: contact(left, pixels.T[:3]),
        Cut.RIGHT: contact(width - right, pixels.T[-3:]),
        Cut.BOTTOM: contact(height - bottom, pixels[-3:]),
    }
    cuts = [side for side, share in contacts.items() if share >= _MIN_CUT]
    if not cuts:
        return Cut.NONE
    limit = _MAX_BOTTOM_CUT if cuts == [Cut.BOTTOM] else _MAX_SIDE_CUT
    return cuts[0] if len(cuts) == 1 and contacts[cuts[0]] <= limit else None


def _is_in_pieces(mask: Bitmap, gap: int) -> bool:
    # The mask of a spindly object, such as a bicycle, comes apart by itself. In a solid one, the
    # same gaps are a fence in front of it.
    reach = gap + 1 if mask.area < 0.35 * mask.pixels.size else 3
    joined = cv2.dilate(mask.pixels.view(np.uint8), np.ones((reach, reach), np.uint8))
    pieces = cv2.connectedComponents(joined)[1]
    return bool(np.bincount(pieces[mask.pixels]).max() < _MIN_MAIN_PIECE * mask.area)


def _is_entangled(
    objects: Annotation, masks: list[Bitmap | None], index: int, mask: Bitmap, gap: int
) -> bool:
    """Whether other objects bite into this one, or would be carried along inside it unlabelled."""
    boxes = objects.boxes
    own = np.pad(mask.pixels, gap)
    left, top = mask.left - gap, mask.top - gap
    window = mask.box + np.array([-gap, -gap, gap, gap], np.float32)
    # What surrounds an object, such as the sofa around a cat, is behind it.
    shared = intersection(boxes[index, None], boxes)[0]
    behind = (shared > 0.9 * area(boxes[index])) & (area(boxes) > 2 * area(boxes[index]))
    near = (intersection(window[None], boxes)[0] > 0) & ~behind
    near[index] = False
    others = np.zeros_like(own)
    for other in np.flatnonzero(near):
        shape = masks[other] or box_bitmap(boxes[other], mask.frame)
        pixels = pixels_within([shape], left, top, own.shape)
        if np.count_nonzero(pixels & own) > 0.3 * shape.area:
            return True
        others |= pixels
    if not others.any():
        return False
    reach = cv2.dilate(others.view(np.uint8), np.ones((2 * gap + 1, 2 * gap + 1), np.uint8))
    outline = own & ~cv2.erode(own.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
    return bool(reach[outline].mean() > _MAX_CONTACT)
