from functools import partial

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxaug_jax.detector.nms import non_maximum_suppression
from tests.detector import oracles

jitted = jax.jit(jax.vmap(partial(non_maximum_suppression, min_score=0.2, max_detections=20)))


def plain(boxes, scores):
    kept = []
    for label, column in enumerate(scores.T):
        chosen = []
        for i in np.argsort(-column):
            if column[i] > 0.2 and all(oracles.iou(boxes[i], boxes[j]) <= 0.45 for j in chosen):
                chosen.append(i)
        kept += [(column[i], label, boxes[i].tolist()) for i in chosen]
    return sorted(kept, reverse=True)[:20]


def test_preselecting_anchors_changes_nothing():
    rng = np.random.default_rng(0)
    boxes, scores = oracles.random_boxes(rng, 500), rng.random((500, 3), np.float32)
    kept = jax.device_get(jitted(boxes[None], scores[None]))
    rows = zip(kept.scores[0], kept.labels[0], kept.boxes[0].tolist(), strict=True)
    assert list(rows) == plain(boxes, scores)


@pytest.mark.device
@settings(max_examples=40)
@given(st.integers(0, 2**32))
def test_suppression_agrees_with_a_plain_loop(seed):
    rng = np.random.default_rng(seed)
    boxes = np.stack([oracles.random_boxes(rng, 40) for _ in range(3)])
    # More detections than slots, fewer, and none.
    scores = (rng.random((3, 40, 3)) * [[[1]], [[0.23]], [[0.1]]]).astype(np.float32)
    kept = jax.device_get(jitted(boxes, scores))
    for n in range(3):
        rows = zip(kept.scores[n], kept.labels[n], kept.boxes[n].tolist(), strict=True)
        assert [row for row in rows if row[0] > 0] == plain(boxes[n], scores[n])
