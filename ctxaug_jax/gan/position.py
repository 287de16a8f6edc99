"""The frozen detector as position critic: what it is shown, and the paper's three losses."""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ctxaug_jax.boxes import centres, mirror, paired_iou, sizes
from ctxaug_jax.detector.matching import match_anchors
from ctxaug_jax.detector.network import Predictions
from ctxaug_jax.gan.settings import PositionSettings
from ctxaug_jax.loaders.layouts import Layout
from ctxaug_jax.networks.resnet import IMAGENET_MEAN
from ctxaug_jax.training.step import Metrics

_EPSILON = 1e-9
_SMALLEST_ZOOM, _PIXEL_NOISE = 0.85, 4.0


def ciou_loss(
    found: Float[Array, "*axes 4"], asked: Float[Array, "*axes 4"]
) -> Float[Array, " *axes"]:
    """One minus the complete IoU of each pair (Zheng et al., 2020)."""
    overlap = paired_iou(found, asked)
    hull = jnp.maximum(found[..., 2:], asked[..., 2:]) - jnp.minimum(found[..., :2], asked[..., :2])
    distance = ((centres(found) - centres(asked)) ** 2).sum(-1) / ((hull**2).sum(-1) + _EPSILON)
    slants = [jnp.arctan2(*jnp.unstack(sizes(boxes), axis=-1)) for boxes in (found, asked)]
    shape = (2 / jnp.pi * (slants[0] - slants[1])) ** 2
    trade_off = jax.lax.stop_gradient(shape / (1 - overlap + shape + _EPSILON))
    return 1 - overlap + distance + trade_off * shape


def position_loss(
    predictions: Predictions, layout: Layout, settings: PositionSettings = PositionSettings()
) -> tuple[Float[Array, ""], Metrics]:
    """The weighted sum of the box, confidence and class losses, and each of them.

    They use the detector's raw outputs, since NMS has no gradient, at the anchors that it would
    have been taught to find the layout's objects with. Each is for one such anchor.
    """
    match = partial(match_anchors, predictions.anchors)
    objects, positive, negative = jax.vmap(match)(
        layout.boxes, layout.valid, jnp.zeros_like(layout.valid)
    )
    asked = jnp.take_along_axis(layout.boxes, objects[..., None], axis=1)
    # An empty slot has no shape, which would poison the gradient even if masked.
    asked = jnp.where(positive[..., None], asked, predictions.anchors[None])

    logits, background = predictions.logits[..., :-1], predictions.logits[..., -1]
    confidence = jax.nn.logsumexp(logits, axis=-1) - background  # as a logit
    wanted = jax.nn.one_hot(jnp.take_along_axis(layout.labels, objects, 1), logits.shape[-1])
    if settings.error == "squared":
        missed, imagined = jax.nn.sigmoid(-confidence) ** 2, jax.nn.sigmoid(confidence) ** 2
        mistaken = ((jax.nn.softmax(logits) - wanted) ** 2).sum(axis=-1)
    else:
        # Thousands of anchors that are already nearly sure of nothing must not add up.
        missed = jax.nn.softplus(-confidence)
        imagined = jax.nn.sigmoid(confidence) * jax.nn.softplus(confidence)
        mistaken = -(jax.nn.log_softmax(logits) * wanted).sum(axis=-1)

    count = jnp.maximum(positive.sum(), len(positive))
    box = (positive * ciou_loss(predictions.boxes, asked)).sum() / count
    sure = (positive * missed + settings.no_object_weight * negative * imagined).sum() / count
    named = (positive * mistaken).sum() / count
    total = settings.box_weight * box + settings.confidence_weight * sure
    total += settings.class_weight * named
    return total, {"box_loss": box, "confidence_loss": sure, "class_loss": named}


def disturb(
    key: Array,
    pixels: Float[Array, "size size 3"],
    boxes: Float[Array, "slots 4"],
    side: int,
    may_flip: bool = True,
) -> tuple[Float[Array, "side side 3"], Float[Array, "slots 4"]]:
    """Add noise to an image, perhaps mirror it, and put it shrunk on a canvas. Boxes follow."""
    noise_key, flip_key, zoom_key, corner_key = jax.random.split(key, 4)
    pixels += _PIXEL_NOISE * jax.random.normal(noise_key, pixels.shape)
    flip = jax.random.bernoulli(flip_key) & may_flip
    pixels = jnp.where(flip, pixels[:, ::-1], pixels)
    boxes = jnp.where(flip, mirror(boxes), boxes)

    zoom = jax.random.uniform(zoom_key, (2,), minval=_SMALLEST_ZOOM)
    corner = jax.random.uniform(corner_key, (2,)) * (1 - zoom)
    canvas = IMAGENET_MEAN[None, None]
    shown = canvas + jax.image.scale_and_translate(
        pixels - canvas,
        (side, side, 3),
        (1, 0),
        zoom * side / len(pixels),
        corner * side,
        "bilinear",
    )
    return shown, boxes * jnp.tile(zoom, 2)[None] + jnp.tile(corner, 2)[None]
