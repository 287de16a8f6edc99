"""`CopyPaste` called with Albumentations' keywords."""

import numpy as np
import pytest

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.paste.copy_paste import CopyPaste
from tests.paste.builders import dataset_of, disc, rectangle, sample_of

SAMPLE = sample_of(rectangle(10, 20, 30, 60))


@pytest.fixture(scope="module")
def paste():
    return CopyPaste.fit(dataset_of(sample_of(disc(100, 100, 30))))


def test_arrays_give_what_a_sample_gives(paste):
    masks = SAMPLE.mask_array().astype(np.uint8)
    given = {"image": SAMPLE.image, "bboxes": SAMPLE.boxes, "labels": SAMPLE.labels, "masks": masks}
    result, expected = paste(**given, rng=3), paste(SAMPLE, np.random.default_rng(3))
    assert expected.pasted.any()
    wanted = expected.image, expected.boxes, expected.labels, expected.mask_array()
    for key, value in zip(given, wanted, strict=True):
        np.testing.assert_array_equal(result[key], value)
        assert result[key].dtype == given[key].dtype


@pytest.mark.parametrize(
    ("bbox_format", "box"),
    [
        ("pascal_voc", [10, 20, 30, 60]),
        ("coco", [10, 20, 20, 40]),
        ("yolo", [0.1, 0.2, 0.1, 0.2]),
        ("albumentations", [0.05, 0.1, 0.15, 0.3]),
    ],
)
def test_each_format_is_the_same_box_and_comes_back_as_it_came(paste, bbox_format, box):
    result = paste(image=SAMPLE.image, bboxes=[[*box, "thing"]], bbox_format=bbox_format, rng=3)
    assert result["bboxes"][0][:4] == pytest.approx(box)
    assert {row[4] for row in result["bboxes"]} == {"thing"}
    plain = paste(image=SAMPLE.image, bboxes=[[10, 20, 30, 60]], class_labels=["thing"], rng=3)
    np.testing.assert_array_equal(result["image"], plain["image"])
    assert plain["class_labels"] == ["thing"] * len(result["bboxes"])


def test_an_empty_image_gets_other_pastes_each_time(paste):
    results = [paste(image=SAMPLE.image, bboxes=[], labels=[], masks=[]) for _ in range(4)]
    assert all(len(one["bboxes"]) == len(one["masks"]) > 0 for one in results)
    assert len({str(one["bboxes"]) for one in results}) > 1


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        ({"bboxes": [[0.05, 0.1, 0.15, 0.3, 0]]}, "normalised"),
        ({"bboxes": [[10, 20, 30, 60]]}, "with its class"),
        ({"bboxes": [[10, 20, 30, 60]], "labels": ["cat"]}, "'cat' is not among"),
        ({"bboxes": [[10, 20, 30, 60, 0]], "bbox_format": "yolo"}, "fractions"),
        ({"bboxes": [], "mask": np.zeros((200, 200))}, "Can't update 'mask'"),
        ({}, "`bboxes`"),
    ],
)
def test_faults_are_named(paste, targets, message):
    with pytest.raises(CtxaugError, match=message):
        paste(image=SAMPLE.image, **targets)


def test_a_sample_with_normalised_boxes_is_refused(paste):
    with pytest.raises(CtxaugError, match="normalised"):
        paste(
            sample_of(disc(50, 50, 20), boxes=[[0.15, 0.15, 0.35, 0.35]]), np.random.default_rng()
        )
