"""The two critics: heads on a frozen ResNet, as in Projected GAN, and pix2pix's patch critic.

Both turn images into a list of `features`, and give a map of `logits` for each of those, higher for
real images. Neither has batch norm, since the gradient penalty holds for each image alone.
"""

from collections.abc import Sequence
from dataclasses import replace

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ctxaug_jax.gan.conditioning import Modulations, modulate
from ctxaug_jax.gan.generator import layer_widths
from ctxaug_jax.gan.settings import CriticSettings
from ctxaug_jax.loaders.layouts import Layout
from ctxaug_jax.networks.backend import compute_dtype
from ctxaug_jax.networks.conv import Conv, FeatureMap, Resample
from ctxaug_jax.networks.resnet import Architecture, ResNet, normalise

Images = Float[Array, "batch size size 3"]
Features = Sequence[FeatureMap]
Logits = Float[Array, "batch _ _"]

_HEADS = 4


class Critic(nn.Module):
    """pix2pix's N-layer patch critic, of images with values from -1 to 1.

    Attributes:
        classes: How many there are, or 0 for a critic that doesn't see the layout.
        size: The side of an image.
        settings: Its shape.
    """

    classes: int
    size: int
    settings: CriticSettings = CriticSettings()

    @property
    def widths(self) -> list[int]:
        return layer_widths(self.settings.width, self.settings.layers)

    def features(self, images: Images) -> list[FeatureMap]:
        return [images]

    def standardise(self, features: Features, real: Features) -> list[FeatureMap]:
        return list(features)

    @nn.compact
    def embed(self, layout: Layout) -> list[FeatureMap]:
        """What modulates each level. Real and generated images of one layout share it."""
        if not self.classes:
            return []
        modulations = Modulations(self.classes, self.size, self.widths, name="modulations")
        return [0.5 * one for one in modulations(layout)]

    @nn.compact
    def logits(self, features: Features, embedding: Features, train: bool = False) -> list[Logits]:
        """With `train`, spectral norm refines its estimates."""
        x = features[0].astype(compute_dtype())
        for level, width in enumerate(self.widths):
            x = self._run(Resample(width, name=f"down{level}"), x, train)
            x = nn.leaky_relu(modulate(x, embedding[level]) if embedding else x, 0.2)
        return [self._output(x, "", train)]

    def __call__(self, images: Images, layout: Layout) -> Float[Array, " batch"]:
        features = self.features(images)
        return score(self.logits(self.standardise(features, features), self.embed(layout)))

    def _output(self, x: FeatureMap, prefix: str, train: bool) -> Logits:
        x = self._run(Conv(x.shape[-1], use_bias=True, name=f"{prefix}mix"), x, train)
        x = self._run(Conv(1, 1, name=f"{prefix}output"), nn.leaky_relu(x, 0.2), train)
        return x[..., 0].astype(jnp.float32)

    def _run(self, layer: nn.Module, x: FeatureMap, train: bool) -> FeatureMap:
        if self.settings.spectral_norm:
            return nn.SpectralNorm(layer, name=f"{layer.name}_norm")(x, update_stats=train)
        return layer(x)


class ProjectedCritic(Critic):
    """A head on each of four maps of a frozen ResNet (Sauer et al., 2021)."""

    architecture: Architecture = Architecture((2, 2, 2, 2), bottleneck=False)

    @property
    def widths(self) -> list[int]:
        return [self.settings.width, *[2 * self.settings.width] * (_HEADS - 1)]

    @nn.compact
    def features(self, images: Images) -> list[FeatureMap]:
        """Maps with a half, a quarter, an eighth and a sixteenth of the images' side."""
        pixels, stages = 127.5 * (images + 1), _HEADS - 1
        if self.settings.upsample:
            pixels = jax.image.resize(pixels, (len(pixels), *[2 * self.size] * 2, 3), "bilinear")
            stages += 1
        shape = replace(self.architecture, blocks=self.architecture.blocks[:stages])
        maps = ResNet(shape, with_stem=True, name="backbone")(normalise(pixels))
        return [one.astype(jnp.float32) for one in maps.values()][-_HEADS:]

    def standardise(self, features: Features, real: Features) -> list[FeatureMap]:
        """Each channel by its mean and variance in a batch of real images."""
        results = []
        for x, reference in zip(features, real, strict=True):
            mean, var = (f(reference, (0, 1, 2), keepdims=True) for f in (jnp.mean, jnp.var))
            # A channel may be silent in a whole batch.
            results.append((x - mean) * jax.lax.rsqrt(var + 0.1 * var.mean() + 1e-8))
        return results

    @nn.compact
    def logits(self, features: Features, embedding: Features, train: bool = False) -> list[Logits]:
        results = []
        for level, (x, width) in enumerate(zip(features, self.widths, strict=True)):
            head = f"head{level}_"
            x = self._run(Conv(width, 1, name=f"{head}input"), x.astype(compute_dtype()), train)
            x = nn.leaky_relu(modulate(x, embedding[level]) if embedding else x, 0.2)
            for below in range(level + 1, _HEADS):
                down = Resample(self.widths[below], name=f"{head}down{below}")
                x = nn.leaky_relu(self._run(down, x, train), 0.2)
            results.append(self._output(x, head, train))
        return results


def score(logits: Sequence[Logits]) -> Float[Array, " batch"]:
    """One number for each image."""
    # Over the root of their number, the gradient starts near the norm that the penalty wants.
    return jnp.stack([one.sum(axis=(1, 2)) / one.shape[1] for one in logits]).sum(axis=0)
