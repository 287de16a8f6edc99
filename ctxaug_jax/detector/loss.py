"""SSD's loss: cross-entropy with hard negative mining, and smooth L1 on the matched boxes."""

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int

from ctxaug_jax.core.boxes import paired_iou
from ctxaug_jax.detector.anchors import encode_boxes
from ctxaug_jax.detector.matching import anchor_targets
from ctxaug_jax.detector.network import Predictions
from ctxaug_jax.detector.settings import LossSettings
from ctxaug_jax.loaders.detection import DetectionBatch

_NEGATIVES_PER_POSITIVE = 3
# With soft targets, the target score is 1 from this IoU on, and never under the least.
_FULL_SCORE_IOU, _LEAST_SCORE = 0.8, 0.2


def mine_hard_negatives(
    losses: Float[Array, "*axes"], eligible: Bool[Array, "*axes"], count: Int[Array, ""]
) -> Float[Array, "*axes"]:
    """Weights that pick the `count` largest eligible losses. Those tied at the cut share."""
    # Floats that aren't negative are ordered as their bits are, so the cut is found four bits a
    # round. That takes only sums, where a sort would gather the whole batch on one device.
    bits = jax.lax.bitcast_convert_type(jnp.abs(losses).astype(jnp.float32), jnp.int32)
    bits = jnp.where(eligible, bits, -1)

    def settle_digit(index: Array, cut: Array) -> Array:
        higher = cut | (jnp.arange(1, 16) << (28 - 4 * index))
        reached = (bits[..., None] >= jnp.broadcast_to(higher, (*bits.shape, 15))).sum(
            axes
        ) >= count
        return jnp.where(reached & (higher >= 0), higher, cut).max()

    axes = tuple(range(bits.ndim))
    cut = jax.lax.fori_loop(0, 8, settle_digit, jnp.int32(0))
    above, tied = bits > cut, bits == cut
    return above + tied * jnp.minimum((count - above.sum()) / jnp.maximum(tied.sum(), 1), 1)


def detection_loss(
    predictions: Predictions, batch: DetectionBatch, settings: LossSettings = LossSettings()
) -> tuple[Float[Array, ""], dict[str, Float[Array, ""]]]:
    """The loss for each matched anchor, and its two parts.

    Negatives are mined over the whole batch, so that images with no objects count too.
    """
    logits, offsets, anchors = predictions
    boxes, labels, positive, negative = anchor_targets(
        anchors, batch.boxes, batch.labels, batch.valid, batch.ignored, settings.match_iou
    )
    positives = jnp.maximum(positive.sum(), 1)

    error = optax.huber_loss(offsets, encode_boxes(boxes, anchors)).sum(axis=-1)
    box_loss = (error * positive).sum() / positives

    score = positive.astype(jnp.float32)
    if settings.soft_targets:
        fit = paired_iou(jax.lax.stop_gradient(predictions.boxes), boxes)
        score *= jnp.clip(fit / _FULL_SCORE_IOU, _LEAST_SCORE, 1)
    one_hot = jax.nn.one_hot(labels, logits.shape[-1] - 1)
    target = jnp.concatenate([score[..., None] * one_hot, 1 - score[..., None]], axis=-1)
    losses = optax.softmax_cross_entropy(logits, target)
    mined = mine_hard_negatives(
        jax.lax.stop_gradient(losses), negative, _NEGATIVES_PER_POSITIVE * positives
    )
    cls_loss = (losses * (positive + mined)).sum() / positives
    return cls_loss + box_loss, {"class_loss": cls_loss, "box_loss": box_loss}
