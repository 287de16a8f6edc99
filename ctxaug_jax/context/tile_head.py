"""The small network that scores a box from the features of the tiles that don't touch it."""

from functools import partial
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, UInt8

from ctxaug_jax.core import boxes as geometry

#: Heads that are trained side by side and averaged. Each holds out different images.
MEMBERS = 4

_ATTENTION_HEADS, _VALUES, _HIDDEN = 8, 128, 256
_TILE_DROPOUT, _SCENE_DROPOUT, _HIDDEN_DROPOUT = 0.1, 0.5, 0.4
# The logit, before training, of a tile showing a given class.
_RARE = -3.0


class DropoutBits(NamedTuple):
    """Random bytes for dropout. One draw for a whole batch is much quicker than `nn.Dropout`."""

    tiles: UInt8[Array, "*boxes tiles"]
    pooled: UInt8[Array, "*boxes values"]
    hidden: UInt8[Array, "*boxes hidden"]

    @classmethod
    def draw(cls, key: Array, boxes: tuple[int, ...], tiles: int) -> "DropoutBits":
        dropout = jax.random.bits(key, (*boxes, tiles + _VALUES + _HIDDEN), jnp.uint8)
        return cls(*jnp.split(dropout, [tiles, tiles + _VALUES], axis=-1))


def _keep_mask(dropout: UInt8[Array, " n"], rate: float) -> Bool[Array, " n"]:
    return dropout >= round(256 * rate)


def outside(tiles: Float[Array, "tiles 4"], box: Float[Array, "4"]) -> Bool[Array, " tiles"]:
    """The tiles that share no pixel with the box. Nothing else reaches its score."""
    return ((tiles[:, 2:] <= box[None, :2]) | (tiles[:, :2] >= box[None, 2:])).any(1)


# Both encodings are mirror-invariant, in place of flip augmentation, and range from about -2 to 2.


def _relative_positions(
    tiles: Float[Array, "tiles 4"], box: Float[Array, "4"]
) -> Float[Array, "tiles 8"]:
    size = geometry.sizes(box)[None] + 1e-3
    offset = geometry.centres(tiles) - geometry.centres(box)[None]
    offset = jnp.stack([jnp.abs(offset[:, 0]), offset[:, 1]], 1)
    gap = jnp.abs(offset) - (size + geometry.sizes(tiles)) / 2
    return jnp.concatenate([3 * offset, 4 * gap, jnp.tanh(15 * gap), jnp.tanh(offset / size)], 1)


def _box_geometry(box: Float[Array, "4"]) -> Float[Array, "8"]:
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
        dropout: DropoutBits | None = None,
    ) -> tuple[Float[Array, " logits"], Float[Array, "tiles classes"]]:
        """The logits for the box, and for the classes in each tile."""
        values = nn.Dense(_VALUES, name="values")(features)
        tile_logits = nn.Dense(self.classes, name="shown")(values) + _RARE

        visible = outside(tiles, box)
        if dropout:
            visible &= _keep_mask(dropout.tiles, _TILE_DROPOUT)
        positions = nn.relu(nn.Dense(32, name="places")(_relative_positions(tiles, box)))
        attention = nn.Dense(_ATTENTION_HEADS, name="attention")(positions)
        weights = jax.nn.softmax(jnp.where(visible[:, None], attention, -1e9), 0) * visible[:, None]

        pooled = jnp.einsum("th,thd->hd", weights, values.reshape(*weights.shape, -1)).ravel()
        presence = jax.nn.sigmoid(tile_logits)
        anywhere = (presence * visible[:, None]).max(0)
        evidence = jnp.log(jnp.column_stack([presence.T @ weights, anywhere]) + 0.01) / 2 + 1.5
        shape = nn.relu(nn.Dense(64, name="shape")(_box_geometry(box)))
        shape = nn.Dense(_HIDDEN, name="shape_out")(shape)

        if dropout:
            pooled *= _keep_mask(dropout.pooled, _SCENE_DROPOUT) / (1 - _SCENE_DROPOUT)
        scene = nn.Dense(_HIDDEN, name="scene")(jnp.concatenate([pooled, evidence[:, -1]]))
        hidden = nn.gelu(scene + shape)
        if dropout:
            hidden *= _keep_mask(dropout.hidden, _HIDDEN_DROPOUT) / (1 - _HIDDEN_DROPOUT)
        logits = nn.Dense(self.classes + 1, name="logits")(hidden)
        x = nn.Dense(16, name="kin")(evidence) + nn.Dense(16, name="kin_shape")(shape)[None]
        same_class = nn.Dense(1, name="kin_out")(nn.gelu(x))[:, 0]
        return logits + jnp.pad(same_class, (0, 1)), tile_logits


def init_members(classes: int, tiles: int, dimensions: int, seed: int) -> Any:
    """Random weights, with the members on the first axis.

    They are drawn with NumPy: compiling JAX's initialisers would take seconds.
    """
    inputs = np.zeros((tiles, dimensions)), np.zeros((tiles, 4)), np.zeros(4)
    slots = jax.eval_shape(lambda *x: TileHead(classes).init(jax.random.key(0), *x), *inputs)
    rng, params = np.random.default_rng(seed), {}
    for name, layer in sorted(slots["params"].items()):
        fan_in, fan_out = layer["kernel"].shape
        # Sharp attention from the start makes the attention heads look at different places.
        spread = 1.0 if name == "attention" else fan_in**-0.5
        kernel = spread * rng.standard_normal((MEMBERS, fan_in, fan_out), np.float32)
        params[name] = {"kernel": kernel, "bias": np.zeros((MEMBERS, fan_out), np.float32)}
    return params


def apply_head(
    params: Any,
    features: Float[Array, "tiles dimensions"],
    tiles: Float[Array, "tiles 4"],
    boxes: Float[Array, "boxes 4"],
    dropout: DropoutBits | None = None,
) -> tuple[Float[Array, "boxes logits"], Float[Array, "tiles classes"]]:
    """One member's logits for the boxes of one image, and for its tiles."""
    one = partial(TileHead(len(params["shown"]["bias"])).apply, {"params": params}, features, tiles)
    outputs: Any = jax.vmap(one, out_axes=(0, None))(boxes, dropout)
    return outputs


@jax.jit
def score_tiles(
    members: Any,
    features: Float[Array, "tiles dimensions"],
    tiles: Float[Array, "tiles 4"],
    boxes: Float[Array, "boxes 4"],
) -> Float[Array, "boxes logits"]:
    """The members' mean probabilities."""
    logits, _ = jax.vmap(apply_head, (0, None, None, None))(members, features, tiles, boxes)
    return jax.nn.softmax(logits).mean(0)
