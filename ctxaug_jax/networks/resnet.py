"""ResNet, laid out so that timm's and torchvision's weights load into it."""

from dataclasses import dataclass

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Num

from ctxaug_jax.networks.backend import compute_dtype, frozen_backbone_dtype, on_cpu
from ctxaug_jax.networks.conv import Conv, add_bias, max_pool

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


#: Within `with batch_norm_groups(n):`, batch norm takes its statistics from each of n equal parts
#: of the batch. With a part for each device, no device waits for another.
batch_norm_groups = jax.make_user_context(1)


class BatchNorm(nn.Module):
    """Flax's batch norm as one scale and shift, so that its gradient keeps no copy of the input."""

    features: int

    def setup(self) -> None:
        shape = (self.features,)
        self.mean = self.variable("batch_stats", "mean", jnp.zeros, shape)
        self.var = self.variable("batch_stats", "var", jnp.ones, shape)
        self.scale = self.param("scale", nn.initializers.ones, shape)
        self.bias = self.param("bias", nn.initializers.zeros, shape)

    def __call__(
        self, x: Float[Array, "batch height width channels"], train: bool
    ) -> Float[Array, "batch height width channels"]:
        if not train:
            scale, shift = (one[None, None, None] for one in self.frozen())
            return (x * scale + shift).astype(x.dtype)
        groups = x.astype(jnp.float32).reshape(batch_norm_groups.value, -1, *x.shape[1:])
        mean = groups.mean((1, 2, 3))
        var = jnp.maximum((groups**2).mean((1, 2, 3)) - mean**2, 0)
        if not self.is_initializing():
            self.mean.value += (1 - _MOMENTUM) * (mean.mean(0) - self.mean.value)
            self.var.value += (1 - _MOMENTUM) * (var.mean(0) - self.var.value)
        scale, shift = (one[:, None, None, None] for one in self._affine(mean, var))
        return (groups * scale + shift).reshape(x.shape).astype(x.dtype)

    def frozen(self) -> tuple[Array, Array]:
        """The scale and the shift of each channel, by the running statistics."""
        scale, shift = self._affine(self.mean.value[None], self.var.value[None])
        return scale[0], shift[0]

    def _affine(self, mean: ArrayLike, var: ArrayLike) -> tuple[Array, Array]:
        scale = self.scale[None] * jax.lax.rsqrt(var + _EPSILON)
        return scale, self.bias[None] - mean * scale


class ConvNorm(nn.Module):
    """A convolution and its batch norm, whose statistics move only when `train` is true."""

    features: int
    size: int = 3
    stride: int = 1

    @nn.compact
    def __call__(
        self, x: Float[Array, "batch height width inputs"], train: bool
    ) -> Float[Array, "batch rows columns features"]:
        conv = Conv(self.features, self.size, self.stride, name="conv")
        norm = BatchNorm(self.features, name="norm")
        if train or on_cpu():
            return norm(conv(x), train)
        scale, shift = norm.frozen()  # Folded in, it leaves a form that cuDNN fuses.
        return add_bias(conv(x, scale), shift)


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
        y, dtype = x, x.dtype  # On a CPU, a layer gives float32 for bfloat16 too.
        for number, layer in enumerate(layers, 1):
            y = y if number == 1 else nn.relu(y).astype(dtype)
            y = ConvNorm(*layer, name=f"layer{number}")(y, train)
        if self.stride != 1 or x.shape[-1] != y.shape[-1]:
            x = ConvNorm(y.shape[-1], 1, self.stride, name="shortcut")(x, train)
        return nn.relu(x + y).astype(dtype)


class ResNet(nn.Module):
    """Maps normalised images to `{"stage1": ..., "stage4": ...}`, at strides 4, 8, 16 and 32.

    Attributes:
        architecture: Its shape.
        frozen: Names of parts (`stem`, `stage1`, ...) whose batch norm never trains. Hold their
            weights fixed with `create_state(frozen=...)`; no gradient is then computed for them.
        with_stem: Put the stem's map first, as `stem`, at a stride of 2.
        bfloat16: Run the stages in it also on a CPU that has it. Gradients would be slow.
    """

    architecture: Architecture
    frozen: tuple[str, ...] = ()
    with_stem: bool = False
    bfloat16: bool = False

    @nn.compact
    def __call__(
        self, x: Float[Array, "batch height width 3"], train: bool = False
    ) -> dict[str, Float[Array, "batch _ _ _"]]:
        shape = self.architecture
        x = ConvNorm(shape.width, 7, 2, name="stem")(x, train and "stem" not in self.frozen)
        maps = {"stem": nn.relu(x)} if self.with_stem else {}
        dtype = x.dtype
        x = nn.relu(max_pool(x)).astype(frozen_backbone_dtype() if self.bfloat16 else dtype)
        for index, count in enumerate(shape.blocks):
            stage = f"stage{index + 1}"
            for number in range(count):
                stride = 2 if index and not number else 1
                name = f"{stage}_block{number}"
                block = Block(shape.width << index, shape.bottleneck, stride, name=name)
                x = block(x, train and stage not in self.frozen)
            maps[stage] = x.astype(dtype)
        return maps


def first_stages(stages: int) -> tuple[str, ...]:
    """The names of the stem and the first `stages` stages; none at all for 0."""
    return ("stem", *(f"stage{n + 1}" for n in range(stages))) if stages else ()
