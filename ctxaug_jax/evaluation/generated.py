"""Measures of generated images: whether their labels hold, drawn rectangles, and realism."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from ctxaug_jax.core.boxes import iou
from ctxaug_jax.core.sample import Annotation, Image
from ctxaug_jax.evaluation.detections import Detections

#: Begins the file name of a generated image whose labels no detector has confirmed.
UNCONFIRMED = "unconfirmed_"

_MIN_IOU = 0.5


class LabelCheck(NamedTuple):
    """Which labelled objects a detector found, and how many others it saw."""

    found: Bool[np.ndarray, " objects"]
    extra: int

    @property
    def confirmed(self) -> bool:
        return bool(self.found.all()) and not self.extra


def confirm(target: Annotation, detections: Detections, min_score: float) -> LabelCheck:
    """Give each detection, best first, the free object of its class that it fits at an IoU of 0.5.

    One that gets none is extra, unless it only repeats an object that was found.
    """
    confident = np.flatnonzero(detections.scores >= min_score)
    confident = confident[np.argsort(-detections.scores[confident], kind="stable")]
    same_class = detections.labels[confident, None] == target.labels[None]
    found, extra = np.zeros(len(target.labels), bool), 0
    for overlaps in iou(detections.boxes[confident], target.boxes) * same_class:
        if (overlaps * ~found).max(initial=0) >= _MIN_IOU:
            found[(overlaps * ~found).argmax()] = True
        else:
            extra += overlaps.max(initial=0) < _MIN_IOU
    return LabelCheck(found, int(extra))


def edge_strengths(image: Image, boxes: Float[np.ndarray, "n 4"]) -> list[float]:
    """For each box, the mean change in RGB values across its outline, from one pixel to the next.

    A drawn rectangle raises it, and blur lowers it. Sides on the image's edge don't count.
    """
    pixels, strengths = image.astype(np.float32), []
    across, down = np.abs(np.diff(pixels, axis=1)), np.abs(np.diff(pixels, axis=0))
    for left, top, right, bottom in boxes.round().astype(int):
        sides = [across[top:bottom, x - 1] for x in (left, right) if 0 < x < image.shape[1]]
        sides += [down[y - 1, left:right] for y in (top, bottom) if 0 < y < image.shape[0]]
        if sum(map(len, sides)):
            strengths.append(float(np.concatenate(sides).mean()))
    return strengths


def kernel_distance(
    real: Float[np.ndarray, "n features"], generated: Float[np.ndarray, "m features"]
) -> float:
    """KID: the unbiased squared MMD under a cubic kernel (Bińkowski et al., 2018)."""

    def kernel(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return (a.astype(float) @ b.T.astype(float) / a.shape[1] + 1) ** 3

    def within(a: np.ndarray) -> float:
        pairs = kernel(a, a)
        return (pairs.sum() - pairs.trace()) / (len(a) * (len(a) - 1))

    return float(within(real) + within(generated) - 2 * kernel(real, generated).mean())
