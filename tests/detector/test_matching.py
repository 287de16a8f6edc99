from functools import partial

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxaug_jax.detector.matching import match_anchors
from tests.detector import oracles

jitted = jax.jit(partial(match_anchors, min_iou=0.5))


@pytest.mark.device
@given(st.integers(0, 2**32))
def test_matching_agrees_with_a_plain_loop(seed):
    rng = np.random.default_rng(seed)
    anchors, boxes = oracles.random_boxes(rng, 30), oracles.random_boxes(rng, 6)
    kinds = rng.integers(0, 3, 6)
    arguments = anchors, boxes, kinds == 0, kinds == 1
    parts = [
        index if positive else "background" if negative else "ignored"
        for index, positive, negative in zip(*jax.device_get(jitted(*arguments)), strict=True)
    ]
    assert parts == oracles.match(*arguments)
