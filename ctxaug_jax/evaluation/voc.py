"""Average precision by the rules of the Pascal VOC development kit."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float

from ctxaug_jax.boxes import area, intersection, iou
from ctxaug_jax.evaluation.detections import ClassScore, Detections
from ctxaug_jax.sample import Annotation

_MIN_IOU = 0.5


def judge(
    truth: Annotation, found: Detections
) -> tuple[Bool[np.ndarray, " n"], Bool[np.ndarray, " n"]]:
    """Which of an image's detections are true and which are false.

    A detection is held against the object of its class that it overlaps most, even if that one is
    taken. It is neither true nor false if the object is difficult, or if it would be false and
    lies mostly inside a crowd of its class.
    """
    true = np.zeros(len(found.scores), bool)
    if not len(truth.labels):
        return true, ~true
    boxes, objects = found.boxes.astype(float), truth.boxes.astype(float)
    same_class = found.labels[:, None] == truth.labels[None]
    overlap = iou(boxes, objects) * (same_class & ~truth.crowd[None])
    nearest, matched = overlap.argmax(axis=1), overlap.max(axis=1) >= _MIN_IOU
    on_difficult = matched & truth.difficult[nearest]

    ranked = np.argsort(-found.scores, kind="stable")
    claims = ranked[(matched & ~on_difficult)[ranked]]
    true[claims[np.unique(nearest[claims], return_index=True)[1]]] = True

    inside = intersection(boxes, objects) > _MIN_IOU * area(boxes)[:, None]
    in_crowd = (inside & same_class & truth.crowd[None]).any(axis=1)
    return true, ~true & ~on_difficult & ~in_crowd


def voc_scores(
    truths: Sequence[Annotation],
    detections: Sequence[Detections],
    objects: dict[int, int],
    *,
    eleven_point: bool,
) -> dict[int, ClassScore]:
    """Score each label of `objects`, which counts what there is to find."""
    true, false = map(np.concatenate, zip(*map(judge, truths, detections), strict=True))
    labels = np.concatenate([found.labels for found in detections])
    ranked = np.argsort(-np.concatenate([found.scores for found in detections]), kind="stable")
    ranked = ranked[(true | false)[ranked]]
    scores = {}
    for label, count in objects.items():
        hits = true[ranked[labels[ranked] == label]].cumsum()
        recall, precision = hits / count, hits / np.arange(1, len(hits) + 1)
        ap = _average_precision(recall, precision, eleven_point)
        scores[label] = ClassScore(ap, count, recall, precision)
    return scores


def _average_precision(
    recall: Float[np.ndarray, " n"], precision: Float[np.ndarray, " n"], eleven_point: bool
) -> float:
    best_from_here = np.maximum.accumulate(precision[::-1])[::-1]
    if eleven_point:
        reached = np.searchsorted(recall, np.arange(11) / 10)
        return float(np.append(best_from_here, 0)[reached].mean())
    return float(np.diff(recall, prepend=0) @ best_from_here)
