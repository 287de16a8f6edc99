"""The frozen detector as position critic: what it is shown, and the paper's three losses."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ctxaug_jax.core.boxes import centres, mirror, paired_iou, sizes
from ctxaug_jax.detector.matching import anchor_targets
from ctxaug_jax.detector.network import DetectorNetwork, Predictions
from ctxaug_jax.detector.settings import LossSettings
from ctxaug_jax.gan.settings import GanSettings, PositionSettings
from ctxaug_jax.loaders.layouts import Layout
from ctxaug_jax.networks.resnet import IMAGENET_MEAN
from ctxaug_jax.training.step import Metrics, Variables

_EPSILON = 1e-9
_SMALLEST_ZOOM, _PIXEL_NOISE = 0.85, 4.0


def ciou_loss(
    pred: Float[Array, "*axes 4"], target: Float[Array, "*axes 4"]
) -> Float[Array, " *axes"]:
    """One minus the complete IoU of each pair (Zheng et al., 2020)."""
    iou = paired_iou(pred, target)
    hull = jnp.maximum(pred[..., 2:], target[..., 2:]) - jnp.minimum(pred[..., :2], target[..., :2])
    distance = ((centres(pred) - centres(target)) ** 2).sum(-1) / ((hull**2).sum(-1) + _EPSILON)
    angles = [jnp.arctan2(*jnp.unstack(sizes(boxes), axis=-1)) for boxes in (pred, target)]
    aspect = (2 / jnp.pi * (angles[0] - angles[1])) ** 2
    alpha = jax.lax.stop_gradient(aspect / (1 - iou + aspect + _EPSILON))
    return 1 - iou + distance + alpha * aspect


def position_loss(
    predictions: Predictions,
    layout: Layout,
    settings: PositionSettings = PositionSettings(),
    match_iou: float = LossSettings().match_iou,
) -> tuple[Float[Array, ""], Metrics]:
    """The weighted sum of the box, objectness and class losses, and each of them.

    They use the detector's raw outputs, since NMS has no gradient, and are means over the positive
    anchors. `match_iou` is the one that the detector was trained with: `network.match_iou`.
    """
    ignored = jnp.zeros_like(layout.valid)
    boxes, labels, positive, negative = anchor_targets(
        predictions.anchors, *layout, ignored, match_iou
    )
    logits, background = predictions.logits[..., :-1], predictions.logits[..., -1]
    objectness = jax.nn.logsumexp(logits, axis=-1) - background  # as a logit
    target = jax.nn.one_hot(labels, logits.shape[-1])
    if settings.error == "squared":
        pos_losses, neg_losses = jax.nn.sigmoid(-objectness) ** 2, jax.nn.sigmoid(objectness) ** 2
        cls_losses = ((jax.nn.softmax(logits) - target) ** 2).sum(axis=-1)
    else:
        pos_losses = jax.nn.softplus(-objectness)
        # A focal weight, so that thousands of easy negatives don't add up.
        neg_losses = jax.nn.sigmoid(objectness) * jax.nn.softplus(objectness)
        cls_losses = -(jax.nn.log_softmax(logits) * target).sum(axis=-1)

    count = jnp.maximum(positive.sum(), len(positive))
    box_loss = (positive * ciou_loss(predictions.boxes, boxes)).sum() / count
    obj_losses = positive * pos_losses + settings.no_object_weight * negative * neg_losses
    obj_loss, cls_loss = obj_losses.sum() / count, (positive * cls_losses).sum() / count
    total = settings.box_weight * box_loss + settings.confidence_weight * obj_loss
    total += settings.class_weight * cls_loss
    return total, {"box_loss": box_loss, "confidence_loss": obj_loss, "class_loss": cls_loss}


def detector_loss(
    detector: DetectorNetwork,
    variables: Variables,
    images: Float[Array, "batch size size 3"],
    layout: Layout,
    settings: GanSettings,
    key: Array,
) -> tuple[Float[Array, ""], Metrics]:
    """The position loss of generated images, whose values run from -1 to 1."""
    pixels = 127.5 * (images + 1)
    if (side := detector.settings.input_size) < pixels.shape[1]:
        pixels = jax.image.resize(pixels, (len(pixels), side, side, 3), "bilinear")
    if settings.position.augment:
        flip = settings.classical.flip
        augment = jax.vmap(
            partial(augment_for_detector, side=detector.settings.size, may_flip=flip)
        )
        pixels, boxes = augment(jax.random.split(key, len(pixels)), pixels, layout.boxes)
        layout = layout._replace(boxes=boxes)
    predictions: Any = detector.clone(bfloat16_backbone=False).apply(variables, pixels)
    return position_loss(predictions, layout, settings.position, detector.match_iou)


def augment_for_detector(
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
