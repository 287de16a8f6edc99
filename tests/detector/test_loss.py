import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxaug_jax.detector.loss import detection_loss, mine_hard_negatives
from ctxaug_jax.detector.network import Predictions
from ctxaug_jax.detector.settings import LossSettings
from ctxaug_jax.loaders.detection import DetectionBatch
from tests.detector import oracles

loss_and_gradient = jax.jit(jax.value_and_grad(detection_loss, has_aux=True), static_argnums=2)
SSD = LossSettings(match_iou=0.5, soft_targets=False)
pick = jax.jit(mine_hard_negatives)


def random_case(seed):
    """Three images: one with objects, one with a crowd beside an object, one with nothing."""
    rng = np.random.default_rng(seed)
    logits, offsets = rng.standard_normal((2, 3, 40, 4), np.float32)
    valid = np.array([[1, 1], [1, 0], [0, 0]], bool)
    ignored = np.array([[0, 0], [0, 1], [0, 0]], bool)
    boxes = oracles.random_boxes(rng, 6).reshape(3, 2, 4) * (valid | ignored)[..., None]
    labels = rng.integers(0, 3, (3, 2), np.int32)
    batch = DetectionBatch(np.zeros((3, 1, 1, 3), np.uint8), boxes, labels, valid, ignored)
    return Predictions(logits, offsets, oracles.random_boxes(rng, 40)), batch


def plain_loss(predictions, batch, options):
    logits, offsets, anchors = predictions
    surprise = np.log(np.exp(logits).sum(-1, keepdims=True)) - logits
    positives, negatives = [], []
    for n, (_, boxes, labels, valid, ignored) in enumerate(zip(*batch, strict=True)):
        for a, part in enumerate(oracles.match(anchors, boxes, valid, ignored, options.match_iou)):
            if part == "background":
                negatives.append(surprise[n, a, -1])
            elif part != "ignored":
                (low, high), (start, end) = boxes[part].reshape(2, 2), anchors[a].reshape(2, 2)
                shift = 10 * (low + high - start - end) / 2 / (end - start)
                growth = 5 * np.log((high - low) / (end - start))
                error = np.abs(offsets[n, a] - [*shift, *growth])
                smooth = np.where(error < 1, error**2 / 2, error - 0.5).sum()
                middle = (start + end) / 2 + offsets[n, a, :2] / 10 * (end - start)
                half = (end - start) * np.exp(offsets[n, a, 2:] / 5) / 2
                fit = oracles.iou([*middle - half, *middle + half], boxes[part])
                score = np.clip(fit / 0.8, 0.2, 1) if options.soft_targets else 1
                entropy = score * surprise[n, a, labels[part]] + (1 - score) * surprise[n, a, -1]
                positives.append(entropy + smooth)
    mined = sorted(negatives, reverse=True)[: 3 * len(positives)]
    return (sum(positives) + sum(mined)) / len(positives)


@pytest.mark.device
@pytest.mark.parametrize("options", [SSD, LossSettings()], ids=["ssd", "soft"])
@settings(max_examples=20)
@given(seed=st.integers(0, 2**32))
def test_the_loss_agrees_with_a_plain_loop(seed, options):
    case = *random_case(seed), options
    (value, parts), gradient = loss_and_gradient(*case)
    assert float(value) == pytest.approx(plain_loss(*case), rel=1e-4)
    assert float(value) == pytest.approx(sum(map(float, parts.values())))
    assert np.isfinite(gradient.offsets).all()


def test_an_image_with_no_objects_teaches_unless_it_is_a_crowd():
    predictions, batch = random_case(0)
    predictions.logits[2, 7, 0] = 9  # a confident false alarm
    assert np.asarray(loss_and_gradient(predictions, batch, SSD)[1].logits)[2, 7, 0] > 0
    batch.boxes[2, 0], batch.ignored[2, 0] = (0, 0, 1, 1), True
    assert not np.asarray(loss_and_gradient(predictions, batch, SSD)[1].logits)[2].any()


def test_a_batch_with_no_objects_has_a_finite_loss_that_teaches_background():
    predictions, batch = random_case(0)
    batch.valid[:] = False
    (value, _), gradient = jax.device_get(loss_and_gradient(predictions, batch, SSD))
    assert 0 < value < np.inf
    assert (gradient.logits[..., -1] < 0).sum() == 3
    assert not gradient.offsets.any()


@pytest.mark.parametrize(
    ("count", "weights"),
    [(1, [0, 1, 0, 0, 0]), (2, [0, 1, 0.5, 0.5, 0]), (3, [0, 1, 1, 1, 0]), (9, [0, 1, 1, 1, 1])],
)
def test_mining_takes_the_hardest_and_shares_ties(count, weights):
    losses = np.array([9, 5, 2, 2, 0], np.float32)
    assert pick(losses, losses < 9, np.int32(count)).tolist() == weights
