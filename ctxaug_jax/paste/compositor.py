"""The occlusion rule, and the labels that result from pasting.

The object whose box ends lower is taken to be nearer. A paste occludes what is farther and goes
behind what is nearer. It fails if any object would be occluded by more than `max_hidden`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from jaxtyping import Bool, Float

from ctxaug_jax.core.bitmaps import Bitmap, Mask
from ctxaug_jax.core.boxes import area
from ctxaug_jax.core.sample import Annotation, Record, Sample
from ctxaug_jax.paste.blending import OPAQUE, PasteLayer, clear_outside
from ctxaug_jax.paste.keypoints import Keypoints, occlude
from ctxaug_jax.paste.mask_ops import box_bitmap, count_shared, pixels_within, without
from ctxaug_jax.paste.plan import PasteFailure

# Without a true mask an object is somewhere in its box. A paste can't be drawn behind it, and
# what covers a share of the box may cover a larger share of the object.
_BOX_AS_OCCLUDER, _BOX_AS_OCCLUDED = 0.1, 0.5  # of `max_hidden`
# Two boxes share up to this many times as much as the objects in them do.
_BOX_OVERSTATES = 2.0


@dataclass(eq=False)
class _VisibleMask:
    """What is visible of an object, and how many pixels it had to begin with."""

    visible: Bitmap
    whole: int
    exact: bool


class Compositor:
    """A sample's labels, changed paste by paste. A mask is decoded only when a paste comes near."""

    def __init__(self, target: Sample | Record, max_hidden: float) -> None:
        self.size = target.size
        # Plain lists: with a handful of objects, NumPy's cost per call would dominate.
        self.boxes: list[list[float]] = target.boxes.tolist()
        self._reaches = [_reach(*box) for box in self.boxes]
        self.layers: list[PasteLayer] = []
        self._max_hidden = max_hidden
        self._masks: list[Mask | None] = list(target.masks)
        self._labels: list[int] = target.labels.tolist()
        self._truncated: list[bool] = target.truncated.tolist()
        self._keypoints: list[Keypoints | None] = list(target.keypoints)
        self._donors = dict.fromkeys(target.donors)
        self._shapes: dict[int, _VisibleMask] = {}

    def has_room(self, boxes: Float[np.ndarray, "n 4"]) -> Bool[np.ndarray, " n"]:
        """Whether `add` is likely to accept an object in each box, judged by the box alone."""
        room = np.ones(len(boxes), bool)
        for index, own in enumerate(self.boxes):
            shape = self._shape(index)
            mask = shape.visible
            rows, columns = mask.pixels.shape
            sums = cv2.integral(mask.pixels.view(np.uint8))
            x0, x1 = np.clip(boxes[:, 0::2] - mask.left, 0, columns).astype(int).T
            y0, y1 = np.clip(boxes[:, 1::2] - mask.top, 0, rows).astype(int).T
            shared = sums[y1, x1] - sums[y0, x1] - sums[y1, x0] + sums[y0, x0]
            as_occluder, occluded = (
                (1, 1) if shape.exact else (2 * _BOX_AS_OCCLUDER, _BOX_AS_OCCLUDED)
            )
            max_overlap = np.where(
                own[3] > boxes[:, 3], as_occluder * area(boxes), occluded * shape.whole
            )
            room &= shared <= self._max_hidden * max_overlap
        return room

    def crowding(self, box: Sequence[int]) -> float:
        """The worst occlusion that a paste would bring, by boxes alone, as a share of its limit.

        At 0 it touches no object, and above 1 `add` is likely to refuse it.
        """
        left, top, right, bottom = box
        worst, own = 0.0, (right - left) * (bottom - top)
        # This runs for every place that is tried, and calls of `min` and `max` are slower.
        for (x0, y0, x1, y1), mask in zip(self.boxes, self._masks, strict=True):
            if x0 < right and left < x1 and y0 < bottom and top < y1:
                width = (x1 if x1 < right else right) - (x0 if x0 > left else left)
                shared = width * ((y1 if y1 < bottom else bottom) - (y0 if y0 > top else top))
                exact = mask is not None and not mask.estimated
                if y1 > bottom:
                    max_overlap = own * (1 if exact else _BOX_AS_OCCLUDER)
                else:
                    max_overlap = (x1 - x0) * (y1 - y0) * (1 if exact else _BOX_AS_OCCLUDED)
                if shared > worst * max_overlap:
                    worst = shared / max_overlap
        return worst / (_BOX_OVERSTATES * self._max_hidden + 1e-9)

    def add(
        self,
        layer: PasteLayer,
        label: int,
        truncated: bool,
        estimated: bool,
        keypoints: Keypoints | None = None,
        donor: str | None = None,
    ) -> PasteFailure | None:
        """Add an object and refit those that it covers, or change nothing and say why not."""
        left, top = layer.left, layer.top
        pixels = layer.alpha >= OPAQUE
        mask = Bitmap.from_window(pixels, left, top, self.size, estimated)
        whole, bottom = mask.area, mask.top + len(mask.pixels)
        if not whole:
            return PasteFailure.NO_FIT
        near = self._near(mask.left, mask.top, mask.left + mask.pixels.shape[1], bottom)
        nearer = [self._shape(index) for index in near if self.boxes[index][3] > bottom]
        # A nearer object that is known only by its box may still lose a little of it.
        farther = [i for i in near if self.boxes[i][3] <= bottom or not self._shape(i).exact]
        allowed = self._max_hidden * whole
        if boxes := [shape.visible for shape in nearer if not shape.exact]:
            unsure = pixels_within(boxes, left, top, pixels.shape)
            if np.count_nonzero(pixels & unsure) > _BOX_AS_OCCLUDER * allowed:
                return PasteFailure.OCCLUDED
        if outlines := [shape.visible for shape in nearer if shape.exact]:
            behind = pixels_within(outlines, left, top, pixels.shape)
            if (occluded := np.count_nonzero(pixels & behind)) > allowed:
                return PasteFailure.OCCLUDED
            layer = layer._replace(behind=behind)
            if occluded:
                mask = Bitmap.from_window(pixels & ~behind, left, top, self.size, estimated)
        if not self._occlude(farther, mask):
            return PasteFailure.OCCLUDES
        self._shapes[len(self.boxes)] = _VisibleMask(mask, whole, exact=True)
        self.boxes.append(mask.box.tolist())
        self._reaches.append(self.boxes[-1])
        clear_outside(layer, self.boxes[-1])
        self.layers.append(layer)
        self._masks.append(mask)
        self._labels.append(label)
        self._truncated.append(truncated)
        self._keypoints = [one if one is None else occlude(one, [mask]) for one in self._keypoints]
        self._keypoints.append(keypoints if keypoints is None else occlude(keypoints, outlines))
        if donor is not None:
            self._donors[donor] = None
        return None

    def label[A: Annotation](self, original: A, **changes: Any) -> A:
        """The sample or record with its new labels. Pastes follow the objects that were there."""
        no, yes = [False] * len(self.layers), [True] * len(self.layers)
        if (extras := original.extras) and extras.objects:
            extras = replace(extras, objects=extras.objects + (None,) * len(self.layers))
        return replace(
            original,
            **changes,
            boxes=np.array(self.boxes, np.float32),
            labels=np.array(self._labels, np.int32),
            masks=tuple(self._masks),
            keypoints=tuple(self._keypoints),
            scores=original.scores + (None,) * len(yes),
            donors=tuple(self._donors),
            extras=extras,
            truncated=np.array(self._truncated),
            difficult=np.array(original.difficult.tolist() + no),
            crowd=np.array(original.crowd.tolist() + no),
            pasted=np.array(original.pasted.tolist() + yes),
        )

    def _near(self, left: int, top: int, right: int, bottom: int) -> list[int]:
        """The objects whose masks may reach into a box."""
        return [
            index
            for index, (x0, y0, x1, y1) in enumerate(self._reaches)
            if x0 < right and left < x1 and y0 < bottom and top < y1
        ]

    def _shape(self, index: int) -> _VisibleMask:
        if index not in self._shapes:
            mask = self._masks[index]
            visible = mask.decode() if mask and not mask.estimated else None
            exact = visible is not None and visible.pixels.size > 0
            if visible is None or not exact:
                visible = box_bitmap(np.array(self.boxes[index]), self.size)
            self._shapes[index] = _VisibleMask(visible, visible.area, exact)
        return self._shapes[index]

    def _occlude(self, indices: list[int], occluder: Bitmap) -> bool:
        """Take `occluder` out of some objects, unless one of them would lose too much."""
        occluded = []
        for index in indices:
            shape = self._shape(index)
            if lost := count_shared(shape.visible, occluder):
                limit = self._max_hidden * (1 if shape.exact else _BOX_AS_OCCLUDED)
                if shape.whole - shape.visible.area + lost > limit * shape.whole:
                    return False
                occluded.append(index)
        for index in occluded:
            self._refit(index, occluder)
        return True

    def _refit(self, index: int, occluder: Bitmap) -> None:
        shape, mask = self._shapes[index], self._masks[index]
        visible = without(shape.visible, occluder)
        # A given box is looser than its mask, so only the sides that the paste hid are moved.
        moved = visible.box != shape.visible.box
        if moved.any():
            box = np.array(self.boxes[index])
            inside = np.clip(visible.box, box[[0, 1, 0, 1]], box[[2, 3, 2, 3]])
            refitted = np.where(moved, inside, box)
            self.boxes[index] = (refitted if area(refitted) > 0 else visible.box).tolist()
            self._truncated[index] = True
        shape.visible = visible
        if shape.exact:
            self._masks[index] = visible
        elif mask:
            guess = without(mask.decode(), occluder)
            self._masks[index] = guess if guess.pixels.size else None


def _reach(left: float, top: float, right: float, bottom: float) -> list[float]:
    """Where an object's mask may be. It is labelled apart from the box, and can stick out of it."""
    x, y = 2 + 0.05 * (right - left), 2 + 0.05 * (bottom - top)
    return [left - x, top - y, right + x, bottom + y]
