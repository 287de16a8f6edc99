"""The benchmark's PyTorch GAN does the same work as ours, and is an oracle for it."""

import jax
import numpy as np
import pytest

from ctxaug_jax.gan.critic import ProjectedCritic
from ctxaug_jax.gan.generator import Generator, sample_latents
from ctxaug_jax.gan.loss import critic_loss
from ctxaug_jax.networks.resnet import Architecture
from tests.gan.tiny import layout_of
from tests.scripts.bridge import channels_first, share_weights, tensor

baseline = pytest.importorskip("scripts.baselines.gan_torch")

pytestmark = pytest.mark.usefixtures("quick_compiles")

KEY = jax.random.key(0, impl="rbg")
LAYOUT = layout_of([[0.1, 0.2, 0.6, 0.5, 0], [0.5, 0.4, 0.9, 1, 1]], [[0, 0, 0.2, 0.3, 1]])


def test_the_generators_agree():
    ours, theirs, noise = Generator(2), baseline.Generator(2), sample_latents(KEY, LAYOUT, 64)
    variables = share_weights(jax.eval_shape(ours.init, KEY, noise, LAYOUT), theirs, 0.05)
    given = tensor(noise.scene), tensor(noise.objects), channels_first(noise.pixels)
    expected = theirs(*given, tuple(map(tensor, LAYOUT))).detach()
    assert expected.std() > 0.05
    got = jax.jit(ours.apply)(variables, noise, LAYOUT)
    np.testing.assert_allclose(channels_first(got), expected, atol=1e-4)


def test_the_critics_losses_and_gradients_agree():
    ours = ProjectedCritic(2, 64, architecture=Architecture((1, 1, 1, 1), False, 4))
    theirs = baseline.Critic(2, baseline.ResNet((1, 1, 1, 1), 4, bottleneck=False))
    real, fake = jax.random.uniform(KEY, (2, 2, 64, 64, 3), minval=-1)
    variables = share_weights(jax.eval_shape(ours.init, KEY, real, LAYOUT), theirs, 0.2)
    theirs.backbone.freeze()
    mix = jax.random.uniform(KEY, (2, 1, 1, 1))
    maps = [theirs.features(channels_first(one)) for one in (real, fake)]
    features = [baseline.standardise(one, maps[0]) for one in maps]
    expected = baseline.critic_loss(theirs, *features, tuple(map(tensor, LAYOUT)), tensor(mix))
    expected.backward()

    def loss(variables):
        maps = [ours.apply(variables, one, method="features") for one in (real, fake)]
        features = [ours.standardise(one, maps[0]) for one in maps]
        return critic_loss(ours, variables, (*features, LAYOUT), KEY)

    (value, aux), grads = jax.jit(jax.value_and_grad(loss, has_aux=True))(variables)
    assert aux.metrics["gradient_penalty"] > 0.1
    assert float(value) == pytest.approx(expected.item(), rel=1e-4)
    expected_grads = theirs.head0_down1.weight.grad.permute(2, 3, 1, 0).numpy()
    got = grads["params"]["head0_down1"]["kernel"]
    np.testing.assert_allclose(got, expected_grads, atol=2e-3 * np.abs(expected_grads).max())
