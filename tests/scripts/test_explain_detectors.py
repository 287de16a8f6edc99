import numpy as np
import pytest

import ctxaug_jax as ca
from ctxaug_jax.datasets.images.files import encode
from scripts.analysis.explain_detectors import errors


def test_errors_are_sorted_into_their_kinds():
    small, medium, large = [0, 0, 10, 10], [20, 0, 50, 30], [0, 50, 50, 100]
    other, nothing = [60, 0, 90, 30], [80, 80, 100, 100]
    boxes, labels = np.array([small, medium, large, [60, 40, 70, 50], other]), np.arange(5) // 4
    sample = ca.Sample(id="a", image=np.zeros((100, 100, 3), np.uint8), boxes=boxes, labels=labels)
    # Class 0 has one of each kind; its fifth, which would find `small`, is one too many.
    found = ca.Detections(
        np.array([large, [20, 0, 30, 30], other, nothing, small, other], float),
        np.array([0.9, 0.8, 0.7, 0.6, 0.5, 0.1]),
        np.array([0, 0, 0, 0, 0, 1]),
    )
    assert errors([encode(sample, "a.png")], [found]) == pytest.approx(
        {
            "true": (1 / 4 + 1) / 2,
            "badly placed or repeated": 1 / 8,
            "another class": 1 / 8,
            "background": 1 / 8,
            "found, small": 0,
            "found, medium": 1 / 2,
            "found, large": 1,
        }
    )
