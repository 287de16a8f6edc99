"""Anchor matching: which anchor is responsible for which object."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from ctxaug_jax.core.boxes import area, intersection, iou

_IGNORED_SHARE = 0.5


class Matches(NamedTuple):
    """The match of each anchor. One that is neither positive nor negative is ignored."""

    objects: Int[Array, "*batch anchors"]
    positive: Bool[Array, "*batch anchors"]
    negative: Bool[Array, "*batch anchors"]


class AnchorTargets(NamedTuple):
    """What each anchor of a batch should predict. One that isn't positive has itself as its box."""

    boxes: Float[Array, "batch anchors 4"]
    labels: Int[Array, "batch anchors"]
    positive: Bool[Array, "batch anchors"]
    negative: Bool[Array, "batch anchors"]


def anchor_targets(
    anchors: Float[Array, "anchors 4"],
    boxes: Float[Any, "batch slots 4"],
    labels: Int[Any, "batch slots"],
    valid: Bool[Any, "batch slots"],
    ignored: Bool[Any, "batch slots"],
    min_iou: float,
) -> AnchorTargets:
    """The targets of the detector's own loss, and of the position loss that it gives a GAN."""
    match = jax.vmap(partial(match_anchors, anchors, min_iou=min_iou))
    objects, positive, negative = match(boxes, valid, ignored)
    matched = jnp.take_along_axis(boxes, objects[..., None], axis=1)
    # An empty slot has no size, and its logarithm would poison the gradient even if masked.
    matched = jnp.where(positive[..., None], matched, anchors[None])
    return AnchorTargets(matched, jnp.take_along_axis(labels, objects, 1), positive, negative)


def match_anchors(
    anchors: Float[Array, "anchors 4"],
    boxes: Float[Array, "slots 4"],
    valid: Bool[Array, " slots"],
    ignored: Bool[Array, " slots"],
    min_iou: float,
) -> Matches:
    """Match one image's anchors to its `valid` boxes.

    An anchor goes to the object that it overlaps most, at `min_iou` or more. Each object also
    claims its own best anchor, however poor. The other anchors are background, except those that
    lie mostly inside an `ignored` box, such as a crowd.
    """
    overlap = jnp.where(valid[:, None], iou(boxes, anchors), 0)
    is_best = jnp.arange(len(anchors))[None] == overlap.argmax(axis=1)[:, None]
    claim = overlap + (is_best & (overlap > 0))
    positive = claim.max(axis=0) >= min_iou
    inside = intersection(boxes, anchors) > _IGNORED_SHARE * area(anchors)[None]
    excused = (inside & ignored[:, None]).any(axis=0)
    return Matches(claim.argmax(axis=0), positive, ~positive & ~excused)
