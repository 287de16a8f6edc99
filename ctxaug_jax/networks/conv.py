"""Convolution, in the form that suits the back end.

Accelerators get XLA's own convolution in bfloat16. On the CPU that is far slower than XLA's matrix
product, above all for gradients and small maps, so there a convolution is rewritten as products.
"""

from functools import partial, reduce

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from ctxaug_jax.networks import winograd
from ctxaug_jax.networks.backend import apply_kernel, on_cpu
from ctxaug_jax.networks.products import product

FeatureMap = Float[Array, "batch _ _ _"]

# With fewer input channels, rearranging the input costs more than the product saves.
_MIN_PRODUCT_CHANNELS = 32
# Up to this side, a product in bfloat16 is faster than Winograd's, which needs float32's digits.
_MAX_BFLOAT16_SIDE = 6
_LAYOUT = ("NHWC", "HWIO", "NHWC")


def convolve(
    x: Float[Array, "batch height width inputs"],
    kernel: Float[Array, "size size inputs outputs"],
    stride: int = 1,
) -> Float[Array, "batch rows columns outputs"]:
    """Convolve with an odd kernel, zero-padded by `size // 2` on each side as PyTorch does."""
    size, _, inputs, outputs = kernel.shape
    if on_cpu() and size == 1:
        return product(x[:, ::stride, ::stride], kernel[0, 0])
    if on_cpu() and inputs >= _MIN_PRODUCT_CHANNELS:
        fits_winograd = size == 3 and stride == 1 and outputs >= _MIN_PRODUCT_CHANNELS
        fits_winograd &= x.dtype != jnp.bfloat16 or x.shape[1] > _MAX_BFLOAT16_SIDE
        if fits_winograd and (tile := winograd.best_tile(*x.shape[:3])):
            dtype = jnp.promote_types(x.dtype, jnp.float32)
            return winograd.convolve(x.astype(dtype), kernel.astype(dtype), tile)
        return product(_patches(x, size, stride), kernel.reshape(-1, outputs))
    padding = [(size // 2, size // 2)] * 2
    return jax.lax.conv_general_dilated(x, kernel, (stride, stride), padding, None, None, _LAYOUT)


def _patches(
    x: Float[Array, "batch height width inputs"], size: int, stride: int
) -> Float[Array, "batch rows columns patch"]:
    _, height, width, _ = x.shape
    padded = jnp.pad(x, [(0, 0), (size // 2, size // 2), (size // 2, size // 2), (0, 0)])
    shifts = [(down, right) for down in range(size) for right in range(size)]
    return jnp.concatenate(
        [padded[:, i : i + height : stride, j : j + width : stride] for i, j in shifts], axis=-1
    )


def max_pool(
    x: Float[Array, "batch height width channels"],
) -> Float[Array, "batch rows columns channels"]:
    """ResNet's pooling: the largest of each 3 x 3 window, with a stride of 2."""
    if not on_cpu():
        return nn.max_pool(x, (3, 3), (2, 2), padding=((1, 1), (1, 1)))
    # The gradient of XLA's own pooling scatters one value at a time.
    _, height, width, _ = x.shape
    x = jnp.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)], constant_values=-jnp.inf)
    x = reduce(_larger, [x[:, i : i + height : 2] for i in range(3)])
    return reduce(_larger, [x[:, :, j : j + width : 2] for j in range(3)])


def _larger(a: Array, b: Array) -> Array:
    return jnp.where(a >= b, a, b)


def downsample_conv(
    x: Float[Array, "batch height width inputs"], kernel: Float[Array, "4 4 inputs outputs"]
) -> Float[Array, "batch height//2 width//2 outputs"]:
    """pix2pix's way down: a 4 x 4 convolution with a stride of 2, zero-padded by 1."""
    if not on_cpu():
        return jax.lax.conv_general_dilated(x, kernel, (2, 2), [(1, 1)] * 2, None, None, _LAYOUT)
    # On blocks of 2 x 2 pixels it has a stride of 1, and its gradients need no strided scatter.
    batch, height, width, inputs = x.shape
    x = jnp.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)])
    x = x.reshape(batch, height // 2 + 1, 2, width // 2 + 1, 2 * inputs).swapaxes(2, 3)
    x = x.reshape(batch, height // 2 + 1, width // 2 + 1, 4 * inputs)
    kernel = kernel.reshape(2, 2, 2, 2, inputs, -1).swapaxes(1, 2).reshape(2, 2, 4 * inputs, -1)
    if inputs >= _MIN_PRODUCT_CHANNELS and height % 4 == width % 4 == 0:
        return winograd.convolve_pairs(x, kernel)
    windows = [x[:, :-1, :-1], x[:, :-1, 1:], x[:, 1:, :-1], x[:, 1:, 1:]]
    return product(jnp.concatenate(windows, axis=-1), kernel.reshape(16 * inputs, -1))


def upsample_conv(
    x: Float[Array, "batch height width inputs"], kernel: Float[Array, "4 4 inputs outputs"]
) -> Float[Array, "batch 2*height 2*width outputs"]:
    """pix2pix's way up: the transpose of such a convolution."""
    batch, height, width, _ = x.shape
    result = jax.ShapeDtypeStruct((batch, 2 * height, 2 * width, kernel.shape[-1]), x.dtype)
    return jax.linear_transpose(lambda y: downsample_conv(y, kernel.mT), result)(x)[0]


class Resample(nn.Module):
    """A 3 x 3 convolution and then 2 x 2 averaging, or with `up`, one that follows 2 x 2 repeating.

    Either pair is one 4 x 4 kernel with a stride of 2, as in pix2pix, and costs as little. Free
    kernels of that size paint a checkerboard, in images and in gradients.
    """

    features: int
    up: bool = False

    @nn.compact
    def __call__(
        self, x: Float[Array, "batch height width inputs"]
    ) -> Float[Array, "batch rows columns features"]:
        init = nn.initializers.variance_scaling(2, "fan_in", "normal")
        small = self.param("kernel", init, (3, 3, x.shape[-1], self.features))
        wide = jnp.pad(small, [(1, 1), (1, 1), (0, 0), (0, 0)])
        kernel = wide[:-1, :-1] + wide[:-1, 1:] + wide[1:, :-1] + wide[1:, 1:]
        layer, kernel = (upsample_conv, kernel) if self.up else (downsample_conv, kernel / 4)
        y = apply_kernel(layer, x, kernel)
        return add_bias(y, self.param("bias", nn.initializers.zeros, (self.features,)))


class Conv(nn.Module):
    """A square convolution with float32 weights that computes in the type of its input."""

    features: int
    size: int = 3
    stride: int = 1
    use_bias: bool = False
    kernel_init: nn.initializers.Initializer = nn.initializers.he_normal()
    bias_init: nn.initializers.Initializer = nn.initializers.zeros

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "batch height width inputs"],
        scale: Float[Array, " features"] | None = None,
    ) -> Float[Array, "batch rows columns features"]:
        """A `scale` for each output is folded into the kernel."""
        shape = (self.size, self.size, x.shape[-1], self.features)
        kernel = self.param("kernel", self.kernel_init, shape)
        if scale is not None:
            kernel = kernel * scale[None, None, None]
        y = apply_kernel(partial(convolve, stride=self.stride), x, jnp.asarray(kernel))
        if self.use_bias:
            y = add_bias(y, self.param("bias", self.bias_init, (self.features,)))
        return y


def add_bias(y: Array, bias: ArrayLike) -> Array:
    """In float32, so that its gradient is summed in that."""
    return (y + jnp.reshape(bias, (1, 1, 1, -1))).astype(y.dtype)
