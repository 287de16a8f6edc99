from dataclasses import replace

import numpy as np
import pytest

from ctxaug_jax.paste.vetting import Cut, Flaw, vet
from tests.paste.builders import disc, rectangle, sample_of

BALL = disc(100, 100, 30)


def verdict(sample):
    result = vet(sample, [0], np.array([20]))[0]
    return result if isinstance(result, Flaw) else result[1]


@pytest.mark.parametrize(
    ("pixels", "expected"),
    [
        (BALL, Cut.NONE),
        (disc(100, 100, 8), Flaw.SMALL),
        (disc(100, 172, 30), Cut.BOTTOM),
        (disc(100, 170, 30) & rectangle(0, 0, 200, 198), Cut.BOTTOM),  # behind a void rim
        (disc(100, 200, 40), Flaw.SCRAP),  # half of it is missing
        (disc(100, 25, 30), Flaw.SCRAP),  # no top
        (disc(28, 172, 30), Flaw.SCRAP),  # two sides
        (disc(60, 100, 30) | rectangle(0, 94, 60, 106), Cut.LEFT),
        (disc(140, 100, 30) | rectangle(140, 94, 200, 106), Cut.RIGHT),
        (disc(60, 100, 30) | rectangle(0, 99, 60, 101), Cut.NONE),  # a whisker grazes the edge
        (BALL & ~rectangle(90, 0, 105, 200), Flaw.PIECES),
        (BALL & ~rectangle(99, 0, 100, 200), Cut.NONE),
    ],
)
def test_the_shape_of_a_lone_object(pixels, expected):
    assert verdict(sample_of(pixels)) is expected


@pytest.mark.parametrize(
    ("flag", "expected"),
    [
        ("crowd", Flaw.FLAGGED),
        ("difficult", Flaw.FLAGGED),
        ("pasted", Flaw.FLAGGED),
        ("truncated", Flaw.OCCLUDED),
    ],
)
def test_flags(flag, expected):
    assert verdict(sample_of(BALL, **{flag: [True]})) is expected


def test_a_mask_must_exist_and_match_its_box():
    assert verdict(sample_of(BALL, masks=[None])) is Flaw.NO_MASK
    assert verdict(sample_of(BALL, boxes=np.array([[70, 70, 130, 190]]))) is Flaw.PIECES


def test_a_bite_is_found_whether_the_biter_has_a_mask_or_only_a_box():
    biter = rectangle(105, 90, 160, 150)
    bitten = sample_of(BALL & ~biter, biter)
    assert verdict(bitten) is Flaw.OCCLUDED
    assert verdict(replace(bitten, masks=(bitten.masks[0], None))) is Flaw.OCCLUDED
    assert verdict(sample_of(BALL, rectangle(140, 90, 190, 150))) is Cut.NONE


def test_an_object_inside_the_mask_would_be_pasted_without_its_label():
    assert verdict(sample_of(BALL, disc(100, 100, 6))) is Flaw.OCCLUDED


def test_what_surrounds_an_object_does_not_hide_it():
    sofa = rectangle(20, 40, 180, 170) & ~BALL
    assert verdict(sample_of(BALL, sofa)) is Cut.NONE
    assert verdict(sample_of(sofa, BALL)) is Flaw.OCCLUDED
