"""What a detector found in one image, and how well a whole set of such findings scored."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Float, Int


@dataclass(frozen=True, eq=False)
class Detections:
    """One image's scored boxes, in `xyxy` pixels, with indices into a list of classes."""

    boxes: Float[np.ndarray, "n 4"]
    scores: Float[np.ndarray, " n"]
    labels: Int[np.ndarray, " n"]


_COLUMNS = ("boxes", "scores", "labels")


def pack_detections(detections: Sequence[Detections]) -> dict[str, np.ndarray]:
    """Those of several images as four arrays, for a file."""
    arrays = {name: np.concatenate([getattr(one, name) for one in detections]) for name in _COLUMNS}
    return arrays | {"ends": np.cumsum([len(found.scores) for found in detections])}


def unpack_detections(arrays: Mapping[str, np.ndarray]) -> Iterator[Detections]:
    columns = [np.split(arrays[name], arrays["ends"][:-1]) for name in _COLUMNS]
    return map(Detections, *columns, strict=True)


@dataclass(frozen=True, eq=False)
class ClassScore:
    """One class's average precision, and its precision-recall curve at an IoU of 0.5."""

    ap: float
    objects: int
    recall: Float[np.ndarray, " points"] = field(repr=False)
    precision: Float[np.ndarray, " points"] = field(repr=False)


@dataclass(frozen=True)
class Evaluation:
    """Scores from 0 to 1.

    Attributes:
        metric: `voc07`, `voc` or `coco`.
        classes: The classes that have ground truth. Only they count in the mean.
        at_iou: For COCO, the mean at single thresholds: `map50` and `map75`.
    """

    metric: str
    classes: dict[str, ClassScore]
    at_iou: dict[str, float] = field(default_factory=dict)

    @property
    def map(self) -> float:
        return float(np.mean([score.ap for score in self.classes.values()]))


@dataclass(frozen=True)
class Difference:
    """A mean difference over some seeds. With one, the noise is unknown: there is no interval."""

    mean: float
    interval: tuple[float, float] | None
    seeds: int
