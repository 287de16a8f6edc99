"""SSD's loss: cross-entropy with hard negative mining, and smooth L1 on the matched boxes."""

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int

from ctxaug_jax.detector.anchors import encode_boxes
from ctxaug_jax.detector.matching import match_anchors
from ctxaug_jax.detector.network import Predictions
from ctxaug_jax.loaders.detection import DetectionBatch

_NEGATIVES_PER_POSITIVE = 3


def hardest(
    losses: Float[Array, "*axes"], eligible: Bool[Array, "*axes"], count: Int[Array, ""]
) -> Float[Array, "*axes"]:
    """Weights that pick the `count` largest eligible losses. Those tied at the cut share."""
    # Floats that aren't negative are ordered as their bits are, so the cut is found bit by bit.
    # That takes only sums, where a sort would gather the whole batch on one device.
    bits = jax.lax.bitcast_convert_type(jnp.abs(losses).astype(jnp.float32), jnp.int32)
    bits = jnp.where(eligible, bits, -1)

    def settle_bit(index: Array, cut: Array) -> Array:
        higher = cut | (1 << (30 - index))
        return jnp.where((bits >= higher).sum() >= count, higher, cut)

    cut = jax.lax.fori_loop(0, 31, settle_bit, jnp.int32(0))
    above, tied = bits > cut, bits == cut
    return above + tied * jnp.minimum((count - above.sum()) / jnp.maximum(tied.sum(), 1), 1)


def detection_loss(
    predictions: Predictions, batch: DetectionBatch
) -> tuple[Float[Array, ""], dict[str, Float[Array, ""]]]:
    """The loss for each matched anchor, and its two parts.

    Negatives are mined over the whole batch, so that images with no objects teach too.
    """
    logits, offsets, anchors = predictions
    matches = jax.vmap(match_anchors, (None, 0, 0, 0))(
        anchors, batch.boxes, batch.valid, batch.ignored
    )
    positives = jnp.maximum(matches.positive.sum(), 1)

    background = logits.shape[-1] - 1
    labels = jnp.take_along_axis(batch.labels, matches.objects, axis=1)
    wanted = jax.nn.one_hot(jnp.where(matches.positive, labels, background), background + 1)
    surprise = optax.softmax_cross_entropy(logits, wanted)
    negatives = hardest(
        jax.lax.stop_gradient(surprise), matches.negative, _NEGATIVES_PER_POSITIVE * positives
    )
    class_loss = (surprise * (matches.positive + negatives)).sum() / positives

    boxes = jnp.take_along_axis(batch.boxes, matches.objects[..., None], axis=1)
    # An empty slot has no size, and its logarithm would poison the gradient even if masked.
    boxes = jnp.where(matches.positive[..., None], boxes, anchors[None])
    error = optax.huber_loss(offsets, encode_boxes(boxes, anchors)).sum(axis=-1)
    box_loss = (error * matches.positive).sum() / positives
    return class_loss + box_loss, {"class_loss": class_loss, "box_loss": box_loss}
