"""The layers that BlitzNet puts on its backbone (Dvornik et al., 2017), for detection alone."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from ctxaug_jax.networks.conv import Conv, FeatureMap
from ctxaug_jax.networks.resnet import Block, ConvNorm


class ResSkip(nn.Module):
    """Brings a coarse map up to the size of a finer one, and refines it with that one's detail."""

    width: int

    @nn.compact
    def __call__(self, coarse: FeatureMap, skip: FeatureMap, train: bool) -> FeatureMap:
        coarse = jax.image.resize(coarse, (*skip.shape[:3], coarse.shape[3]), "bilinear")
        x = jnp.concatenate([coarse, skip], axis=-1)
        x = nn.relu(ConvNorm(self.width, 1, name="layer1")(x, train))
        x = nn.relu(ConvNorm(self.width, 3, name="layer2")(x, train))
        return nn.relu(coarse + ConvNorm(coarse.shape[3], 1, name="layer3")(x, train))


class BlitzNet(nn.Module):
    """Extra stages down to a single cell, ResSkip blocks back up, and a head for each map.

    It returns `levels` maps, finest first. For each of its anchors in turn, a cell holds 4
    offsets, the classes' logits and the background's.
    """

    classes: int
    anchors_per_cell: int
    levels: int
    width: int

    @nn.compact
    def __call__(self, stages: list[FeatureMap], train: bool) -> list[FeatureMap]:
        maps = list(stages)
        while len(maps) < max(self.levels, len(stages) + 1):
            x = Block(self.width, True, 2, name=f"down{len(maps)}_block0")(maps[-1], train)
            maps.append(Block(self.width, True, name=f"down{len(maps)}_block1")(x, train))
        maps[-1] = maps[-1].mean(axis=(1, 2), keepdims=True)
        for level in reversed(range(len(maps) - 1)):
            maps[level] = ResSkip(self.width, name=f"up{level}")(
                maps[level + 1], maps[level], train
            )
        outputs, init = self.anchors_per_cell * (self.classes + 5), nn.initializers.normal(0.001)
        return [
            Conv(outputs, use_bias=True, kernel_init=init, name=f"head{level}")(maps[level])
            for level in range(self.levels)
        ]
