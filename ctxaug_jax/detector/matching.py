"""Which anchor answers for which object."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from ctxaug_jax.boxes import area, intersection, iou

_IGNORED_SHARE = 0.5


class Matches(NamedTuple):
    """The part of each anchor. One that is neither positive nor negative teaches nothing."""

    objects: Int[Array, "*batch anchors"]
    positive: Bool[Array, "*batch anchors"]
    negative: Bool[Array, "*batch anchors"]


def match_anchors(
    anchors: Float[Array, "anchors 4"],
    boxes: Float[Array, "slots 4"],
    valid: Bool[Array, " slots"],
    ignored: Bool[Array, " slots"],
    min_iou: float = 0.5,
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
