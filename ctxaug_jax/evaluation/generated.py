"""Whether a detector confirms a generated image's labels."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from ctxaug_jax.core.boxes import iou
from ctxaug_jax.core.sample import Annotation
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
