"""Which objects make good cut-outs. Occlusion and truncation are read from the masks."""

import math
from collections.abc import Iterator
from enum import IntFlag, StrEnum

import cv2
import numpy as np
from jaxtyping import Bool, Int

from ctxaug_jax.core.bitmaps import Bitmap
from ctxaug_jax.core.boxes import area, intersection, iou
from ctxaug_jax.core.sample import Annotation
from ctxaug_jax.paste.mask_ops import box_bitmap, pixels_within

# Masks stop short of what they touch: VOC leaves a void rim, and polygons are coarse.
_GAP = 0.012  # of the image's longer side
_MIN_CUT = 0.08  # of the object's side; less is an object that grazes the edge
# What is left of a cut object must be large and solid to be more than a scrap.
_MIN_CUT_SHARE, _MIN_CUT_FILL = 0.03, 0.3  # of the image, and of its own box
_MAX_CONTACT = 0.08  # of the outline
_MIN_MAIN_PIECE = 0.97
_MIN_BOX_IOU = 0.6  # between a mask's own box and the labelled one


class RejectReason(StrEnum):
    """Why an object is kept out of the bank."""

    NO_MASK = "no usable mask"
    FLAGGED = "a crowd, difficult, or itself pasted"
    PSEUDO = "model-labelled"
    SMALL = "too small"
    TRUNCATED = "largely outside its image"
    OCCLUDED = "partly hidden, or holding another object"
    FRAGMENTED = "mask in pieces, or unlike its box"


class Truncation(IntFlag):
    """The sides on which the edge of its image cut an object."""

    NONE = 0
    LEFT = 1
    RIGHT = 2
    BOTTOM = 4
    TOP = 8


# The most of its side that a clean object may have on the frame.
_MAX_CUT = {Truncation.LEFT: 0.35, Truncation.RIGHT: 0.35, Truncation.BOTTOM: 0.7}


def select_objects(
    objects: Annotation, indices: list[int], min_sizes: Int[np.ndarray, " classes"]
) -> list[tuple[Bitmap, Truncation] | RejectReason]:
    """For some objects of an image, the mask and the cut side, or what is wrong with the object."""
    masks = _decoded(objects, indices)
    return [_select_one(objects, masks, index, min_sizes) for index in indices]


def fallback_candidates(
    objects: Annotation, indices: list[int], min_sizes: Int[np.ndarray, " classes"]
) -> Iterator[tuple[int, float, Bitmap, Truncation]]:
    """The index, quality, mask and cut sides of those that are at worst occluded or truncated.

    The quality is from 0 to 1. It falls with the share of the outline that other objects or the
    frame take, with a mask in pieces, and for an object that is barely large enough.
    """
    masks = _decoded(objects, indices)
    for index in indices:
        if isinstance(mask := _usable_mask(objects, masks, index, min_sizes), RejectReason):
            continue
        if (occluded := _occluded_share(objects, masks, index, mask)) is None:
            continue
        contacts = _frame_contacts(mask)
        intact = (1 - occluded) * (1 - sum(contacts.values()) / 4) * _main_piece_share(mask)
        if objects.truncated[index] and not contacts:
            intact *= 0.7
        size = math.sqrt(mask.pixels.size) / min_sizes[objects.labels[index]]
        yield index, float(intact**2 * min(size / 3, 1)), mask, Truncation(sum(contacts))


def _decoded(objects: Annotation, indices: list[int]) -> list[Bitmap | None]:
    return [mask.decode() if mask and indices else None for mask in objects.masks]


def _usable_mask(
    objects: Annotation, masks: list[Bitmap | None], index: int, min_sizes: np.ndarray
) -> Bitmap | RejectReason:
    """The object's mask, unless it is rejected even as a fallback."""
    mask = masks[index]
    if objects.crowd[index] or objects.difficult[index] or objects.pasted[index]:
        return RejectReason.FLAGGED
    if objects.scores[index] is not None:
        return RejectReason.PSEUDO
    if area(objects.boxes[index]) < min_sizes[objects.labels[index]] ** 2:
        return RejectReason.SMALL
    if mask is None or not mask.pixels.size:
        return RejectReason.NO_MASK
    if iou(mask.box[None], objects.boxes[index, None]) < _MIN_BOX_IOU:
        return RejectReason.FRAGMENTED
    return mask


def _select_one(
    objects: Annotation, masks: list[Bitmap | None], index: int, min_sizes: np.ndarray
) -> tuple[Bitmap, Truncation] | RejectReason:
    if isinstance(mask := _usable_mask(objects, masks, index, min_sizes), RejectReason):
        return mask
    contacts = _frame_contacts(mask)
    cut = Truncation(sum(contacts))
    if cut:
        least = max(_MIN_CUT_SHARE * math.prod(mask.frame), _MIN_CUT_FILL * mask.pixels.size)
        if cut not in _MAX_CUT or contacts[cut] > _MAX_CUT[cut] or mask.area < least:
            return RejectReason.TRUNCATED
    # The flag also marks objects that something unlabelled stands in front of.
    elif objects.truncated[index]:
        return RejectReason.OCCLUDED
    occluded = _occluded_share(objects, masks, index, mask)
    if occluded is None or occluded > _MAX_CONTACT:
        return RejectReason.OCCLUDED
    return RejectReason.FRAGMENTED if _main_piece_share(mask) < _MIN_MAIN_PIECE else (mask, cut)


def _gap(mask: Bitmap) -> int:
    return max(round(_GAP * max(mask.frame)), 2)


def _frame_contacts(mask: Bitmap) -> dict[Truncation, float]:
    """For each side that the frame cuts, the share of that side which lies on the frame."""
    left, top, right, bottom = mask.box.tolist()
    height, width = mask.frame
    pixels, gap = mask.pixels, _gap(mask)

    def contact(distance: float, strip: Bool[np.ndarray, "depth length"]) -> float:
        return float(strip.any(0).mean()) if distance <= gap else 0.0

    contacts = {
        Truncation.LEFT: contact(left, pixels.T[:3]),
        Truncation.RIGHT: contact(width - right, pixels.T[-3:]),
        Truncation.BOTTOM: contact(height - bottom, pixels[-3:]),
        Truncation.TOP: contact(top, pixels[:3]),
    }
    return {side: share for side, share in contacts.items() if share >= _MIN_CUT}


def _main_piece_share(mask: Bitmap) -> float:
    # The mask of a spindly object, such as a bicycle, comes apart by itself. In a solid one, the
    # same gaps are a fence in front of it.
    reach = _gap(mask) + 1 if mask.area < 0.35 * mask.pixels.size else 3
    joined = cv2.dilate(mask.pixels.view(np.uint8), np.ones((reach, reach), np.uint8))
    pieces = cv2.connectedComponents(joined)[1]
    return float(np.bincount(pieces[mask.pixels]).max() / mask.area)


def _occluded_share(
    objects: Annotation, masks: list[Bitmap | None], index: int, mask: Bitmap
) -> float | None:
    """The share of the outline that others touch. None if one would be carried along unlabelled."""
    boxes, gap = objects.boxes, _gap(mask)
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
            return None
        others |= pixels
    if not others.any():
        return 0.0
    reach = cv2.dilate(others.view(np.uint8), np.ones((2 * gap + 1, 2 * gap + 1), np.uint8))
    outline = own & ~cv2.erode(own.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
    return float(reach[outline].mean())
