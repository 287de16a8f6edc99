import numpy as np
import pytest
from scipy import stats

import ctxaug_jax as ca
from ctxaug_jax.core.sample import Annotation
from ctxaug_jax.evaluation.intervals import paired_difference, resamples
from ctxaug_jax.evaluation.voc import weighted_ap


def random_image(rng):
    count = rng.integers(4)
    corners = rng.uniform(0, 60, (count, 2))
    truth = Annotation(
        id="image",
        boxes=np.hstack([corners, corners + 30]),
        labels=rng.integers(3, size=count),
        difficult=rng.random(count) < 0.2,
    )
    boxes = np.vstack([truth.boxes, truth.boxes, [[0, 0, 9, 9]]])
    labels = np.concatenate([truth.labels, truth.labels, rng.integers(3, size=1)])
    return truth, ca.Detections(
        boxes + rng.normal(0, 4, (len(boxes), 1)), rng.random(len(boxes)), labels
    )


@pytest.mark.parametrize("metric", ["voc", "voc07"])
def test_a_weight_is_the_same_as_repeating_the_image(metric):
    rng, absent = np.random.default_rng(0), 0
    truths, detections = zip(*(random_image(rng) for _ in range(9)), strict=True)
    weights = resamples(9)[:25]
    table = weighted_ap(truths, detections, [0, 1, 2], weights, metric == "voc07")
    for row, counts in zip(table, weights, strict=True):
        drawn = np.repeat(np.arange(9), counts)
        repeated = [truths[i] for i in drawn], [detections[i] for i in drawn]
        scores = ca.evaluate(*repeated, "abc", metric).classes
        expected = [scores[name].ap if name in scores else np.nan for name in "abc"]
        np.testing.assert_allclose(row, expected)
        absent += np.isnan(expected).sum()
    assert absent


def test_with_no_noise_from_images_it_is_students_interval():
    gains = np.array([0.01, 0.03, 0.02])
    found = paired_difference(np.broadcast_to(gains[:, None, None], (3, 50, 2)), 9)
    assert found.interval == pytest.approx(stats.ttest_1samp(gains, 0).confidence_interval())
    assert (found.mean, found.seeds) == (pytest.approx(0.02), 3)


def test_equal_arms_differ_by_nothing_and_one_seed_has_no_interval():
    assert paired_difference(np.zeros((2, 5, 1)), 9).interval == (0, 0)
    assert paired_difference(np.ones((1, 5, 1)), 9).interval is None


@pytest.mark.parametrize("seeds", [2, 3, 5])
@pytest.mark.parametrize(
    ("of_seeds", "of_images", "most"), [(1, 0.001, 0.965), (1, 0.3, 1), (1, 1, 1), (0.01, 1, 0.965)]
)
def test_the_interval_covers_95_percent_whichever_noise_dominates(seeds, of_seeds, of_images, most):
    rng, shares, trials = np.random.default_rng(1), resamples(25) / 25, 4000
    covered = 0
    for _ in range(trials):
        of_each = rng.normal(0, of_seeds, (seeds, 1)) + rng.normal(0, 5 * of_images, (1, 25))
        low, high = paired_difference((of_each @ shares.T)[..., None], 25).interval
        covered += low < 0 < high
    assert 0.95 - 2.5 * np.sqrt(0.95 * 0.05 / trials) < covered / trials <= most
