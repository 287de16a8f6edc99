"""Greedy non-maximum suppression in fixed shapes, so that it runs under `jit` and `vmap`."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from ctxaug_jax.core.boxes import iou


class NmsOutput(NamedTuple):
    """Detections, best first. The slots that are left over have a score of 0."""

    boxes: Float[Array, "*batch slots 4"]
    scores: Float[Array, "*batch slots"]
    labels: Int[Array, "*batch slots"]


def non_maximum_suppression(
    boxes: Float[Array, "anchors 4"],
    scores: Float[Array, "anchors classes"],
    *,
    min_score: float = 0.01,
    max_iou: float = 0.45,
    max_detections: int = 200,
) -> NmsOutput:
    """Keep one image's best boxes, dropping those that overlap a better one of the same class.

    Only the best `10 * max_detections` pairs of a box and a class take part.
    """
    classes, count = scores.shape[1], 10 * max_detections
    if len(scores) > 2 * count:  # The best pairs are among the best anchors, and fewer to sort.
        rows = jnp.sort(jax.lax.top_k(scores.max(axis=1), count)[1])
        boxes, scores = boxes[rows], scores[rows]
    pool_scores, pairs = jax.lax.top_k(scores.ravel(), min(count, scores.size))
    pool, labels = boxes[pairs // classes], pairs % classes

    def keep_best(alive: Array, _: None) -> tuple[Array, tuple[Array, Array]]:
        best = alive.argmax()  # the pool is sorted, so this is the best that is left
        duplicate = (iou(pool[best][None], pool)[0] > max_iou) & (labels == labels[best])
        score = jnp.where(alive[best], pool_scores[best], 0)
        return alive & ~duplicate & (jnp.arange(len(pool)) != best), (best, score)

    _, (kept, kept_scores) = jax.lax.scan(keep_best, pool_scores > min_score, length=max_detections)
    return NmsOutput(pool[kept], kept_scores, labels[kept])
