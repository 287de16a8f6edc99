"""The critic's losses: WGAN-GP (Gulrajani et al., 2017), and the hinge loss."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ctxaug_jax.gan.critic import Critic, Features, score
from ctxaug_jax.loaders.layouts import Layout
from ctxaug_jax.networks.backend import precision
from ctxaug_jax.training.step import Aux, Variables

# Nothing else fixes the level of the scores, which would wander until bfloat16 lost their digits.
_DRIFT = 1e-3


def gradient_penalty(
    score_fn: Callable[[Features], Float[Array, " batch"]],
    real: Features,
    fake: Features,
    key: Array,
    one_sided: bool = False,
) -> Float[Array, ""]:
    """How far the gradient's norm is from 1, squared, at a random point between each pair.

    It is summed over the maps of features, each of which has a head of its own.
    """
    mix = jax.random.uniform(key, (len(real[0]), 1, 1, 1))
    between = [b + mix * (a - b) for a, b in zip(real, fake, strict=True)]
    grads = jax.grad(lambda features: score_fn(features).sum())(between)
    excess = jnp.stack([jnp.sqrt((one**2).sum(axis=(1, 2, 3)) + 1e-12) for one in grads]) - 1
    return ((jnp.maximum(excess, 0) if one_sided else excess) ** 2).mean(axis=1).sum()


def critic_loss(
    critic: Critic, variables: Variables, batch: tuple[Features, Features, Layout], key: Array
) -> tuple[Array, Aux]:
    """The loss on the features of real and of generated images, which share their layouts."""
    real, fake, layout = batch
    settings, embedding = critic.settings, critic.apply(variables, layout, method="embed")
    logits_fn: Any = partial(critic.apply, variables, embedding=embedding, method="logits")
    real_logits, updates = logits_fn(real, train=True, mutable="batch_stats")
    fake_logits = logits_fn(fake)
    real_score, fake_score = score(real_logits), score(fake_logits)
    metrics = {"real_score": real_score.mean(), "fake_score": fake_score.mean()}
    metrics["distance"] = metrics["real_score"] - metrics["fake_score"]
    if settings.loss == "hinge":
        margins = [*(1 - one for one in real_logits), *(1 + one for one in fake_logits)]
        return jnp.stack([jax.nn.relu(one).mean() for one in margins]).sum(), Aux(metrics, updates)
    with precision("float32"):  # It is a small difference of a norm from 1.
        metrics["gradient_penalty"] = penalty = gradient_penalty(
            lambda features: score(logits_fn(features)), real, fake, key, settings.one_sided
        )
    drift = _DRIFT * jnp.mean(real_score**2)
    return settings.gradient_penalty * penalty - metrics["distance"] + drift, Aux(metrics, updates)
