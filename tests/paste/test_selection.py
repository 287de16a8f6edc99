from dataclasses import replace

import numpy as np
import pytest

from ctxaug_jax.paste.selection import RejectReason, Truncation, select_objects
from tests.paste.builders import disc, rectangle, sample_of

BALL = disc(100, 100, 30)


def result(sample):
    result = select_objects(sample, [0], np.array([20]))[0]
    return result if isinstance(result, RejectReason) else result[1]


@pytest.mark.parametrize(
    ("pixels", "expected"),
    [
        (BALL, Truncation.NONE),
        (disc(100, 100, 8), RejectReason.SMALL),
        (disc(100, 172, 30), Truncation.BOTTOM),
        (disc(100, 170, 30) & rectangle(0, 0, 200, 198), Truncation.BOTTOM),  # behind a void rim
        (disc(100, 200, 40), RejectReason.TRUNCATED),  # half of it is missing
        (disc(100, 25, 30), RejectReason.TRUNCATED),  # no top
        (disc(28, 172, 30), RejectReason.TRUNCATED),  # two sides
        (disc(60, 100, 30) | rectangle(0, 94, 60, 106), Truncation.LEFT),
        (disc(140, 100, 30) | rectangle(140, 94, 200, 106), Truncation.RIGHT),
        (
            disc(60, 100, 30) | rectangle(0, 99, 60, 101),
            Truncation.NONE,
        ),  # a whisker grazes the edge
        (BALL & ~rectangle(90, 0, 105, 200), RejectReason.FRAGMENTED),
        (BALL & ~rectangle(99, 0, 100, 200), Truncation.NONE),
    ],
)
def test_the_shape_of_a_lone_object(pixels, expected):
    assert result(sample_of(pixels)) is expected


@pytest.mark.parametrize(
    ("flag", "expected"),
    [
        ("crowd", RejectReason.FLAGGED),
        ("difficult", RejectReason.FLAGGED),
        ("pasted", RejectReason.FLAGGED),
        ("truncated", RejectReason.OCCLUDED),
    ],
)
def test_flags(flag, expected):
    assert result(sample_of(BALL, **{flag: [True]})) is expected


def test_a_mask_must_exist_and_match_its_box():
    assert result(sample_of(BALL, masks=[None])) is RejectReason.NO_MASK
    assert result(sample_of(BALL, boxes=np.array([[70, 70, 130, 190]]))) is RejectReason.FRAGMENTED


def test_a_bite_is_found_whether_the_biter_has_a_mask_or_only_a_box():
    biter = rectangle(105, 90, 160, 150)
    bitten = sample_of(BALL & ~biter, biter)
    assert result(bitten) is RejectReason.OCCLUDED
    assert result(replace(bitten, masks=(bitten.masks[0], None))) is RejectReason.OCCLUDED
    assert result(sample_of(BALL, rectangle(140, 90, 190, 150))) is Truncation.NONE


def test_an_object_inside_the_mask_would_be_pasted_without_its_label():
    assert result(sample_of(BALL, disc(100, 100, 6))) is RejectReason.OCCLUDED


def test_what_surrounds_an_object_does_not_hide_it():
    sofa = rectangle(20, 40, 180, 170) & ~BALL
    assert result(sample_of(BALL, sofa)) is Truncation.NONE
    assert result(sample_of(sofa, BALL)) is RejectReason.OCCLUDED
