import numpy as np

from ctxaug_jax.reports.drawing import draw_boxes, heat_map

RED = (255, 0, 0)


def test_a_box_outlines_exactly_its_pixels_on_a_copy():
    image = np.zeros((40, 60, 3), np.uint8)
    drawn = draw_boxes(image, np.array([[10.0, 20, 30, 35]]), [""], [RED])
    expected = np.zeros((40, 60), bool)
    expected[20:35, 10:30] = True
    expected[21:34, 11:29] = False
    np.testing.assert_array_equal(drawn[..., 0] == 255, expected)
    assert not image.any()


def test_captions_in_other_scripts_are_told_apart_and_stay_in_the_image():
    image, box = np.zeros((40, 60, 3), np.uint8), np.array([[58.0, 0, 60, 0]])
    cat, whale = (draw_boxes(image, box, [name], [RED]) for name in ("кот", "кит\n"))
    assert cat[:10, 40:55].any()
    assert (cat != whale).any()


def test_heat_is_brightest_in_the_heaviest_box():
    boxes = np.array([[0.1, 0.6, 0.3, 0.8], [0.7, 0.1, 0.9, 0.3]])
    glow = heat_map(np.zeros((50, 100, 3), np.uint8), boxes, np.array([0.9, 0.3])).sum(2)
    np.testing.assert_allclose(np.unravel_index(glow.argmax(), glow.shape), (35, 20), atol=1)
    assert glow[10, 80] > glow[45, 80]
