"""The teacher's network: the detector's FPN and head on DINOv2's patch features, as an ensemble."""

from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Num

from ctxaug_jax.core.boxes import centres, sizes
from ctxaug_jax.detector.fpn import FPN
from ctxaug_jax.detector.network import Predictions, to_predictions
from ctxaug_jax.detector.nms import NmsOutput, non_maximum_suppression
from ctxaug_jax.networks.backend import compute_dtype

_WIDTH, _ASPECTS, _DROPOUT = 64, (1.0, 2.0, 0.5), 0.3
_MAX_DETECTIONS = 50
# The middle of a box, as a share of its sides, is nearly all object.
_CORE = 0.7


class TeacherHead(nn.Module):
    """Maps patch features to `Predictions`, on a map for each of the anchors' `scales`."""

    classes: int
    scales: tuple[float, ...]

    @nn.compact
    def __call__(
        self, features: Num[Array, "batch cells cells width"], train: bool = False
    ) -> Predictions:
        dropout = nn.Dropout(_DROPOUT, broadcast_dims=(1, 2), deterministic=not train)
        neck = FPN(self.classes, len(_ASPECTS) + 1, len(self.scales), _WIDTH, name="neck")
        maps = neck([dropout(features.astype(compute_dtype()))], train)
        return to_predictions(maps, self.scales, _ASPECTS)


def embed_boxes(
    features: Num[Array, "cells cells width"],
    boxes: Float[Array, "n 4"],
    mean: Float[Array, " width"],
) -> Float[Array, "n width"]:
    """RoI pooling: a unit vector from the patches in the middle of each fractional box."""
    cells = len(features)
    low, high = (cells * (centres(boxes) + sign * _CORE * sizes(boxes) / 2) for sign in (-1, 1))
    edges = jnp.arange(cells)[None, None]
    cover = (jnp.minimum(high[..., None], edges + 1) - jnp.maximum(low[..., None], edges)).clip(
        1e-6
    )
    cover /= cover.sum(-1, keepdims=True)
    weights = (cover[:, 1, :, None] * cover[:, 0, None, :]).reshape(len(boxes), -1)
    return _unit(weights @ features.reshape(cells**2, -1).astype(jnp.float32) - mean[None])


@partial(jax.jit, static_argnames="head")
def detect(
    head: TeacherHead, weights: dict[str, Any], features: Num[Array, "batch cells cells width"]
) -> NmsOutput:
    """The heads' mean detections, each scaled by its cosine similarity to its class's prototype.

    A head must name some class for anything that stands out. The prototypes tell if it is one.

    Args:
        head: The network.
        weights: `params` of the heads, stacked; each class's mean embedding as `prototypes`; and
            the `mean` feature.
        features: Of some images.
    """
    apply: Any = head.apply
    each = jax.lax.map(lambda params: apply({"params": params}, features), weights["params"])
    pred = Predictions(each.logits.mean(0), each.offsets.mean(0), each.anchors[0])

    def one_image(patches: Array, boxes: Array, scores: Array) -> NmsOutput:
        kept = non_maximum_suppression(boxes, scores, max_detections=_MAX_DETECTIONS)
        embeddings = embed_boxes(patches, kept.boxes, weights["mean"])
        similarity = (embeddings * _unit(weights["prototypes"])[kept.labels]).sum(-1)
        return kept._replace(scores=kept.scores * similarity.clip(0))

    return jax.vmap(one_image)(features, pred.boxes.clip(0, 1), pred.scores)


def _unit(vectors: Float[Array, "n width"]) -> Float[Array, "n width"]:
    return vectors / jnp.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-6)
