"""The single-shot detector: a ResNet, a top-down neck, and a score and a box for every anchor."""

from collections.abc import Sequence
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Num

from ctxaug_jax.detector.anchors import decode_boxes, make_anchors
from ctxaug_jax.detector.blitznet import BlitzNet
from ctxaug_jax.detector.fpn import FPN
from ctxaug_jax.detector.settings import LossSettings, NetworkSettings
from ctxaug_jax.networks.conv import FeatureMap
from ctxaug_jax.networks.resnet import Architecture, ResNet, normalise


class Predictions(NamedTuple):
    """The detector's raw outputs, in float32. Unlike the result of NMS, they have gradients.

    Attributes:
        logits: One for each class, then one for background.
        offsets: From each anchor to its box.
        anchors: `xyxy` in fractions of the image.
    """

    logits: Float[Array, "batch anchors logits"]
    offsets: Float[Array, "batch anchors 4"]
    anchors: Float[Array, "anchors 4"]

    @property
    def boxes(self) -> Float[Array, "batch anchors 4"]:
        return decode_boxes(self.offsets, self.anchors)

    @property
    def scores(self) -> Float[Array, "batch anchors classes"]:
        return nn.softmax(self.logits)[..., :-1]


def to_predictions(
    maps: Sequence[FeatureMap], scales: Sequence[float], aspects: Sequence[float]
) -> Predictions:
    """A neck's outputs as a row for each anchor."""
    anchors = make_anchors([one.shape[1] for one in maps], scales, aspects)
    rows = [one.reshape(one.shape[0], -1, one.shape[-1] // (len(aspects) + 1)) for one in maps]
    outputs = jnp.concatenate(rows, axis=1).astype(jnp.float32)
    return Predictions(outputs[..., 4:], outputs[..., :4], jnp.asarray(anchors))


class DetectorNetwork(nn.Module):
    """Maps square RGB images, with values from 0 to 255, to `Predictions`.

    Images of another side than `settings.size` are resized, differentiably.

    Attributes:
        classes: How many there are, not counting background.
        architecture: The backbone's shape.
        settings: The shape of the rest.
        frozen_norms: The parts of the backbone whose batch norm never trains.
        match_iou: The IoU at which its anchors were matched to objects in training.
        bfloat16_backbone: As in `DetectorSettings`.
    """

    classes: int
    architecture: Architecture
    settings: NetworkSettings = NetworkSettings()
    frozen_norms: tuple[str, ...] = ()
    match_iou: float = LossSettings().match_iou
    bfloat16_backbone: bool = False

    @nn.compact
    def __call__(self, images: Num[Array, "batch size size 3"], train: bool = False) -> Predictions:
        shape = self.settings
        if images.shape[1] != shape.size:
            square = (images.shape[0], shape.size, shape.size, 3)
            images = jax.image.resize(images.astype(jnp.float32), square, "bilinear")
        backbone = ResNet(
            self.architecture, self.frozen_norms, bfloat16=self.bfloat16_backbone, name="backbone"
        )
        stages = list(backbone(normalise(images), train).values())[shape.first_stage - 1 :]
        neck = BlitzNet if shape.neck == "resskip" else FPN
        per_cell = len(shape.aspects) + 1
        maps = neck(self.classes, per_cell, len(shape.scales), shape.width, name="neck")(
            stages, train
        )
        return to_predictions(maps, shape.scales, shape.aspects)
