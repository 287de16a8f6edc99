"""The loss that both context models minimise."""

import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int

from ctxaug_jax.context.examples import IGNORED


def cross_entropy(
    logits: Float[Array, "*boxes logits"],
    labels: Int[Array, " *boxes"],
    counted: Bool[Array, "..."] | bool = True,
) -> Float[Array, ""]:
    """The mean over the boxes that have a label and are `counted`."""
    counted = counted & (labels != IGNORED)
    losses = optax.softmax_cross_entropy_with_integer_labels(logits, jnp.maximum(labels, 0))
    return (losses * counted).sum() / jnp.maximum(jnp.sum(counted), 1)
