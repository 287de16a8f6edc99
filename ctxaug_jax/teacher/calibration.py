"""From out-of-fold detections to each class's threshold, and the precision to expect above it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.optimize import minimize
from scipy.special import expit

from ctxaug_jax.core.sample import Annotation
from ctxaug_jax.evaluation.detections import Detections
from ctxaug_jax.evaluation.voc import match_all

# Lower scores are nearly all false, and so many that they would decide the fit.
_MIN_RAW_SCORE = 0.02
# The inverse variance of the prior on a class's offset from the pooled logit.
_CLASS_PRIOR = 2.0
# A weak class's threshold falls until it finds this share of its objects, or to this share of
# `min_score`.
_WANTED_RECALL, _LOWEST_THRESHOLD = 0.5, 0.6
# The pooled precision counts as this many of a class's own detections.
_BORROWED = 10


class OperatingPoints(NamedTuple):
    """Where each class is cut off, and what the folds say of that.

    Attributes:
        thresholds: The least probability of a pseudo-label.
        precision: The estimated share of the pseudo-labels that are right, at an IoU of 0.5.
        recall: The share of the labelled objects that are found. NaN if there are none.
    """

    thresholds: Float[np.ndarray, " classes"]
    precision: Float[np.ndarray, " classes"]
    recall: Float[np.ndarray, " classes"]


class Calibration(NamedTuple):
    """Platt scaling with an offset for each class, and the detections that it was fitted on.

    Attributes:
        slope: Of the logit, over the logarithm of the raw score.
        offsets: Of the logit.
        objects: How many there were to find.
        scores: The raw score of each out-of-fold detection.
        labels: Its class.
        true: Whether it is a true positive.
    """

    slope: Float[np.ndarray, ""]
    offsets: Float[np.ndarray, " classes"]
    objects: Int[np.ndarray, " classes"]
    scores: Float[np.ndarray, " detections"]
    labels: Int[np.ndarray, " detections"]
    true: Bool[np.ndarray, " detections"]

    def probabilities(
        self, scores: Float[np.ndarray, " n"], labels: Int[np.ndarray, " n"]
    ) -> Float[np.ndarray, " n"]:
        """The chance that each detection is right."""
        logits = self.slope * np.log(scores.clip(_MIN_RAW_SCORE)) + self.offsets[labels]
        return expit(logits) * (scores >= _MIN_RAW_SCORE)

    def operating_points(self, min_score: float) -> OperatingPoints:
        labels, true, classes = self.labels, self.true, len(self.objects)
        chances = self.probabilities(self.scores, labels)
        enough = [_enough(chances[true & (labels == k)], n) for k, n in enumerate(self.objects)]
        thresholds = np.clip(enough, _LOWEST_THRESHOLD * min_score, min_score)
        kept = chances >= thresholds[labels]
        hits, made = (np.bincount(labels[rows], minlength=classes) for rows in (kept & true, kept))
        # Two false positives are added, so that a handful of lucky detections proves nothing.
        pooled = hits.sum() / (made.sum() + 2)
        precision = (hits + _BORROWED * pooled) / (made + _BORROWED)
        recall = hits / np.where(self.objects, self.objects, np.nan)
        return OperatingPoints(thresholds, precision, recall)


def calibrate(
    truths: Sequence[Annotation], detections: Sequence[Detections], classes: int
) -> Calibration:
    true, false = match_all(truths, detections)
    scores = np.concatenate([found.scores for found in detections])
    labels = np.concatenate([found.labels for found in detections])
    counted = (true | false) & (scores >= _MIN_RAW_SCORE)
    rows = scores[counted], labels[counted], true[counted]
    objects = np.bincount(np.concatenate([one.scored_labels for one in truths]), minlength=classes)
    return Calibration(*_fit_logistic(*rows, classes), objects, *rows)


def _enough(chances: Float[np.ndarray, " hits"], objects: np.integer) -> float:
    """The highest threshold at which a class's true detections reach the wanted recall."""
    needed = max(int(np.ceil(_WANTED_RECALL * objects)), 1)
    return float(np.sort(chances)[-needed]) if needed <= len(chances) else 0.0


def _fit_logistic(
    scores: Float[np.ndarray, " n"],
    labels: Int[np.ndarray, " n"],
    true: Bool[np.ndarray, " n"],
    classes: int,
) -> tuple[Float[np.ndarray, ""], Float[np.ndarray, " classes"]]:
    """The MAP estimate. A class with few detections stays near the pooled curve."""
    x = np.log(scores.astype(float))
    prior = np.array([0.05, 0.05, *[_CLASS_PRIOR] * classes])

    def loss_and_grad(params: np.ndarray) -> tuple[float, np.ndarray]:
        logits = params[0] * x + params[1] + params[2:][labels]
        errors = expit(logits) - true
        loss = (np.logaddexp(0, logits) - true * logits).sum() + prior @ params**2 / 2
        grad = np.array([errors @ x, errors.sum(), *np.bincount(labels, errors, classes)])
        return loss, grad + prior * params

    bounds = [(0.5, None), *[(None, None)] * (classes + 1)]  # A higher score is never worse.
    params = minimize(loss_and_grad, np.ones(classes + 2), jac=True, bounds=bounds).x
    return np.array(params[0]), params[1] + params[2:]
