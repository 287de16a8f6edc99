"""Average precision by the rules of the Pascal VOC development kit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from ctxaug_jax.core.boxes import area, intersection, iou
from ctxaug_jax.core.sample import Annotation
from ctxaug_jax.evaluation.detections import ClassScore, Detections

_MIN_IOU = 0.5


def match_detections(
    target: Annotation, found: Detections
) -> tuple[Bool[np.ndarray, " n"], Bool[np.ndarray, " n"]]:
    """Which of an image's detections are true positives and which are false positives.

    A detection is held against the object of its class that it overlaps most, even if that one is
    taken. It is neither true nor false if the object is difficult, or if it would be false and
    lies mostly inside a crowd of its class.
    """
    tp = np.zeros(len(found.scores), bool)
    if not len(target.labels):
        return tp, ~tp
    boxes, objects = found.boxes.astype(float), target.boxes.astype(float)
    same_class = found.labels[:, None] == target.labels[None]
    overlap = iou(boxes, objects) * (same_class & ~target.crowd[None])
    nearest, matched = overlap.argmax(axis=1), overlap.max(axis=1) >= _MIN_IOU
    on_difficult = matched & target.difficult[nearest]

    ranked = np.argsort(-found.scores, kind="stable")
    claims = ranked[(matched & ~on_difficult)[ranked]]
    tp[claims[np.unique(nearest[claims], return_index=True)[1]]] = True

    inside = intersection(boxes, objects) > _MIN_IOU * area(boxes)[:, None]
    in_crowd = (inside & same_class & target.crowd[None]).any(axis=1)
    return tp, ~tp & ~on_difficult & ~in_crowd


def match_all(
    targets: Sequence[Annotation], detections: Sequence[Detections]
) -> Bool[np.ndarray, "2 n"]:
    """`match_detections` for many images, joined."""
    return np.hstack([*map(match_detections, targets, detections, strict=True)])


def voc_scores(
    targets: Sequence[Annotation],
    detections: Sequence[Detections],
    objects: dict[int, int],
    *,
    eleven_point: bool,
) -> dict[int, ClassScore]:
    """Score each label of `objects`, which counts what there is to find."""
    tp, labels, _ = _ranked(targets, detections)
    scores = {}
    for label, count in objects.items():
        hits = tp[labels == label].cumsum()
        recall, precision = hits / count, hits / np.arange(1, len(hits) + 1)
        ap = float(_average_precision(recall, precision, eleven_point))
        scores[label] = ClassScore(ap, count, recall, precision)
    return scores


def weighted_ap(
    targets: Sequence[Annotation],
    detections: Sequence[Detections],
    labels: Sequence[int],
    weights: Int[np.ndarray, "rows images"],
    eleven_point: bool,
) -> Float[np.ndarray, "rows labels"]:
    """Each label's AP if each image were there as often as a row says. NaN if it has no object."""
    from scipy.sparse import coo_array  # It is slow to import, and plain scoring does without it.

    tp, found, images = _ranked(targets, detections)
    counted = [target.scored_labels for target in targets]
    columns = []
    for label in labels:
        own_tp, own_images = tp[found == label], images[found == label]
        # Precision peaks only at true detections, so those between two of them go in one group.
        groups, peaks = own_tp.cumsum() - own_tp, int(own_tp.sum())
        table = coo_array((np.ones(len(groups)), (groups, own_images)), (peaks + 1, len(targets)))
        seen = (table @ weights.T).T.cumsum(axis=1)[:, :peaks]
        hits = weights[:, own_images[own_tp]].cumsum(axis=1)
        objects = weights @ np.array([np.count_nonzero(own == label) for own in counted])
        recall, precision = hits / np.maximum(objects, 1)[:, None], hits / np.maximum(seen, 1)
        ap = _average_precision(recall, precision, eleven_point)
        columns.append(np.where(objects > 0, ap, np.nan))
    return np.column_stack(columns)


def _ranked(
    targets: Sequence[Annotation], detections: Sequence[Detections]
) -> tuple[Bool[np.ndarray, " n"], Int[np.ndarray, " n"], Int[np.ndarray, " n"]]:
    """Whether each detection that counts is true, its label and its image, best first."""
    tp, fp = match_all(targets, detections)
    labels = np.concatenate([found.labels for found in detections])
    images = np.repeat(np.arange(len(detections)), [len(found.labels) for found in detections])
    ranked = np.argsort(-np.concatenate([found.scores for found in detections]), kind="stable")
    ranked = ranked[(tp | fp)[ranked]]
    return tp[ranked], labels[ranked], images[ranked]


def _average_precision(
    recall: Float[np.ndarray, "*rows n"],
    precision: Float[np.ndarray, "*rows n"],
    eleven_point: bool,
) -> Any:
    if eleven_point:
        levels = [(precision * (recall >= level / 10)).max(-1, initial=0) for level in range(11)]
        return np.mean(levels, axis=0)
    envelope = np.maximum.accumulate(precision[..., ::-1], axis=-1)[..., ::-1]
    return (np.diff(recall, prepend=0) * envelope).sum(axis=-1)
