from threading import Lock

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.core.sample import Sample
from ctxaug_jax.masks.crops import Crop
from ctxaug_jax.masks.sam import SamSegmenter, plan_views, resample


def test_a_small_image_is_seen_once():
    boxes = np.float32([[0, 0, 10, 10], [100, 50, 640, 480]])
    ((window, members),) = plan_views(boxes, (480, 640), 1024)
    assert window.tolist() == [0, 0, 640, 480]
    assert members == [0, 1]


@settings(max_examples=25)
@given(st.integers(0, 2**32 - 1))
def test_each_box_of_a_photo_is_seen_once_whole_and_large_enough(seed):
    rng = np.random.default_rng(seed)
    sizes = np.exp(rng.uniform(np.log(8), np.log(3000), (40, 1))) * rng.uniform(0.5, 1, (40, 2))
    corners = rng.uniform(0, (6000, 4000) - sizes)
    boxes = np.hstack([corners, corners + sizes]).astype(np.float32)
    views = list(plan_views(boxes, (4000, 6000), 1024))
    assert sorted(member for _, members in views for member in members) == list(range(40))
    for window, members in views:
        assert (window >= 0).all()
        assert (window[2:] <= (6000, 4000)).all()
        assert (boxes[members, :2] >= window[:2]).all()
        assert (boxes[members, 2:] <= window[2:]).all()
        side = (window[2:] - window[:2]).max()
        assert side <= max(1024, 32.01 * sizes[members].max(1).min())


def test_a_map_of_a_view_lands_on_the_same_pixels_of_the_image():
    image, window = np.zeros((300, 400, 3), np.uint8), np.float32([100, 50, 356, 178])
    scores = np.full((64, 64), -1, np.float32)
    scores[10:40, 20:30] = 1
    crop = Crop.around(image, np.float32([170, 60, 230, 140]))
    mask = crop.bitmap(resample(scores, Crop(image, window, window), crop))
    assert mask.box.tolist() == [180, 70, 220, 130]


class SeesRed(SamSegmenter):
    """In place of the network: red is object, and it is unsure of a box that isn't red inside."""

    def __init__(self):
        self._side, self._turn = 1024, Lock()

    def _predict(self, pixels, fractions):
        logits = cv2.resize(pixels[..., 0], (256, 256), interpolation=cv2.INTER_AREA) - 127.5
        for x, y in ((fractions[:, :2] + fractions[:, 2:]) * 512).astype(int):
            yield logits.astype(np.float32), float(pixels[y, x, 0] / 255)


def test_small_and_large_objects_of_a_photo_come_back_in_order():
    image = np.zeros((3000, 4000, 3), np.uint8)
    discs = [(3800, 200, 30), (500, 500, 100), (2000, 1800, 700), (3000, 500, 200)]
    for x, y, radius in discs:
        cv2.circle(image, (x, y), radius, (255, 0, 0), -1)
    image[480:520, 480:520] = 0
    boxes = np.array([[x - r, y - r, x + r + 1, y + r + 1] for x, y, r in discs])
    sample = Sample(id="a", image=image, boxes=boxes, labels=np.zeros(4, int))
    small, unsure, large = SeesRed()(sample, [0, 1, 2])
    assert unsure is None
    for mask, box, radius in [(small, boxes[0], 30), (large, boxes[2], 700)]:
        np.testing.assert_allclose(mask.box, box, atol=3)
        assert mask.area == pytest.approx(np.pi * radius**2, rel=0.03)


def test_a_folder_without_a_model_is_named(tmp_path):
    pytest.importorskip("transformers")
    with pytest.raises(CtxaugError, match="Can't load the SAM 2 model"):
        SamSegmenter(str(tmp_path))
