"""pix2pix's N-layer patch critic, and the losses of WGAN-GP."""

from collections.abc import Callable, Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ctxaug_jax.gan.conditioning import Map, Modulations, modulate
from ctxaug_jax.gan.generator import layer_widths
from ctxaug_jax.gan.settings import CriticSettings
from ctxaug_jax.loaders.layouts import Layout
from ctxaug_jax.networks.backend import compute_dtype
from ctxaug_jax.networks.conv import Conv, Resample

Images = Float[Array, "batch size size 3"]


class Critic(nn.Module):
    """Scores images with values from -1 to 1: higher for real ones.

    It has no batch norm, since the gradient penalty holds for each image alone.

    Attributes:
        classes: How many there are, or 0 for a critic that doesn't see the layout.
        size: The side of an image.
        settings: Its shape.
    """

    classes: int
    size: int
    settings: CriticSettings = CriticSettings()

    @nn.compact
    def read(self, layout: Layout) -> list[Map]:
        """What modulates each layer. Real and generated images of one layout share it."""
        if not self.classes:
            return []
        widths = layer_widths(self.settings.width, self.settings.layers)
        modulations = Modulations(self.classes, self.size, widths, name="modulations")
        return [0.5 * one for one in modulations(layout)]

    @nn.compact
    def patches(
        self, images: Images, reading: Sequence[Map], train: bool = False
    ) -> Float[Array, "batch rows columns"]:
        """A score for each patch. With `train`, spectral norm refines its estimates."""

        def run(layer: nn.Module, x: Map) -> Map:
            if self.settings.spectral_norm:
                return nn.SpectralNorm(layer, name=f"{layer.name}_norm")(x, update_stats=train)
            return layer(x)

        x = images.astype(compute_dtype())
        for level, width in enumerate(layer_widths(self.settings.width, self.settings.layers)):
            x = run(Resample(width, name=f"down{level}"), x)
            x = nn.leaky_relu(modulate(x, reading[level]) if reading else x, 0.2)
        x = nn.leaky_relu(run(Conv(x.shape[-1], use_bias=True, name="mix"), x), 0.2)
        return run(Conv(1, 1, name="output"), x)[..., 0].astype(jnp.float32)

    def score(
        self, images: Images, reading: Sequence[Map], train: bool = False
    ) -> Float[Array, " batch"]:
        patches = self.patches(images, reading, train)
        # Over the root of their number, the gradient starts near the norm that the penalty wants.
        return patches.sum(axis=(1, 2)) / patches.shape[1]

    def __call__(self, images: Images, layout: Layout) -> Float[Array, " batch"]:
        return self.score(images, self.read(layout))


def gradient_penalty(
    score: Callable[[Images], Float[Array, " batch"]],
    real: Images,
    fake: Images,
    key: Array,
    one_sided: bool = False,
) -> Float[Array, ""]:
    """How far the gradient's norm is from 1, squared, at a random point between each pair."""
    between = fake + jax.random.uniform(key, (len(real), 1, 1, 1)) * (real - fake)
    slopes = jax.grad(lambda images: score(images).sum())(between)
    excess = jnp.sqrt((slopes**2).sum(axis=(1, 2, 3)) + 1e-12) - 1
    return jnp.mean((jnp.maximum(excess, 0) if one_sided else excess) ** 2)
