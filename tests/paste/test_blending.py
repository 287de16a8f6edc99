import numpy as np
import pytest

from ctxaug_jax.paste.blending import blend_into, make_layer, motion_blur
from tests.paste.builders import FRAME, disc, rectangle


def white_on_black(shape, box, blend):
    cutout = np.dstack([np.full((*shape.shape, 3), 255, np.uint8), shape * np.uint8(255)])
    image = np.zeros((*FRAME, 3), np.uint8)
    blend_into(image, make_layer(cutout, box, FRAME), blend)
    return image[..., 0]


@pytest.mark.parametrize("blend", ["none", "gaussian", "linear"])
def test_the_object_dominates_exactly_its_mask_even_where_it_is_one_pixel_thin(blend):
    shape = (disc(60, 100, 40) & ~rectangle(60, 0, 61, 200)) | rectangle(90, 100, 190, 101)
    drawn = white_on_black(shape, (0, 0, 200, 200), blend)
    np.testing.assert_array_equal(drawn >= 128, shape)
    assert ((drawn > 0) & (drawn < 255)).any() == (blend != "none")


def test_a_linear_edge_is_a_three_pixel_mean_except_at_the_edge_of_the_image():
    drawn = white_on_black(np.ones((4, 4), bool), (0, 50, 20, 90), "linear")
    assert drawn[70, [0, 18, 19, 20, 21]].tolist() == [255, 255, 170, 85, 0]


@pytest.mark.parametrize("box", [(0, 0, 60, 60), (71, 70, 130, 130), (140, 140, 200, 200)])
def test_poisson_keeps_detail_in_place_and_takes_the_brightness_of_the_scene(box):
    width = box[2] - box[0]
    cutout = np.full((60, width, 4), 200, np.uint8)
    cutout[20:30, 20:30, :3] = 250
    cutout[..., 3] = 255
    image = np.full((*FRAME, 3), 50, np.uint8)
    blend_into(image, make_layer(cutout, box, FRAME), "poisson")
    spot = rectangle(box[0] + 20, box[1] + 20, box[0] + 30, box[1] + 30)
    np.testing.assert_allclose(image[..., 0], 50 + 50 * spot, atol=3)


@pytest.mark.parametrize("reach", [(3, 0), (0, 1), (1, -1), (2, 1)])
def test_motion_blur_spreads_a_point_along_a_centred_line(reach):
    image = np.zeros((21, 21, 3), np.uint8)
    image[10, 10] = 255
    blurred = motion_blur(image, reach)[..., 0].astype(int)
    assert blurred[10 + reach[1], 10 + reach[0]] > 0
    np.testing.assert_array_equal(blurred, blurred[::-1, ::-1])
    assert blurred.sum() == pytest.approx(255, abs=4)
