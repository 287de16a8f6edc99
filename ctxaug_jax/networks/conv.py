"""Convolution, and every choice that depends on the back end.

Accelerators get XLA's own convolution in bfloat16. On the CPU that is far slower than XLA's matrix
product, above all for gradients and small maps, so there a convolution is rewritten as products.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from ctxaug_jax.networks import winograd

# With fewer input channels, rearranging the input costs more than the product saves.
_MIN_PRODUCT_CHANNELS = 32


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def compute_dtype() -> DTypeLike:
    """The type of activations. Weights are always float32."""
    return jnp.float32 if on_cpu() else jnp.bfloat16


def convolve(
    x: Float[Array, "batch height width inputs"],
    kernel: Float[Array, "size size inputs outputs"],
    stride: int = 1,
) -> Float[Array, "batch rows columns outputs"]:
    """Convolve with an odd kernel, zero-padded by `size // 2` on each side as PyTorch does."""
    size, _, inputs, outputs = kernel.shape
    if on_cpu() and size == 1:
        return x[:, ::stride, ::stride] @ kernel[0, 0]
    if on_cpu() and inputs >= _MIN_PRODUCT_CHANNELS:
        fits_winograd = size == 3 and stride == 1 and outputs >= _MIN_PRODUCT_CHANNELS
        if fits_winograd and (tile := winograd.best_tile(*x.shape[:3])):
            return winograd.convolve(x, kernel, tile)
        return _patches(x, size, stride) @ kernel.reshape(-1, outputs)
    padding = [(size // 2, size // 2)] * 2
    return jax.lax.conv_general_dilated(
        x, kernel, (stride, stride), padding, dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


def _patches(
    x: Float[Array, "batch height width inputs"], size: int, stride: int
) -> Float[Array, "batch rows columns patch"]:
    _, height, width, _ = x.shape
    padded = jnp.pad(x, [(0, 0), (size // 2, size // 2), (size // 2, size // 2), (0, 0)])
    shifts = [(down, right) for down in range(size) for right in range(size)]
    return jnp.concatenate(
        [padded[:, i : i + height : stride, j : j + width : stride] for i, j in shifts], axis=-1
    )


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
        self, x: Float[Array, "batch height width inputs"]
    ) -> Float[Array, "batch rows columns features"]:
        shape = (self.size, self.size, x.shape[-1], self.features)
        y = convolve(x, self.param("kernel", self.kernel_init, shape).astype(x.dtype), self.stride)
        if self.use_bias:
            bias = self.param("bias", self.bias_init, (self.features,))
            y += bias.astype(x.dtype)[None, None, None]
        return y
