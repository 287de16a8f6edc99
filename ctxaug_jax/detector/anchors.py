"""SSD's default boxes, and boxes written as offsets from them."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Float32

from ctxaug_jax.core.boxes import centres, from_centres, sizes

_CENTRE_VARIANCE, _SIZE_VARIANCE = 0.1, 0.2
_MAX_LOG_GROWTH = 5.0  # keeps the boxes of an untrained network finite


def make_anchors(
    maps: Sequence[int], scales: Sequence[float], aspects: Sequence[float]
) -> Float32[np.ndarray, "anchors 4"]:
    """Anchors in fractions of the image, ordered by map, row, column and shape.

    Args:
        maps: The side of each square feature map, finest first.
        scales: The side of each map's square anchor.
        aspects: Width over height. A cell has an anchor of each aspect, and a last, square one
            whose scale lies between this map's and the next's.
    """
    stretch = np.sqrt(aspects)
    anchors = []
    for cells, scale, next_scale in zip(maps, scales, [*scales[1:], 1.0], strict=True):
        between = np.sqrt(scale * next_scale)
        shapes = np.vstack([scale * np.column_stack([stretch, 1 / stretch]), [between, between]])
        middles = (np.arange(cells) + 0.5) / cells
        grid = np.stack(np.meshgrid(middles, middles), axis=-1).reshape(-1, 2)
        anchors.append(from_centres(grid.repeat(len(shapes), 0), np.tile(shapes, (len(grid), 1))))
    return np.concatenate(anchors).astype(np.float32)


def encode_boxes(
    boxes: Float[Array, "*batch anchors 4"], anchors: Float[ArrayLike, "anchors 4"]
) -> Float[Array, "*batch anchors 4"]:
    """The offsets that turn each anchor into its box."""
    anchors = jnp.broadcast_to(anchors, boxes.shape)
    shift = (centres(boxes) - centres(anchors)) / sizes(anchors)
    growth = jnp.log(sizes(boxes) / sizes(anchors))
    return jnp.concatenate([shift / _CENTRE_VARIANCE, growth / _SIZE_VARIANCE], axis=-1)


def decode_boxes(
    offsets: Float[Array, "*batch anchors 4"], anchors: Float[ArrayLike, "anchors 4"]
) -> Float[Array, "*batch anchors 4"]:
    """The inverse of `encode_boxes`. It is differentiable, and does not clip."""
    anchors = jnp.broadcast_to(anchors, offsets.shape)
    centre = centres(anchors) + offsets[..., :2] * _CENTRE_VARIANCE * sizes(anchors)
    growth = jnp.minimum(offsets[..., 2:] * _SIZE_VARIANCE, _MAX_LOG_GROWTH)
    return from_centres(centre, sizes(anchors) * jnp.exp(growth))
