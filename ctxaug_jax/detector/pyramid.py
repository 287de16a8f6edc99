"""A narrow feature pyramid with one head for all its maps: cheap, and quick to learn."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from ctxaug_jax.detector.blitznet import Map
from ctxaug_jax.networks.conv import Conv

_FIRST_OBJECT_LOGIT = -4.0  # nearly every anchor is background


class Layer(nn.Module):
    """A convolution and a layer norm, which has no statistics to differ between maps."""

    width: int
    size: int = 3
    stride: int = 1

    @nn.compact
    def __call__(self, x: Map) -> Map:
        x = Conv(self.width, self.size, self.stride, name="conv")(x)
        return nn.LayerNorm(dtype=x.dtype, name="norm")(x)


class Head(nn.Module):
    """Says what a cell shows, then for each anchor whether it fits and how to move it.

    Sharing the classes among a cell's anchors lets every object of a class train the same weights.
    """

    classes: int
    anchors_per_cell: int

    @nn.compact
    def __call__(self, x: Map) -> Map:
        init = nn.initializers.normal(0.01)
        hidden = nn.relu(Layer(x.shape[-1], name="hidden")(x))
        outputs = self.classes + 5 * self.anchors_per_cell
        y = Conv(outputs, use_bias=True, kernel_init=init, name="output")(hidden)
        what = y[..., None, : self.classes]
        where = y[..., self.classes :].reshape(*x.shape[:3], self.anchors_per_cell, 5)
        logits = what + where[..., 4:] + _FIRST_OBJECT_LOGIT
        cells = jnp.concatenate([where[..., :4], logits, jnp.zeros_like(where[..., 4:])], axis=-1)
        return cells.reshape(*x.shape[:3], -1)


class Pyramid(nn.Module):
    """A stand-in for `BlitzNet`, with outputs in the same layout."""

    classes: int
    anchors_per_cell: int
    levels: int
    width: int

    @nn.compact
    def __call__(self, stages: list[Map], train: bool) -> list[Map]:
        maps = [Layer(self.width, 1, name=f"side{n}")(stage) for n, stage in enumerate(stages)]
        while len(maps) < self.levels:
            maps.append(Layer(self.width, stride=2, name=f"down{len(maps)}")(nn.relu(maps[-1])))
        for level in reversed(range(len(maps) - 1)):
            above = jax.image.resize(maps[level + 1], maps[level].shape, "bilinear")
            maps[level] = Layer(self.width, name=f"up{level}")(nn.relu(maps[level] + above))
        head = Head(self.classes, self.anchors_per_cell, name="head")
        return [head(nn.relu(one)) for one in maps[: self.levels]]
