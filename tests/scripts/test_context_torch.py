"""The benchmark's PyTorch context model does the same work as ours, and is an oracle for it."""

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

from ctxaug_jax.context.crops import CropNetwork
from ctxaug_jax.context.loss import cross_entropy
from ctxaug_jax.networks.resnet import Architecture
from tests.scripts.bridge import channels_first, share_weights, tensor, tools, torch

baseline = pytest.importorskip("scripts.baselines.context_torch")

pytestmark = pytest.mark.usefixtures("quick_compiles")


def test_outputs_losses_and_running_means_agree_in_training():
    shape = Architecture((1, 1, 1, 1), bottleneck=True, width=4)
    ours = CropNetwork(3, shape, frozen_stages=0)
    theirs = baseline.CropNetwork(3, baseline.ResNet(shape.blocks, shape.width))
    crops, labels = 255 * np.random.default_rng(0).random((4, 50, 50, 3), "f"), np.arange(4)
    variables = share_weights(jax.eval_shape(ours.init, jax.random.key(0), crops), theirs, 0.2)

    run = jax.jit(lambda *given: ours.apply(*given, True, mutable="batch_stats"))
    (logits, updates), expected = run(variables, crops), theirs(channels_first(crops)).detach()
    np.testing.assert_allclose(logits, expected, atol=1e-3)
    loss = torch.nn.functional.cross_entropy(expected, tensor(labels))
    assert float(cross_entropy(logits, jax.device_put(labels))) == pytest.approx(
        loss.item(), rel=1e-4
    )
    moved = tools.as_flax(theirs, flatten_dict(variables, sep="/"))
    means = {k: v for k, v in flatten_dict(updates, sep="/").items() if k.endswith("mean")}
    assert len(means) == 17
    for name, mean in means.items():
        np.testing.assert_allclose(mean, moved[name], atol=1e-4)
