import numpy as np
import pytest
from scipy.special import expit

from ctxaug_jax.core.sample import Annotation
from ctxaug_jax.evaluation.detections import Detections
from ctxaug_jax.teacher.calibration import Calibration, calibrate

BOX = np.array([[0.0, 0, 10, 10]])


def simulated(offsets, counts, seed=0):
    """Images of objects in a row, each with a detection that is right with a known chance."""
    rng, truths, detections = np.random.default_rng(seed), [], []
    for label, (offset, count) in enumerate(zip(offsets, counts, strict=True)):
        for scores in rng.uniform(0.03, 0.8, (max(count // 100, 1), min(count, 100))):
            wrong = rng.random(len(scores)) > expit(2 * np.log(scores) + offset)
            boxes, labels = BOX + 40 * np.arange(len(scores))[:, None], np.full(len(scores), label)
            truths.append(Annotation(id="a", boxes=boxes + 20 * wrong[:, None], labels=labels))
            detections.append(Detections(boxes, scores, labels))
    return calibrate(truths, detections, len(offsets))


def test_a_known_curve_is_recovered_and_a_class_of_two_detections_stays_near_the_others():
    fitted = simulated([3, 2, -5], [6000, 6000, 2])
    assert fitted.slope == pytest.approx(2, abs=0.15)
    np.testing.assert_allclose(fitted.offsets[:2], [3, 2], atol=0.2)
    assert 1 < fitted.offsets[2] < 3


def test_worked_thresholds_and_precision():
    # With a slope of 1 and no offset, the score s has the chance s / (1 + s).
    chances = np.array([0.9, 0.8, 0.6, 0.55, 0.45, 0.4, 0.35, 0.2])
    labels, true = np.array([0, 0, 0, 0, 1, 1, 1, 2]), np.array([1, 1, 0, 1, 0, 1, 1, 1], bool)
    rows = chances / (1 - chances), labels, true
    points = Calibration(
        np.array(1.0), np.zeros(4), np.array([4, 2, 1, 0]), *rows
    ).operating_points(0.5)
    # The second class goes down to its first hit, and the third only as far as 0.3.
    np.testing.assert_allclose(points.thresholds, [0.5, 0.4, 0.3, 0.3])
    np.testing.assert_allclose(points.recall, [3 / 4, 1 / 2, 0, np.nan])
    # Four of the six that are kept are right, so the pooled precision is 4 / (6 + 2).
    np.testing.assert_allclose(points.precision, [(3 + 5) / 14, (1 + 5) / 12, 0.5, 0.5])


def test_a_teacher_that_finds_nothing_is_given_no_precision():
    nothing = Detections(np.zeros((0, 4)), np.zeros(0), np.zeros(0, int))
    fitted = calibrate([Annotation(id="a", boxes=BOX, labels=np.array([0]))], [nothing], 1)
    assert fitted.operating_points(0.5).precision == [0]
