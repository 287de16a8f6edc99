from dataclasses import replace

import numpy as np
import pytest

from ctxaug_jax.paste.blending import make_layer
from ctxaug_jax.paste.compositor import Compositor
from ctxaug_jax.paste.plan import PasteFailure
from tests.paste.builders import FRAME, rectangle, sample_of

SQUARE = rectangle(50, 50, 150, 150)


def paste_blocks(sample, *boxes):
    """What became of each solid block, and the sample afterwards."""
    compositor = Compositor(sample, 0.2)
    block = np.full((8, 8, 4), 255, np.uint8)
    refusals = [compositor.add(make_layer(block, box, FRAME), 0, False, False) for box in boxes]
    return refusals, compositor.label(sample, image=sample.image)


def test_a_nearer_paste_covers_and_only_the_hidden_side_of_a_loose_box_moves():
    sample = sample_of(SQUARE, boxes=np.array([[47, 47, 153, 153]]))
    refusals, after = paste_blocks(sample, (135, 40, 190, 170))
    assert refusals == [None]
    assert after.boxes.tolist() == [[47, 47, 135, 153], [135, 40, 190, 170]]
    np.testing.assert_array_equal(after.masks[0].to_array(), rectangle(50, 50, 135, 150))
    assert after.truncated.tolist() == [True, False]
    assert after.pasted.tolist() == [False, True]


def test_a_farther_paste_goes_behind():
    sample = sample_of(SQUARE)
    refusals, after = paste_blocks(sample, (145, 60, 195, 100))
    assert refusals == [None]
    assert after.boxes.tolist() == [[50, 50, 150, 150], [150, 60, 195, 100]]
    assert after.masks[0] is sample.masks[0]


@pytest.mark.parametrize(
    ("box", "with_mask", "box_only"),
    [
        ((141, 40, 190, 170), None, None),  # hides 9%
        ((130, 40, 190, 170), None, PasteFailure.OCCLUDES),  # 20%
        ((129, 40, 190, 170), PasteFailure.OCCLUDES, PasteFailure.OCCLUDES),  # 21%
        ((140, 60, 190, 100), None, PasteFailure.OCCLUDED),  # 20% of it is hidden
        ((139, 60, 189, 100), PasteFailure.OCCLUDED, PasteFailure.OCCLUDED),  # 22%
    ],
)
def test_limits_on_hiding(box, with_mask, box_only):
    sample = sample_of(SQUARE)
    guessed = replace(sample, masks=(replace(sample.masks[0], estimated=True),))
    assert paste_blocks(sample, box)[0] == [with_mask]
    assert paste_blocks(replace(sample, masks=()), box)[0] == [box_only]
    assert paste_blocks(guessed, box)[0] == [box_only]
    assert Compositor(sample, 0.2).has_room(np.array([box], float)).tolist() == [with_mask is None]


def test_the_limit_holds_over_all_pastes_and_a_refusal_changes_nothing():
    refusals, after = paste_blocks(sample_of(SQUARE), (135, 40, 190, 170), (10, 40, 60, 170))
    assert refusals == [None, PasteFailure.OCCLUDES]
    assert after.boxes.tolist() == [[50, 50, 135, 150], [135, 40, 190, 170]]


def test_the_second_paste_refits_the_first():
    refusals, after = paste_blocks(sample_of(), (20, 20, 70, 70), (65, 10, 120, 90))
    assert refusals == [None, None]
    assert after.boxes.tolist() == [[20, 20, 65, 70], [65, 10, 120, 90]]


def test_a_covered_crowd_stays_a_crowd_and_an_estimate_an_estimate():
    sample = sample_of(SQUARE, crowd=[True])
    sample = replace(sample, masks=(replace(sample.masks[0], estimated=True),))
    _, after = paste_blocks(sample, (130, 130, 190, 190))
    assert after.crowd.tolist() == [True, False]
    assert (after.masks[0].estimated, after.masks[0].area) == (True, 9600)
    assert after.boxes[0].tolist() == [50, 50, 150, 150]


def test_masks_far_from_the_paste_are_not_decoded():
    class Unreadable(type(sample_of(SQUARE).masks[0])):
        def decode(self):
            raise AssertionError

    sample = sample_of(SQUARE, masks=[Unreadable(SQUARE, 0, 0, FRAME)])
    assert paste_blocks(sample, (0, 0, 40, 40))[0] == [None]
