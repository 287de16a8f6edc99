"""Telling an object from its surroundings: first patches by their features, then pixels by colour.

A score is positive on the object. The constants were tuned on a quarter of VOC 2007's segmented
images; `scripts/analysis/mask_quality.py` measures a change.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, UInt8

# The drop in cosine similarity that divides a patch's vote by e.
_TEMPERATURE = 0.17
# How much a patch at least must score before its row and column count as holding the object.
_SURE = 1.0
_TIGHTNESS = 0.3
_PATCH_ROUNDS = 8

# The weights of a pixel's neighbours and of its colour, beside a patch score of at most 2.
_NEIGHBOURS, _COLOUR = 7.0, 2.0
_REACHES = (1, 3, 6, 12)
_PIXEL_ROUNDS = 12


@jax.jit
def score_patches(
    features: Float[Array, "cells cells width"],
    inside: Float[Array, "cells cells"],
    guess: Float[Array, "cells cells"],
    bias: Float[Array, "cells cells"],
) -> Float[Array, "cells cells"]:
    """Let each patch take the side of those that look like it, while the outside stays background.

    Args:
        features: A vector for each patch.
        inside: The share of each patch that the box covers.
        guess: The first belief, from 0 to 1, that a patch is on the object.
        bias: What is added to each score.
    """
    vectors = features.reshape(inside.size, -1)
    vectors /= jnp.linalg.norm(vectors, axis=1, keepdims=True) + 1e-6
    similarity = jnp.matmul(vectors, vectors.T, precision="highest")
    votes = jnp.exp((similarity - 1) / _TEMPERATURE) * (1 - jnp.eye(inside.size))

    def support(belief: Array) -> Array:
        belief = belief.ravel() + 1e-3
        return jnp.log((votes * belief[None]).sum(1) / belief.sum()).reshape(inside.shape)

    def vote(belief: Array) -> Array:
        scores = support(belief) - support(1 - belief) + bias
        # A box is tight, so each of its rows and columns holds some of the object.
        for axis in (0, 1):
            best = jnp.where(inside > 0.5, scores, -jnp.inf).max(axis, keepdims=True)
            scores += _TIGHTNESS * jnp.where(jnp.isfinite(best), jnp.maximum(_SURE - best, 0), 0)
        return scores

    return jax.lax.fori_loop(
        1, _PATCH_ROUNDS, lambda _, last: vote(inside * jax.nn.sigmoid(2 * last)), vote(guess)
    )


@jax.jit
def snap_to_edges(
    scores: Float[Array, "side side"],
    lab: UInt8[Array, "side side 3"],
    inside: Float[Array, "side side"],
) -> Float[Array, "side side"]:
    """Move a blurred outline to the edges of an image in OpenCV's 8-bit Lab colours.

    This is mean-field inference: a pixel sides with near pixels of like colour, and with the side
    on which its colour is commoner.
    """
    lightness, a, b = jnp.unstack(lab.astype(jnp.int32), axis=-1)
    bins = (lightness // 16 * 32 + a // 8) * 32 + b // 8
    # Lightness counts less, because it changes with shading.
    distances = sum((_neighbours(x) - x[None]) ** 2 for x in (lightness / 2, 1.0 * a, 1.0 * b))
    likeness = jnp.exp(-distances / (jnp.asarray(distances)[:8].mean() + 2))
    likeness /= likeness.sum(0, keepdims=True) + 1
    start = 2 * jnp.tanh(scores / 2)

    def count_colours(weights: Array) -> Array:
        # Integers give the same sum in any order, and an accelerator's order varies.
        return jnp.zeros(16 * 32 * 32, jnp.int32).at[bins].add((255 * weights).astype(jnp.int32))

    everywhere = count_colours(jnp.ones_like(scores))

    def step(_: Array, last: Array) -> Array:
        belief = inside * jax.nn.sigmoid(2 * last)
        own = count_colours(belief)
        on, off = ((counts / 255 + 3) / (counts.sum() + 255) for counts in (own, everywhere - own))
        colour = jnp.tanh(jnp.log(on / off) / 3)[bins]
        agreement = (likeness * _neighbours(2 * belief - 1)).sum(0)
        return start + _COLOUR * colour + _NEIGHBOURS * agreement

    return jax.lax.fori_loop(0, _PIXEL_ROUNDS, step, start)


def _neighbours(x: Float[Array, "side side"]) -> Float[Array, "neighbours side side"]:
    """The map shifted in eight directions by each reach, the nearest first."""
    side, far = len(x), max(_REACHES)
    padded = jnp.pad(x, far, mode="edge")
    directions = [(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j]
    corners = [(far + reach * i, far + reach * j) for reach in _REACHES for i, j in directions]
    return jnp.stack([padded[top : top + side, left : left + side] for top, left in corners])
