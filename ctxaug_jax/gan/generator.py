"""A U-Net in the style of pix2pix, from noise and a layout to an image."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ctxaug_jax.gan.conditioning import MaskEncoder, Modulations, SoftLayout, modulate
from ctxaug_jax.gan.settings import GeneratorSettings
from ctxaug_jax.loaders.layouts import Layout
from ctxaug_jax.networks.backend import compute_dtype
from ctxaug_jax.networks.conv import FeatureMap, Resample

_SCENE_NOISE, _OBJECT_NOISE = 64, 8
_LAYOUT_CHANNELS = 7
_SMALLEST_SIDE = 4
# At full strength, pixel noise takes the generator thousands of steps to learn to ignore.
_PIXEL_NOISE = 0.1


class Latents(NamedTuple):
    """The latent variables: standard normal values at three scales."""

    scene: Float[Array, "*batch scene"]
    objects: Float[Array, "*batch slots object"]
    pixels: Float[Array, "*batch size size 1"]


def sample_latents(key: Array, layout: Layout, size: int) -> Latents:
    """Noise for one layout, or for a batch of them."""
    *batch, slots = layout.labels.shape
    shapes = (_SCENE_NOISE,), (slots, _OBJECT_NOISE), (size, size, 1)
    keys = jax.random.split(key, len(shapes))
    return Latents(*(jax.random.normal(k, (*batch, *s)) for k, s in zip(keys, shapes, strict=True)))


def layer_widths(width: int, layers: int) -> list[int]:
    return [width * min(2**layer, 4) for layer in range(layers)]


class Generator(nn.Module):
    """Draws images with values from -1 to 1. Each depends on its own noise and layout alone."""

    classes: int
    settings: GeneratorSettings = GeneratorSettings()

    @nn.compact
    def __call__(self, latents: Latents, layout: Layout) -> Float[Array, "batch size size 3"]:
        size, dtype = self.settings.size, compute_dtype()
        widths = layer_widths(self.settings.width, (size // _SMALLEST_SIDE).bit_length() - 1)
        features, modulations = self._embed_layout(layout, latents, widths[:-1])
        x = jnp.concatenate([(_PIXEL_NOISE * latents.pixels).astype(dtype), *features], axis=-1)
        skips = []
        for level, width in enumerate(widths):
            x = nn.leaky_relu(Resample(width, name=f"down{level}")(x), 0.2)
            skips.append(x)

        # A patch of noise says nothing of the whole, such as where the horizon is. This does. It
        # has no constant part, since a patch critic can't tell if all images share one design.
        x += nn.DenseGeneral(x.shape[1:], use_bias=False, name="scene")(latents.scene).astype(dtype)
        style = nn.leaky_relu(nn.Dense(widths[-1], name="style")(latents.scene), 0.2)
        for level in reversed(range(len(widths) - 1)):
            x = Resample(widths[level], up=True, name=f"up{level}")(x)
            zeros = nn.initializers.zeros
            affine = nn.Dense(2 * widths[level], kernel_init=zeros, name=f"tone{level}")
            by = affine(style).astype(dtype)[:, None, None] + (
                modulations[level] if modulations else 0
            )
            x = modulate(nn.RMSNorm(dtype=dtype, use_scale=False)(x), by)
            x = jnp.concatenate([nn.leaky_relu(x, 0.2), skips[level]], axis=-1)
        return jnp.tanh(0.25 * Resample(3, up=True, name="output")(x).astype(jnp.float32))

    def _embed_layout(
        self, layout: Layout, latents: Latents, widths: list[int]
    ) -> tuple[list[FeatureMap], list[FeatureMap]]:
        """What joins the noise, and what modulates each layer on the way up."""
        size, kind = self.settings.size, self.settings.conditioning
        if kind == "none":
            return [], []
        if kind == "mask":
            return [MaskEncoder(size, _LAYOUT_CHANNELS, name="encoder")(layout)], []
        encoder = SoftLayout(self.classes, size, _LAYOUT_CHANNELS, name="encoder")
        modulations = Modulations(self.classes, size, widths, name="modulations")
        return [encoder(layout, latents.objects)], modulations(layout, latents.objects)
