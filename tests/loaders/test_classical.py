import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxaug_jax.core import boxes as geometry
from ctxaug_jax.core.bitmaps import Bitmap
from ctxaug_jax.loaders.classical import ClassicalSettings, View, choose_view, render_view, resize

NO_COLOUR = np.eye(3, 4)


def test_a_view_worked_out_on_paper():
    image = np.zeros((40, 80, 3), np.uint8)
    image[10:20, 0:20] = 255
    view = View(np.array([-1.0, 0, 1, 2]), flip=True, colour=NO_COLOUR)
    canvas, boxes = render_view(image, np.array([[0.0, 10, 20, 20]]), view, 80)
    np.testing.assert_allclose(boxes * 80, [[30, 10, 40, 20]])
    assert (canvas[10:20, 30:40] == 255).all()
    assert canvas[:40, :40].sum() == 255 * 300
    assert (canvas[40:] == (124, 116, 104)).all()


@given(st.integers(0, 2**32))
def test_boxes_stay_on_their_pixels_and_an_object_stays_in_view(seed):
    rng = np.random.default_rng(seed)
    height, width = rng.integers(100, 400, 2).tolist()
    left, top = rng.integers(0, 50, 2)
    box = np.array([[left, top, *rng.integers(90, (width, height))]], float)
    image = np.zeros((height, width, 3), np.uint8)
    image[top : int(box[0, 3]), left : int(box[0, 2]), 0] = 255

    view = choose_view(box / geometry.extent((height, width)), ClassicalSettings(colour=0), rng)
    canvas, moved = render_view(image, box, view, 128)
    painted = Bitmap.from_array(canvas[..., 0] > 127).box
    np.testing.assert_allclose(painted, moved[0].clip(0, 1) * 128, atol=1.01)
    assert geometry.area(moved.clip(0, 1)) > 0.47 * geometry.area(moved)


@given(st.integers(0, 2**32), st.sampled_from([(1, 1), (2, 900), (50, 50)]))
def test_any_image_without_objects_has_a_view(seed, size):
    view = choose_view(np.zeros((0, 4)), ClassicalSettings(colour=0), np.random.default_rng(seed))
    canvas, _ = render_view(np.full((*size, 3), 255, np.uint8), np.zeros((0, 4)), view, 32)
    assert canvas.shape == (32, 32, 3)
    assert (canvas == 255).any()


def test_every_augmentation_can_be_turned_off():
    off = ClassicalSettings(colour=0, zoom_out=1, min_crop=1, flip=False)
    rng = np.random.default_rng(0)
    image, boxes = rng.integers(0, 256, (32, 32, 3), np.uint8), np.array([[1.0, 2, 9, 7]])
    for _ in range(10):
        canvas, _ = render_view(image, boxes, choose_view(boxes / 32, off, rng), 32)
        np.testing.assert_array_equal(canvas, image)


def test_colours_vary_and_grey_stays_grey():
    rng = np.random.default_rng(0)
    views = [choose_view(np.zeros((0, 4)), ClassicalSettings(), rng) for _ in range(200)]
    greys = np.array([view.colour @ [128, 128, 128, 1] for view in views])
    reds = np.array([view.colour @ [200, 50, 50, 1] for view in views])
    assert np.ptp(greys, axis=1).max() < 1e-6
    assert 50 < np.ptp(greys) <= 64
    assert (reds.argmax(axis=1) == 0).all()
    assert np.ptp(reds[:, 1] - reds[:, 2]) > 50
    assert np.mean([view.flip for view in views]) == pytest.approx(0.5, abs=0.1)


def test_shrinking_does_not_alias():
    stripes = np.zeros((600, 600, 3), np.uint8)
    stripes[:, ::3] = 255
    assert np.abs(resize(stripes, (50, 47)).astype(int) - 85).max() < 25
