"""Mean average precision under a metric of the caller's choice."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, get_args

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.core.sample import Annotation
from ctxaug_jax.evaluation.coco import coco_scores
from ctxaug_jax.evaluation.detections import Detections, Evaluation
from ctxaug_jax.evaluation.voc import voc_scores

Metric = Literal["voc07", "voc", "coco"]


def refuse_pseudo_labels(truths: Sequence[Annotation], name: str) -> None:
    if count := sum(truth.has_pseudo_labels for truth in truths):
        raise CtxaugError(
            f"{count} images of {name} are model-labelled, and pseudo-labels are no ground truth. "
            "Score on a split that people labelled."
        )


def evaluate(
    truths: Sequence[Annotation],
    detections: Sequence[Detections],
    classes: Sequence[str],
    metric: Metric = "voc",
) -> Evaluation:
    """Score the detections of each image against its labels.

    Args:
        truths: A data set's `records`, or samples.
        detections: One entry for each of them, in the same order.
        classes: The names that the labels of both index.
        metric: VOC's 11-point (`voc07`) or all-point (`voc`) AP at an IoU of 0.5, or COCO's.
    """
    if metric not in get_args(Metric):
        raise CtxaugError(f"The metric must be one of {get_args(Metric)}, not {metric!r}.")
    if len(truths) != len(detections):
        raise CtxaugError(f"{len(truths)} images, but detections for {len(detections)}.")
    refuse_pseudo_labels(truths, "the labels to score against")
    counts = Counter(label for truth in truths for label in truth.scored_labels.tolist())
    if not counts:
        raise CtxaugError("There is nothing to score against: the images have no labelled objects.")
    objects = dict(sorted(counts.items()))
    at_iou: dict[str, float] = {}
    if metric == "coco":
        scores, at_iou = coco_scores(truths, detections, objects)
    else:
        scores = voc_scores(truths, detections, objects, eleven_point=metric == "voc07")
    return Evaluation(metric, {classes[label]: score for label, score in scores.items()}, at_iou)
