import cv2
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ctxaug_jax as ca
from ctxaug_jax.context.crop_training import crop_schedule
from ctxaug_jax.context.crops import cut_context, neighbourhood
from ctxaug_jax.core.boxes import area
from ctxaug_jax.networks.resnet import IMAGENET_MEAN


def test_a_worked_neighbourhood():
    # A 0.2 x 0.5 hole needs 0.3 + 0.1 of the image: at the least width, 0.4, all of its height.
    window = neighbourhood(jnp.array([0.3, 0.1, 0.5, 0.6]), jnp.array([0.0, 0, 1, 0]))
    np.testing.assert_allclose(window, [0.3, 0, 0.7, 1], atol=1e-6)


def test_every_neighbourhood_holds_its_box_and_enough_context():
    rng = np.random.default_rng(0)
    boxes = np.sort(rng.random((2000, 2, 2), np.float32), axis=1).reshape(-1, 4)
    windows = np.array(jax.jit(jax.vmap(neighbourhood))(boxes, rng.random((2000, 4), np.float32)))
    nested = np.stack(
        [0 * boxes[:, :2], windows[:, :2], boxes[:, :2], boxes[:, 2:], windows[:, 2:]]
    )
    assert (np.diff(nested, axis=0, append=1) > -1e-6).all()
    assert (area(windows) > np.minimum(area(boxes) + 0.3, 1) - 1e-5).all()


def test_a_crop_matches_opencv():
    canvas = np.random.default_rng(0).integers(0, 256, (40, 40, 3), np.uint8)
    hole, window = jnp.array([20, 12, 28, 16]) / 40, jnp.array([10, 4, 40, 24]) / 40
    crop = jax.jit(cut_context, static_argnums=3)(canvas, hole, window, 60)
    masked = canvas.astype(np.float32)
    masked[12:16, 20:28] = IMAGENET_MEAN
    expected = cv2.resize(masked[4:24, 10:40], (60, 60))
    np.testing.assert_allclose(crop[2:-2, 2:-2], expected[2:-2, 2:-2], atol=0.01)


@pytest.mark.parametrize(("classes", "drop", "end"), [(20, 4000, 6000), (1, 1500, 2000)])
def test_the_schedules_are_the_papers(classes, drop, end):
    steps, rate = crop_schedule(ca.ContextSettings(model="crop"), classes)
    assert steps == end
    np.testing.assert_allclose([rate(drop - 1), rate(drop)], [1e-4, 1e-5], rtol=1e-5)
