"""From a data set's labels and a results file to scores."""

import logging
from pathlib import Path

import numpy as np

from ctxaug_jax.core.errors import CtxaugError, listed
from ctxaug_jax.datasets.assembly import assemble, list_images
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.datasets.load import read_raw_dataset
from ctxaug_jax.datasets.splits.late_split import warn_of_late_split
from ctxaug_jax.datasets.splits.names import best_name, is_held_out, role, training_name
from ctxaug_jax.evaluation.coco_results import read_results
from ctxaug_jax.evaluation.detections import Detections, Evaluation
from ctxaug_jax.evaluation.metrics import Metric, evaluate

logger = logging.getLogger(__name__)


def evaluate_results(
    data: str | Path,
    results: str | Path,
    metric: Metric = "voc",
    split: str | None = None,
    images: str | Path | None = None,
) -> Evaluation:
    """Score a COCO results list on a split, by default the held-out one. It may cover more.

    The data's image files are needed only if its labels don't give their sizes.
    """
    parsed, path, _ = read_raw_dataset(data, split, images)
    everything = list_images(parsed)
    scored = []
    for name in [split] if split else _held_out(parsed.splits):
        labels = assemble(parsed, path, name, need_images=False)
        # Equal scores rank in the order of their images, which for pycocotools is that of the ids.
        labels = labels.subset(np.argsort([labels.image_ids[one.id] for one in labels.records]))
        scored.append((labels, read_results(results, labels, everything)))
        if any(len(found.scores) for found in scored[-1][1]):
            break
    else:
        logger.warning("%s has no detections in the images that are scored.", results)
        scored.reverse()
    labels, detections = scored[-1]
    warn_of_late_split(labels, parsed)
    if not split and len(labels) < len(everything):
        logger.info("Scoring the %d images of the split %r.", len(labels), *labels.splits)
    return _score(labels, detections, metric)


def _held_out(names: list[str]) -> list[str | None]:
    """The splits to score by default, in order of preference. `None` stands for every image."""
    # A detector that learned from `trainval` has seen `val`.
    roles = ("test", "val") if role(training_name(names) or "") == "trainval" else ("val", "test")
    preferred = [name for wanted in roles if (name := best_name(names, wanted))]
    if not preferred and any(is_held_out(name) for name in names):
        raise CtxaugError(f"Can't tell which of the splits {listed(names)} to score. Use --split.")
    return [*preferred] or [None]


def _score(labels: Dataset, detections: list[Detections], metric: Metric) -> Evaluation:
    """Augmented images would favour a detector that learned from their objects."""
    real = [n for n, one in enumerate(labels.records) if not (one.source or one.pasted.any())]
    if len(real) < len(labels) and any(map(is_held_out, labels.splits)) and len(labels.splits) == 1:
        if not real:
            raise CtxaugError(
                "Every image to be scored is augmented, with pasted objects. Split before "
                "augmenting, as `augment --val-share` does."
            )
        logger.warning("Left out of the score: %d augmented images.", len(labels) - len(real))
        labels, detections = labels.subset(real), [detections[n] for n in real]
    elif len(real) < len(labels):
        logger.warning(
            "%d of the scored images are augmented, with pasted objects, so the score is not that "
            "of real images.",
            len(labels) - len(real),
        )
    return evaluate(labels.records, detections, labels.classes, metric)
