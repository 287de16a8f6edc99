"""COCO's average precision, over IoUs from 0.5 to 0.95, computed by pycocotools."""

import contextlib
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from ctxaug_jax.core.boxes import sizes
from ctxaug_jax.core.sample import Annotation
from ctxaug_jax.evaluation.detections import ClassScore, Detections


def coco_scores(
    truths: Sequence[Annotation], detections: Sequence[Detections], objects: dict[int, int]
) -> tuple[dict[int, ClassScore], dict[str, float]]:
    """Score each label of `objects`, and give the means at IoUs of 0.5 and 0.75."""
    labels = sorted(objects)
    # pycocotools has no flag for a difficult object, but it ignores those whose area is out of
    # range in just that way. Areas have no other use here.
    wanted = [
        _rows(truth, iscrowd=truth.crowd, area=np.where(truth.difficult, -1, 1)) for truth in truths
    ]
    found = [_rows(one, score=one.scores, area=np.ones(len(one.scores))) for one in detections]
    with contextlib.redirect_stdout(io.StringIO()):
        scorer = COCOeval(_index(wanted, labels), _index(found, labels), "bbox")
        scorer.params.areaRng, scorer.params.maxDets = [[0, 1]], [100]
        scorer.evaluate()
        scorer.accumulate()
    precision = scorer.eval["precision"][..., 0, 0]  # IoU threshold, recall, class
    recall = scorer.params.recThrs
    scores = {
        label: ClassScore(float(curves.mean()), objects[label], recall, curves[0])
        for label, curves in zip(labels, np.moveaxis(precision, 2, 0), strict=True)
    }
    return scores, {"map50": float(precision[0].mean()), "map75": float(precision[5].mean())}


def _rows(image: Annotation | Detections, **columns: np.ndarray) -> list[dict[str, Any]]:
    boxes = image.boxes.astype(float)
    # Rounding undoes float32's noise, which would tip an IoU that lies just on a threshold.
    bbox = np.hstack([boxes[:, :2], sizes(boxes)]).round(3)
    columns |= {"bbox": bbox, "category_id": image.labels}
    values = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [{"iscrowd": False, **dict(zip(columns, row, strict=True))} for row in values]


def _index(images: list[list[dict[str, Any]]], labels: list[int]) -> COCO:
    rows = [row | {"image_id": number} for number, image in enumerate(images) for row in image]
    index = COCO()
    index.dataset = {
        "images": [{"id": number} for number in range(len(images))],
        "categories": [{"id": label} for label in labels],
        "annotations": [row | {"id": number} for number, row in enumerate(rows, start=1)],
    }
    index.createIndex()
    return index
