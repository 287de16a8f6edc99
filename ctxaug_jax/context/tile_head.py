"""The small network that scores a box from the features of the tiles that don't touch it."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from ctxaug_jax import boxes as geometry

#: Heads that are trained side by side and averaged. Each is kept from different images.
MEMBERS = 4

_ATTENTION_HEADS, _VALUES, _HIDDEN = 8, 128, 128
_TILE_DROPOUT = 0.1


def outside(tiles: Float[Array, "tiles 4"], box: Float[Array, "4"]) -> Bool[Array, " tiles"]:
    """The tiles that share no pixel with the box. Nothing else reaches its score."""
    return ((tiles[:, 2:] <= box[None, :2]) | (tiles[:, :2] >= box[None, 2:])).any(1)


# The two descriptions below don't tell left from right, which does for free what flipping every
# image would. Their constants bring each value to a range of about -2 to 2.


def _describe_places(
    tiles: Float[Array, "tiles 4"], box: Float[Array, "4"]
) -> Float[Array, "tiles 8"]:
    size = geometry.sizes(box)[None] + 1e-3
    offset = geometry.centres(tiles) - geometry.centres(box)[None]
    offset = jnp.stack([jnp.abs(offset[:, 0]), offset[:, 1]], 1)
    gap = jnp.abs(offset) - (size + geometry.sizes(tiles)) / 2
    return jnp.concatenate([3 * offset, 4 * gap, jnp.tanh(15 * gap), jnp.tanh(offset / size)], 1)


def _describe_box(box: Float[Array, "4"]) -> Float[Array, "8"]:
    left, top, right, bottom = box
    (x, y), (width, height) = geometry.centres(box), jnp.log(geometry.sizes(box) + 1e-3)
    place = 4 * (jnp.stack([jnp.maximum(x, 1 - x), y, top, bottom]) - 0.5)
    rest = [width + 1.2, height + 1.2, 2 * (width - height), 5 * jnp.minimum(left, 1 - right)]
    return jnp.concatenate([place, jnp.stack(rest)])


class TileHead(nn.Module):
    """Scores one box. Under `vmap` over boxes, the work on the tiles is still done once.

    Two paths add up. One pools the tiles' features, with weights that depend on where each tile
    lies from the box. The other asks which classes each tile shows, and learns one rule for all
    classes about where an object lies from others of its kind. Every tile has a label for that
    question, which is far more to learn from than the boxes alone.
    """

    classes: int

    @nn.compact
    def __call__(
        self,
        features: Float[Array, "tiles dimensions"],
        tiles: Float[Array, "tiles 4"],
        box: Float[Array, "4"],
        key: Array | None = None,
    ) -> tuple[Float[Array, " outcomes"], Float[Array, "tiles classes"]]:
        """The logits for the box, and those for what each tile shows. A `key` turns dropout on."""
        values = nn.Dense(_VALUES, name="values")(features)
        shown = nn.Dense(self.classes, bias_init=nn.initializers.constant(-3), name="shown")(values)

        visible = outside(tiles, box)
        keys = [None] * 3 if key is None else jax.random.split(key, 3)
        if key is not None:
            visible &= jax.random.bernoulli(keys[0], 1 - _TILE_DROPOUT, visible.shape)
        places = nn.relu(nn.Dense(32, name="places")(_describe_places(tiles, box)))
        attention = nn.Dense(
            _ATTENTION_HEADS, kernel_init=nn.initializers.normal(1.0), name="attention"
        )(places)
        weights = jax.nn.softmax(jnp.where(visible[:, None], attention, -1e9), 0) * visible[:, None]

        pooled = jnp.einsum("th,thd->hd", weights, values.reshape(*weights.shape, -1)).ravel()
        presence = jax.nn.sigmoid(shown)
        anywhere = (presence * visible[:, None]).max(0)
        evidence = jnp.log(jnp.column_stack([presence.T @ weights, anywhere]) + 0.01) / 2 + 1.5
        shape = nn.relu(nn.Dense(64, name="shape")(_describe_box(box)))
        shape = nn.Dense(_HIDDEN, name="shape_out")(shape)

        scene = _dropout(jnp.concatenate([pooled, evidence[:, -1]]), 0.3, keys[1])
        hidden = nn.gelu(nn.Dense(_HIDDEN, name="scene")(scene) + shape)
        logits = nn.Dense(self.classes + 1, name="logits")(_dropout(hidden, 0.2, keys[2]))
        kin = nn.Dense(16, name="kin")(evidence) + nn.Dense(16, name="kin_shape")(shape)[None]
        return logits + jnp.pad(nn.Dense(1, name="kin_out")(nn.gelu(kin))[:, 0], (0, 1)), shown


def _dropout(x: Float[Array, " n"], rate: float, key: Array | None) -> Float[Array, " n"]:
    if key is None:
        return x
    # A random byte for each value is a quarter of the bits that `nn.Dropout` would draw.
    return x * (jax.random.bits(key, x.shape, jnp.uint8) >= round(256 * rate)) / (1 - rate)


def apply_head(
    params: Any,
    features: Float[Array, "tiles dimensions"],
    tiles: Float[Array, "tiles 4"],
    boxes: Float[Array, "boxes 4"],
    key: Array | None = None,
) -> tuple[Float[Array, "boxes outcomes"], Float[Array, "tiles classes"]]:
    """One member's logits for the boxes of one image, and for its tiles."""
    head = TileHead(len(params["shown"]["bias"]))
    keys = None if key is None else jax.random.split(key, len(boxes))

    def one(box: Float[Array, "4"], key: Array | None) -> Any:
        return head.apply({"params": params}, features, tiles, box, key)

    return jax.vmap(one, out_axes=(0, None))(boxes, keys)


@jax.jit
def score_tiles(
    members: Any,
    features: Float[Array, "tiles dimensions"],
    tiles: Float[Array, "tiles 4"],
    boxes: Float[Array, "boxes 4"],
) -> Float[Array, "boxes outcomes"]:
    """The members' mean probabilities."""
    logits, _ = jax.vmap(apply_head, (0, None, None, None))(members, features, tiles, boxes)
    return jax.nn.softmax(logits).mean(0)
