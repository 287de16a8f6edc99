import numpy as np
import pytest

from ctxaug_jax.masks.crops import Crop, coverage, squared_radius
from ctxaug_jax.masks.gate import accept, stability

# The box is 50 x 50, so its crop is 70 x 70 and holds it at 10:60.
CROP = Crop.around(np.zeros((100, 120, 3), np.uint8), np.float32([30, 20, 80, 70]))


def scores(*on, off=()):
    result = np.full((70, 70), -1, np.float32)
    for value, windows in [(1, on), (-1, off)]:
        for window in windows:
            result[window] = value
    return result


def test_a_crop_has_a_margin_and_stays_in_its_image():
    assert CROP.window.tolist() == [20, 10, 90, 80]
    assert Crop.around(CROP.image, np.float32([0, 50, 50, 100])).window.tolist() == [0, 40, 60, 100]


def test_boxes_on_a_grid():
    box = np.float32([0.25, 0, 1, 0.5])
    assert coverage(box, 2).tolist() == [[0.5, 1], [0, 0]]
    np.testing.assert_allclose(squared_radius(box, 2), [[1, 1 / 9], [5, 4 + 1 / 9]], rtol=1e-6)


def test_stability_is_the_share_of_possible_pixels_that_are_sure():
    assert stability(np.array([2, 2, 2, 0.5, -2]), margin=1.0) == 0.75
    assert stability(np.array([-2.0]), margin=1.0) == 0


def test_a_mask_is_cut_to_its_box():
    mask = accept(CROP, scores(np.s_[:, :]))
    assert mask.box.tolist() == [30, 20, 80, 70]
    assert mask.area == 2500


def test_specks_and_pinholes_go_and_a_real_hole_stays():
    holes = [np.s_[12:14, 12:14], np.s_[25:45, 25:45]]
    mask = accept(CROP, scores(np.s_[10:60, 10:52], np.s_[12:15, 56:59], off=holes))
    assert mask.box.tolist() == [30, 20, 72, 70]
    assert mask.area == 50 * 42 - 20 * 20


@pytest.mark.parametrize(
    "windows",
    [[], [np.s_[10:60, 10:40]], [np.s_[10:60, 10:30], np.s_[10:60, 40:60]]],
    ids=["empty", "short of its box", "in two"],
)
def test_poor_masks_are_refused(windows):
    assert accept(CROP, scores(*windows)) is None
