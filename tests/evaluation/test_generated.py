import itertools

import numpy as np
import pytest

from ctxaug_jax.core.sample import Annotation
from ctxaug_jax.evaluation.detections import Detections
from ctxaug_jax.evaluation.generated import confirm
from scripts.analysis.image_metrics import edge_strengths, kernel_distance

A, B, ELSEWHERE = [0, 0, 10, 10], [1, 0, 11, 10], [30, 30, 40, 40]


@pytest.mark.parametrize(
    ("asked", "detections", "found", "extra"),
    [
        ([A], [(A, 0.9, 0)], [True], 0),
        ([A], [], [False], 0),
        ([A], [(A, 0.2, 0)], [False], 0),
        ([A], [(A, 0.9, 1)], [False], 1),
        ([A], [([0, 0, 10, 4], 0.9, 0)], [False], 1),
        ([A], [(A, 0.9, 0), (ELSEWHERE, 0.5, 0)], [True], 1),
        ([A], [(A, 0.9, 0), (B, 0.5, 0)], [True], 0),
        ([A, B], [(B, 0.9, 0)], [False, True], 0),
        ([A, B], [(B, 0.5, 0), (B, 0.9, 0)], [True, True], 0),
        ([], [(A, 0.9, 0)], [], 1),
    ],
)
def test_labels_are_confirmed_one_to_one(asked, detections, found, extra):
    boxes, scores, labels = ([row[n] for row in detections] for n in range(3))
    seen = Detections(np.reshape(boxes, (-1, 4)) * 1.0, np.array(scores), np.array(labels, int))
    labelled = Annotation(id="a", boxes=np.array(asked), labels=np.zeros(len(asked)))
    verdict = confirm(labelled, seen, 0.3)
    assert (verdict.found.tolist(), verdict.extra) == (found, extra)
    assert verdict.confirmed == (all(found) and not extra)


def test_edge_strength_is_the_step_across_the_outline():
    image = np.zeros((10, 10, 3), np.uint8)
    image[2:6, 3:9] = 60
    boxes = np.array([[3, 2, 9, 6], [4, 3, 8, 5], [0, 0, 3, 10], [0, 0, 10, 10]], float)
    assert edge_strengths(image, boxes) == [60, 0, 24]


def test_kid_is_the_unbiased_sum_over_pairs():
    a, b = np.random.default_rng(0).normal(size=(2, 6, 4))
    b = b[:5] + 1

    def mean(pairs):
        return np.mean([(x @ y / 4 + 1) ** 3 for x, y in pairs])

    within = mean(itertools.permutations(a, 2)) + mean(itertools.permutations(b, 2))
    assert kernel_distance(a, b) == pytest.approx(within - 2 * mean(itertools.product(a, b)))
