"""The true precision and recall of pseudo-labels, on a split whose own labels are hidden.

python -m scripts.analysis.pseudo_label_quality DATA --split SPLIT --hidden SPLIT
"""

import json

import numpy as np
import tyro

import ctxaug_jax as ca
from ctxaug_jax.evaluation.voc import match_detections
from ctxaug_jax.workflows.unlabelled import cached_teacher


def main(data: str, /, *, split: str, hidden: str, images: int | None = None) -> None:
    """Print the share of the labels that are right, and of the objects that got one.

    Args:
        data: A labelled data set.
        split: The split that the teacher learns from.
        hidden: The split that it labels.
        images: Label only the first so many.
    """
    teacher, _ = cached_teacher(ca.load_dataset(data, split).training_split(), ca.TeacherSettings())
    records = ca.load_dataset(data, hidden).records[:images]
    tp, fp, labels = 0, 0, []
    for record, found in zip(records, teacher.detect_all(records), strict=True):
        if labelled := teacher.label(record, found):
            kept = labelled.select(~labelled.crowd)
            detections = ca.Detections(kept.boxes, np.array(kept.scores), kept.labels)
            right, wrong = match_detections(record, detections)
            tp, fp = tp + int(right.sum()), fp + int(wrong.sum())
            labels += kept.labels.tolist()
    objects = sum(len(record.scored_labels) for record in records)
    shares = {"precision": tp / (tp + fp), "recall": tp / objects}
    shares["estimated_precision"] = float(teacher.points.precision[labels].mean())
    print(json.dumps({"images": len(records), "labels": len(labels), **shares}))


if __name__ == "__main__":
    tyro.cli(main)
