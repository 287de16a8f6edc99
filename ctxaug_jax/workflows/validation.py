"""Validation mAP in the course of a detector's training."""

import logging
from dataclasses import replace

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.datasets.splits.names import best_name, held_out_from
from ctxaug_jax.detector.model import Detector
from ctxaug_jax.evaluation.metrics import evaluate, refuse_pseudo_labels
from ctxaug_jax.runs.folder import Run

logger = logging.getLogger(__name__)


def validation_images(data: Dataset, given: Dataset | None, limit: int) -> Dataset | None:
    """An even sample of the `given` images, or else of the data's validation split, if any."""
    if given is not None:
        refuse_pseudo_labels(given.records, "the validation split")
        records = given.records
    else:
        training = next(iter(data.training_split().splits), "")
        name = best_name(held_out_from(training, [*data.splits, *data.held_out]), "val")
        if name is None:
            return None
        records = data.held_out[name] if name in data.held_out else data.split(name).records
    real = [one for one in records if not (one.source or one.has_pseudo_labels)]
    sample = real[:: max(-(-len(real) // limit), 1)]
    if any(len(record.scored_labels) for record in sample):
        return replace(data if given is None else given, records=sample, splits={})
    if given is not None:
        raise CtxaugError("The validation split has no labelled objects to score on.")
    return None


def log_validation(detector: Detector, validation: Dataset, run: Run, step: int) -> None:
    found = list(detector.detect_all(validation.records, classes=validation.classes))
    score = evaluate(validation.records, found, validation.classes).map
    run.log({"step": step, "val_map": score})
    logger.info("Step %d: %.1f mAP on %d validation images.", step, 100 * score, len(validation))
