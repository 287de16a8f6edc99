"""A narrow feature pyramid network (FPN; Lin et al., 2017), with one head for all its levels."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from ctxaug_jax.networks.conv import Conv, FeatureMap

_FIRST_OBJECT_LOGIT = -4.0  # nearly every anchor is background


class ConvLayerNorm(nn.Module):
    """A convolution and a layer norm, which has no statistics to differ between maps."""

    width: int
    size: int = 3
    stride: int = 1

    @nn.compact
    def __call__(self, x: FeatureMap) -> FeatureMap:
        x = Conv(self.width, self.size, self.stride, name="conv")(x)
        return nn.LayerNorm(dtype=x.dtype, name="norm")(x)


class DetectionHead(nn.Module):
    """Class logits for each cell, and box offsets and an objectness logit for each anchor.

    Sharing the classes among a cell's anchors lets every object of a class train the same weights.
    """

    classes: int
    anchors_per_cell: int

    @nn.compact
    def __call__(self, x: FeatureMap) -> FeatureMap:
        init = nn.initializers.normal(0.01)
        hidden = nn.relu(ConvLayerNorm(x.shape[-1], name="hidden")(x))
        outputs = self.classes + 5 * self.anchors_per_cell
        y = Conv(outputs, use_bias=True, kernel_init=init, name="output")(hidden)
        cls_logits = y[..., None, : self.classes]
        per_anchor = y[..., self.classes :].reshape(*x.shape[:3], self.anchors_per_cell, 5)
        logits = cls_logits + per_anchor[..., 4:] + _FIRST_OBJECT_LOGIT
        cells = jnp.concatenate(
            [per_anchor[..., :4], logits, jnp.zeros_like(per_anchor[..., 4:])], axis=-1
        )
        return cells.reshape(*x.shape[:3], -1)


class FPN(nn.Module):
    """A stand-in for `BlitzNet`, with outputs in the same layout."""

    classes: int
    anchors_per_cell: int
    levels: int
    width: int

    @nn.compact
    def __call__(self, stages: list[FeatureMap], train: bool) -> list[FeatureMap]:
        maps = [
            ConvLayerNorm(self.width, 1, name=f"side{n}")(stage) for n, stage in enumerate(stages)
        ]
        while len(maps) < self.levels:
            maps.append(
                ConvLayerNorm(self.width, stride=2, name=f"down{len(maps)}")(nn.relu(maps[-1]))
            )
        for level in reversed(range(len(maps) - 1)):
            above = jax.image.resize(maps[level + 1], maps[level].shape, "bilinear")
            maps[level] = ConvLayerNorm(self.width, name=f"up{level}")(nn.relu(maps[level] + above))
        head = DetectionHead(self.classes, self.anchors_per_cell, name="head")
        return [head(nn.relu(one)) for one in maps[: self.levels]]
