from dataclasses import replace

import numpy as np
import pytest

from ctxaug_jax.paste.copy_paste import CopyPaste
from ctxaug_jax.paste.plan import Paste, Plan
from tests.paste.builders import dataset_of, disc, rectangle, sample_of


def with_points(sample, *points):
    return replace(sample, keypoints=(np.array(points, float),))


@pytest.fixture(scope="module")
def paste():
    """Its cut-out is the disc in (60, 60, 140, 140)."""
    points = (100, 100, 2), (136, 100, 2), (80, 120, 1), (0, 0, 0), (190, 100, 2)
    return CopyPaste.fit(dataset_of(with_points(sample_of(disc(100, 100, 40), id="d"), *points)))


def test_they_move_and_shrink_with_the_cut_out(paste):
    after = paste.draw(sample_of(), Plan((Paste(0, (150, 10, 190, 50)),)))
    # The last would land at x = 215, outside the image.
    expected = [[170, 30, 2], [188, 30, 2], [160, 40, 1], [0, 0, 0], [0, 0, 0]]
    assert after.keypoints[0].tolist() == expected
    assert after.donors == ("d",)


def test_those_under_a_paste_are_occluded(paste):
    before = with_points(sample_of(rectangle(20, 20, 120, 120)), (115, 115, 2), (30, 30, 2))
    after = paste.draw(before, Plan((Paste(0, (100, 100, 140, 140)),)))
    assert after.keypoints[0].tolist() == [[115, 115, 1], [30, 30, 2]]
    assert before.keypoints[0][0, 2] == 2


def test_a_pastes_own_are_occluded_behind_a_nearer_object(paste):
    after = paste.draw(
        sample_of(rectangle(136, 0, 180, 190)), Plan((Paste(0, (100, 100, 140, 140)),))
    )
    assert after.keypoints[0] is None
    assert after.keypoints[1][:2].tolist() == [[120, 120, 2], [138, 120, 1]]
