"""The paper's context model: a ResNet that sees a box's neighbourhood, with the box hidden."""

from collections.abc import Callable
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Float32, UInt8

from ctxaug_jax.context.model import ContextDescription, ContextModel
from ctxaug_jax.core import boxes as geometry
from ctxaug_jax.core.sample import Image
from ctxaug_jax.loaders.classical import resize
from ctxaug_jax.networks.backend import on_cpu
from ctxaug_jax.networks.resnet import IMAGENET_MEAN, Architecture, ResNet, first_stages, normalise
from ctxaug_jax.training.mesh import replicate

# The least share of the image that a neighbourhood shows beside the hole.
_CONTEXT_AREA = 0.3


def canvas_side(size: int) -> int:
    """Images reach the device as squares of this side, so that no image size recompiles."""
    return size * 3 // 2


def blur_reach(size: tuple[int, int], side: int) -> Float32[np.ndarray, "4"]:
    """Add this to a fractional box to cover all canvas pixels that its own pixels bleed into."""
    return (1 / geometry.extent(size) + 1 / side) * np.array([-1, -1, 1, 1], np.float32)


def neighbourhood(box: Float[Array, "4"], draws: Float[Array, "4"]) -> Float[Array, "4"]:
    """A fractional window that holds `box`. Four draws from 0 to 1 pick its shape and place."""
    hole = geometry.sizes(box)
    least_area = jnp.minimum(_CONTEXT_AREA + hole.prod(), 1)
    narrowest = jnp.maximum(hole[0], least_area)
    width = narrowest + draws[0] * (1 - narrowest)
    lowest = jnp.maximum(hole[1], least_area / width)
    size = jnp.stack([width, lowest + draws[1] * (1 - lowest)])
    first, last = jnp.maximum(box[2:] - size, 0), jnp.minimum(box[:2], 1 - size)
    corner = first + draws[2:] * (last - first)
    return jnp.concatenate([corner, corner + size])


def cut_context(
    canvas: UInt8[Array, "side side 3"],
    hole: Float[Array, "4"],
    window: Float[Array, "4"],
    size: int,
) -> Float32[Array, "size size 3"]:
    """Fill the hole with the mean colour, then stretch the window to a square."""
    side = len(canvas)
    centres = (jnp.arange(side) + 0.5) / side
    columns, rows = ((centres >= hole[axis]) & (centres <= hole[axis + 2]) for axis in (0, 1))
    hidden = rows[:, None, None] & columns[None, :, None]
    masked = jnp.where(hidden, IMAGENET_MEAN[None, None], canvas)
    scale = size / (side * geometry.sizes(window))
    shift = -window[:2] * side * scale
    return jax.image.scale_and_translate(masked, (size, size, 3), (1, 0), scale, shift, "linear")


class CropNetwork(nn.Module):
    """Maps crops, as RGB from 0 to 255, to the logits of each class and of the background."""

    classes: int
    architecture: Architecture
    frozen_stages: int

    @classmethod
    def of(cls, description: ContextDescription) -> "CropNetwork":
        assert description.architecture is not None
        stages = description.settings.crop.frozen_stages
        return cls(len(description.classes), description.architecture, stages)

    @nn.compact
    def __call__(
        self, crops: Float[Array, "batch size size 3"], train: bool = False
    ) -> Float32[Array, "batch logits"]:
        backbone = ResNet(self.architecture, first_stages(self.frozen_stages), name="backbone")
        pooled = backbone(normalise(crops), train)["stage4"].astype(jnp.float32).mean((1, 2))
        return nn.Dense(self.classes + 1, kernel_init=nn.initializers.zeros, name="head")(pooled)


@partial(jax.jit, static_argnums=(0, 1))
def score_crops(
    network: CropNetwork,
    size: int,
    variables: Any,
    canvas: UInt8[Array, "side side 3"],
    reach: Float[Array, "4"],
    boxes: Float[Array, "boxes 4"],
) -> Float32[Array, "boxes logits"]:
    """Score each box in the middling one of the neighbourhoods that training draws from."""

    def cut(box: Float[Array, "4"]) -> Float32[Array, "size size 3"]:
        return cut_context(canvas, box + reach, neighbourhood(box, jnp.full(4, 0.5)), size)

    logits: Any = network.apply(variables, jax.vmap(cut)(boxes))
    return jax.nn.softmax(logits)


class CropModel(ContextModel):
    """One backbone pass for each box."""

    #: What placement may ask about in each image: the paper's number.
    max_candidates = 200

    @property
    def _boxes_per_device(self) -> int:
        return 10 if on_cpu() else -(-self.max_candidates // self._mesh.size)

    def count_logits(self) -> int:
        crops = jax.ShapeDtypeStruct((1, 32, 32, 3), np.float32)
        network = CropNetwork.of(self.description)
        return jax.eval_shape(network.apply, self.variables, crops).shape[1]

    def _scorer(self, image: Image) -> Callable[[Array], Array]:
        size = self.description.settings.crop.size
        side = canvas_side(size)
        inputs = resize(image, (side, side)), blur_reach((image.shape[0], image.shape[1]), side)
        network = CropNetwork.of(self.description)
        return partial(score_crops, network, size, self._weights, *replicate(inputs, self._mesh))
