import jax
import jax.numpy as jnp
import numpy as np
import pytest

from ctxaug_jax.detector.anchors import encode_boxes
from ctxaug_jax.detector.network import Predictions
from ctxaug_jax.gan.position import augment_for_detector, ciou_loss, position_loss
from ctxaug_jax.gan.settings import PositionSettings
from tests.gan.tiny import layout_of

FOUND = [[0, 0, 2, 2], [0, 0, 1, 1], [1, 1, 5, 3], [0.1, 0.2, 0.4, 0.9], [3, 1, 4, 8]]
ASKED = [[0, 0, 2, 2], [2, 2, 3, 3], [2, 0, 4, 6], [0.15, 0.3, 0.7, 0.6], [0, 0, 9, 9]]


def test_ciou_has_the_values_worked_on_paper():
    # Apart: no overlap, and centres 8 ** 0.5 apart in a hull whose diagonal is 18 ** 0.5.
    got = ciou_loss(jnp.array(FOUND[:2], float), jnp.array(ASKED[:2], float))
    np.testing.assert_allclose(got, [0, 1 + 8 / 18], atol=1e-6)


def test_ciou_and_its_gradient_are_those_of_torchvision():
    # From `complete_box_iou_loss` of torchvision 0.29.1, on the last three pairs.
    values = [0.831731, 0.832657, 0.945798]
    gradients = [
        [-0.044207, 0.10635, 0.044207, -0.144812],
        [-0.595495, -0.107739, -0.998795, 0.343033],
        [0.09158, 0.010727, -0.103925, -0.010727],
    ]
    found, asked = jnp.array(FOUND[2:], float), jnp.array(ASKED[2:], float)
    np.testing.assert_allclose(ciou_loss(found, asked), values, atol=1e-5)
    got = jax.grad(lambda boxes: ciou_loss(boxes, asked).sum())(found)
    np.testing.assert_allclose(got, gradients, atol=1e-5)


def predictions(probabilities, first_box=(0, 0, 0.5, 0.5)):
    """Two anchors, in opposite corners, with probabilities of two classes and of background."""
    anchors = jnp.array([[0, 0, 0.5, 0.5], [0.5, 0.5, 1, 1]])
    offsets = encode_boxes(anchors.at[0].set(jnp.array(first_box)), anchors)
    return Predictions(jnp.log(jnp.array([probabilities])), offsets[None], anchors)


def test_the_papers_losses_have_the_values_worked_on_paper():
    settings = PositionSettings(
        error="squared", box_weight=1, confidence_weight=2, class_weight=3, no_object_weight=0.5
    )
    seen = predictions([[0.2, 0.6, 0.2], [0.3, 0.1, 0.6]], first_box=(0, 0, 0.25, 0.25))
    total, parts = position_loss(seen, layout_of([[0, 0, 0.5, 0.5, 1]]), settings)
    box, confidence, named = 0.75 + 1 / 16, 0.2**2 + 0.5 * 0.4**2, 2 * 0.25**2
    expected = {"box_loss": box, "confidence_loss": confidence, "class_loss": named}
    assert {name: float(part) for name, part in parts.items()} == pytest.approx(expected, abs=1e-5)
    assert total == pytest.approx(box + 2 * confidence + 3 * named, abs=1e-5)


def test_only_the_log_error_pulls_where_the_detector_is_sure_of_nothing():
    seen, layout = predictions([[1e-6, 1e-6, 1]] * 2), layout_of([[0, 0, 0.5, 0.5, 1]])

    def pull(error):
        def loss(logits):
            parts = position_loss(
                seen._replace(logits=logits), layout, PositionSettings(error=error)
            )
            return parts[1]["confidence_loss"]

        return jax.grad(loss)(seen.logits)[0, 0, -1]

    assert pull("log") == pytest.approx(1, abs=1e-3)
    assert abs(pull("squared")) < 1e-4


def test_an_anchor_that_the_detector_learned_to_fire_on_is_no_false_positive():
    anchors = jnp.array([[0, 0, 0.5, 0.5], [0, 0, 0.5, 0.225]])  # at IoUs of 1 and 0.45
    sure = Predictions(jnp.log(jnp.array([[[0.99, 0.01]] * 2])), jnp.zeros((1, 2, 4)), anchors)
    layout = layout_of([[0, 0, 0.5, 0.5, 0]])
    assert position_loss(sure, layout, match_iou=0.4)[1]["confidence_loss"] < 0.02
    assert position_loss(sure, layout, match_iou=0.5)[1]["confidence_loss"] > 2


def test_an_empty_layout_asks_only_for_no_objects():
    seen = predictions([[0.2, 0.6, 0.2], [0.3, 0.1, 0.6]])
    _, parts = position_loss(seen, layout_of([]))
    assert parts["box_loss"] == parts["class_loss"] == 0 < parts["confidence_loss"]
    grads = jax.grad(lambda one: position_loss(one, layout_of([]))[0])(seen)
    assert np.isfinite(grads.logits).all()
    assert np.isfinite(grads.offsets).all()


def test_boxes_follow_the_disturbed_image():
    pixels = jnp.zeros((32, 32, 3)).at[4:12, 2:18].set(255)
    box = jnp.array([[2, 4, 18, 12]]) / 32
    keys = jax.random.split(jax.random.key(0), 12)
    images, boxes = jax.vmap(lambda key: augment_for_detector(key, pixels, box, 96))(keys)
    for image, [moved] in zip(np.asarray(images), np.asarray(boxes), strict=True):
        rows, columns = np.nonzero(image.mean(axis=-1) > 150)
        bright = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
        np.testing.assert_allclose(bright, 96 * moved, atol=1.2)
    assert set((boxes[:, 0, 0] > 0.3).tolist()) == {True, False}  # some are mirrored
    _, boxes = jax.vmap(lambda key: augment_for_detector(key, pixels, box, 96, may_flip=False))(
        keys
    )
    assert boxes[:, 0, 0].max() < 0.3
