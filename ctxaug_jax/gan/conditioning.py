"""Layouts as feature maps: the paper's mask, and soft templates that have no outline to copy."""

from collections.abc import Sequence

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from ctxaug_jax.loaders.layouts import Layout
from ctxaug_jax.networks.backend import compute_dtype
from ctxaug_jax.networks.conv import Conv, FeatureMap

ObjectLatents = Float[Array, "batch slots latent"]

_CELLS = 6  # a template's rows and columns
_CHANNELS = 16
_BLUR = 0.6  # how far a cell spreads, in cells
# A template cell is seen by few examples, so it is given larger steps than a kernel.
_TEMPLATE_GAIN = 16.0


def box_mask(layout: Layout, side: int) -> Float[Array, "batch side side 1"]:
    """One where a pixel's centre is in a box, and zero elsewhere."""
    centres = ((jnp.arange(side) + 0.5) / side)[None, None, None]
    inside = (layout.boxes[..., :2, None] <= centres) & (centres < layout.boxes[..., 2:, None])
    covered = layout.valid[..., None, None] & inside[:, :, 1, :, None] & inside[:, :, 0, None, :]
    return covered.any(axis=1)[..., None].astype(compute_dtype())


def render_templates(
    templates: Float[Array, "batch slots cells cells channels"], layout: Layout, side: int
) -> Float[Array, "batch side side channels"]:
    """Stretch each object's template over its box, fading out around it, and add them up."""
    cells = templates.shape[2]
    corner = layout.boxes[..., :2, None, None]
    cell = (layout.boxes[..., 2:, None, None] - corner) / cells
    middles = corner + cell * (jnp.arange(cells) + 0.5).reshape(1, 1, 1, cells, 1)
    pixels = ((jnp.arange(side) + 0.5) / side).reshape(1, 1, 1, 1, side)
    # A cell is also spread over a pixel, so that a small object can't fall between two of them.
    spread = jnp.hypot(_BLUR * cell, 0.4 / side)
    weights = jnp.exp(-0.5 * ((pixels - middles) / spread) ** 2) * cell / spread
    weights *= layout.valid[..., None, None, None] / (2 * jnp.pi) ** 0.5
    across, down = (weights[:, :, axis].astype(templates.dtype) for axis in (0, 1))
    rows = jnp.einsum("bniy,bnijc->bnjyc", down, templates)
    return jnp.einsum("bnjx,bnjyc->byxc", across, rows)


class SoftLayout(nn.Module):
    """A feature map stamped from learned templates of the classes.

    A template says which part of an object a pixel shows, where a mask says only in or out.
    """

    classes: int
    side: int
    channels: int

    @nn.compact
    def __call__(self, layout: Layout, latents: ObjectLatents | None = None) -> FeatureMap:
        shape = (self.classes, _CELLS, _CELLS, self.channels)
        table = self.param("templates", nn.initializers.normal(1 / _TEMPLATE_GAIN), shape)
        templates = _TEMPLATE_GAIN * table[layout.labels]
        if latents is not None:  # what makes two objects of one class differ
            templates += 0.3 * nn.Dense(self.channels, name="vary")(latents)[:, :, None, None]
        return render_templates(templates.astype(compute_dtype()), layout, self.side)


class Modulations(nn.Module):
    """What `modulate` takes, for layers of these widths whose sides halve from `size` on."""

    classes: int
    size: int
    widths: Sequence[int]

    @nn.compact
    def __call__(self, layout: Layout, latents: ObjectLatents | None = None) -> list[FeatureMap]:
        x = SoftLayout(self.classes, self.size // 2, _CHANNELS, name="layout")(layout, latents)
        maps = []
        for level, width in enumerate(self.widths):
            if level:
                batch, side, _, channels = x.shape
                x = x.reshape(batch, side // 2, 2, side // 2, 2, channels).mean(axis=(2, 4))
            maps.append(Conv(2 * width, 1, name=f"level{level}")(x))
        return maps


class MaskEncoder(nn.Module):
    """The paper's conditioning: features of the boxes' mask, which knows nothing of classes."""

    side: int
    channels: int

    @nn.compact
    def __call__(self, layout: Layout) -> FeatureMap:
        x = Conv(self.channels, use_bias=True, name="hidden")(box_mask(layout, self.side))
        return Conv(self.channels, 1, name="output")(nn.leaky_relu(x, 0.2))


def modulate(x: FeatureMap, by: FeatureMap) -> FeatureMap:
    """Scale and shift each channel, by a map of twice as many."""
    scale, shift = jnp.split(by, 2, axis=-1)
    return x * (1 + scale) + shift
