"""The benchmark's PyTorch detector does the same work as ours, and is an oracle for it."""

import jax
import numpy as np
import pytest

import ctxaug_jax as ca
from ctxaug_jax.networks.resnet import Architecture
from tests.gan.tiny import layout_of
from tests.scripts.bridge import channels_first, share_weights, tensor

baseline = pytest.importorskip("scripts.baselines.fpn_torch")

pytestmark = pytest.mark.usefixtures("quick_compiles")


def test_outputs_and_losses_agree():
    shape = Architecture((1, 2, 1, 1), bottleneck=True, width=4)
    ours = ca.DetectorNetwork(3, shape, ca.NetworkSettings(size=64, width=8))
    theirs = baseline.Detector(3, baseline.ResNet(shape.blocks, shape.width), width=8, size=64)
    images = np.random.default_rng(0).integers(256, size=(3, 64, 64, 3), dtype="uint8")
    layout = layout_of(
        [[0.1, 0.2, 0.63, 0.5, 2], [0.52, 0.41, 0.58, 0.5, 1]], [], [[0, 0, 1, 0.9, 0]]
    )
    ignored = np.zeros_like(layout.valid)
    layout.boxes[1, 0], ignored[1, 0] = [0.1, 0, 1, 0.8], True
    batch = ca.DetectionBatch(images, *layout, ignored)
    variables = share_weights(jax.eval_shape(ours.init, jax.random.key(0), images), theirs, 0.2)
    theirs.backbone.freeze()

    @jax.jit
    def run(variables, batch):
        predictions = ours.apply(variables, batch.images)
        return predictions, ca.detection_loss(predictions, batch)[0]

    (predictions, loss), (offsets, logits) = run(variables, batch), theirs(channels_first(images))
    np.testing.assert_allclose(predictions.offsets, offsets.detach(), atol=1e-3)
    np.testing.assert_allclose(predictions.logits, logits.detach(), atol=1e-3)
    expected = baseline.detection_loss(offsets, logits, theirs.anchors, [*map(tensor, batch[1:])])
    assert float(loss) == pytest.approx(expected.item(), rel=1e-4)
