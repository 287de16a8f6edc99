"""ResNet, laid out so that timm's and torchvision's weights load into it."""

from dataclasses import dataclass

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Num

from ctxaug_jax.networks.conv import Conv, compute_dtype, max_pool

IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32) * 255
IMAGENET_STD = np.array([0.229, 0.224, 0.225], np.float32) * 255
_MOMENTUM, _EPSILON = 0.9, 1e-5


@dataclass(frozen=True)
class Architecture:
    """The shape of a ResNet.

    Attributes:
        blocks: The number of blocks in each stage.
        bottleneck: Whether a block has three convolutions, as from ResNet-50 on, or two.
        width: The channels of the stem. Each stage doubles them.
    """

    blocks: tuple[int, ...]
    bottleneck: bool
    width: int = 64


def normalise(pixels: Num[Array, "*axes 3"]) -> Float[Array, "*axes 3"]:
    """RGB from 0 to 255 as ImageNet networks expect it, in the back end's type for activations."""
    mean, std = (jnp.broadcast_to(v, pixels.shape) for v in (IMAGENET_MEAN, IMAGENET_STD))
    return ((pixels - mean) / std).astype(compute_dtype())


class BatchNorm(nn.Module):
    """Flax's batch norm as one scale and shift, so that its gradient keeps no copy of the input."""

    @nn.compact
    def __call__(
        self, x: Float[Array, "batch height width channels"], train: bool
    ) -> Float[Array, "batch height width channels"]:
        shape, exact = x.shape[-1:], x.astype(jnp.float32)
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, shape)
        running_var = self.variable("batch_stats", "var", jnp.ones, shape)
        mean, var = running_mean.value, running_var.value
        if train:
            mean = exact.mean((0, 1, 2))
            var = jnp.maximum((exact**2).mean((0, 1, 2)) - mean**2, 0)
        if train and not self.is_initializing():
            running_mean.value += (1 - _MOMENTUM) * (mean - running_mean.value)
            running_var.value += (1 - _MOMENTUM) * (var - running_var.value)
        scale = self.param("scale", nn.initializers.ones, shape) * jax.lax.rsqrt(var + _EPSILON)
        shift = self.param("bias", nn.initializers.zeros, shape) - mean * scale
        return (exact * scale[None, None, None] + shift[None, None, None]).astype(x.dtype)


class ConvNorm(nn.Module):
    """A convolution and its batch norm, whose statistics move only when `train` is true."""

    features: int
    size: int = 3
    stride: int = 1

    @nn.compact
    def __call__(
        self, x: Float[Array, "batch height width inputs"], train: bool
    ) -> Float[Array, "batch rows columns features"]:
        x = Conv(self.features, self.size, self.stride, name="conv")(x)
        return BatchNorm(name="norm")(x, train)


class Block(nn.Module):
    """A residual block. A bottleneck puts out four times `width` channels."""

    width: int
    bottleneck: bool
    stride: int = 1

    @nn.compact
    def __call__(
        self, x: Float[Array, "batch height width inputs"], train: bool
    ) -> Float[Array, "batch rows columns features"]:
        if self.bottleneck:
            layers = [(self.width, 1, 1), (self.width, 3, self.stride), (4 * self.width, 1, 1)]
        else:
            layers = [(self.width, 3, self.stride), (self.width, 3, 1)]
        y = x
        for number, layer in enumerate(layers, 1):
            y = ConvNorm(*layer, name=f"layer{number}")(y if number == 1 else nn.relu(y), train)
        if self.stride != 1 or x.shape[-1] != y.shape[-1]:
            x = ConvNorm(y.shape[-1], 1, self.stride, name="shortcut")(x, train)
        return nn.relu(x + y)


class ResNet(nn.Module):
    """Maps normalised images to `{"stage1": ..., "stage4": ...}`, at strides 4, 8, 16 and 32.

    Attributes:
        architecture: Its shape.
        frozen: Names of parts (`stem`, `stage1`, ...) whose batch norm never trains. Hold their
            weights fixed with `create_state(frozen=...)`; no gradient is then computed for them.
    """

    architecture: Architecture
    frozen: tuple[str, ...] = ()

    @nn.compact
    def __call__(
        self, x: Float[Array, "batch height width 3"], train: bool = False
    ) -> dict[str, Float[Array, "batch _ _ _"]]:
        shape = self.architecture
        x = ConvNorm(shape.width, 7, 2, name="stem")(x, train and "stem" not in self.frozen)
        x = nn.relu(max_pool(x))
        maps = {}
        for index, count in enumerate(shape.blocks):
            stage = f"stage{index + 1}"
            for number in range(count):
                stride = 2 if index and not number else 1
                name = f"{stage}_block{number}"
                block = Block(shape.width << index, shape.bottleneck, stride, name=name)
                x = block(x, train and stage not in self.frozen)
            maps[stage] = x
        return maps


def first_parts(stages: int) -> tuple[str, ...]:
    """The names of the stem and the first `stages` stages; none at all for 0."""
    return ("stem", *(f"stage{n + 1}" for n in range(stages))) if stages else ()
