"""From a data set's labels and a results file to scores."""

import logging
from pathlib import Path

import numpy as np

from ctxaug_jax.datasets.load import load_dataset
from ctxaug_jax.evaluation.detections import Evaluation
from ctxaug_jax.evaluation.metrics import Metric, evaluate
from ctxaug_jax.workflows.results import read_results

logger = logging.getLogger(__name__)


def evaluate_results(
    data: str | Path, results: str | Path, metric: Metric = "voc", split: str | None = None
) -> Evaluation:
    """Score a COCO results list. The data's image files are not needed."""
    labels = load_dataset(data, split, need_images=False)
    # Equal scores rank in the order of their images, which for pycocotools is that of the ids.
    labels = labels.subset(np.argsort([labels.image_ids[one.id] for one in labels.records]))
    detections = read_results(results, labels)
    pairs = zip(labels.records, detections, strict=True)
    covered = {record.id for record, found in pairs if len(found.scores)}
    holders = [
        name
        for name, ids in labels.splits.items()
        if covered <= set(ids) and len(ids) < len(labels)
    ]
    if covered and holders:
        logger.warning(
            "All %d images are scored, but the results are only for the split %r. "
            "To score that split alone, name it with --split.",
            len(labels),
            min(holders, key=lambda name: len(labels.splits[name])),
        )
    return evaluate(labels.records, detections, labels.classes, metric)
