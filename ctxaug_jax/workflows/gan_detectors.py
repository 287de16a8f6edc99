"""The small detectors that `train-gan` trains: one to steer the generator, and one to confirm."""

import logging
from dataclasses import replace

from ctxaug_jax.core.recipes import load_settings, shipped_recipes
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.detector.model import Detector
from ctxaug_jax.gan.model import CONFIRMING_DETECTOR, STEERING_DETECTOR
from ctxaug_jax.gan.settings import GanSettings
from ctxaug_jax.storage.buckets import AnyPath
from ctxaug_jax.workflows.train_detector import TrainDetectorSettings, train_detector

logger = logging.getLogger(__name__)

# Small images are enlarged twofold for the backbone, up to this side.
_MAX_ENLARGED = 192


def train_gan_detectors(
    images: Dataset, folder: AnyPath, options: GanSettings, given: Detector | None
) -> tuple[Detector | None, Detector | None]:
    """The position critic, unless one is `given`, and the detector that confirms labels."""
    if not (steps := options.detectors.steps):
        return given, None
    recipe = load_settings(TrainDetectorSettings, shipped_recipes()["detector_critic"])
    size = options.generator.size
    recipe = replace(
        recipe,
        steps=steps,
        batch_size=options.batch_size,
        network=replace(
            recipe.network, resolution=size, size=max(size, min(2 * size, _MAX_ENLARGED))
        ),
        classical=replace(recipe.classical, flip=options.classical.flip),
        workers=options.workers,
        checkpoint_seconds=options.checkpoint_seconds,
    )

    def train(name: str, purpose: str, backbone: str, number: int) -> Detector:
        logger.info("Training a detector to %s.", purpose)
        own = replace(recipe, backbone=backbone, seed=(options.seed + number) % 2**32)
        return train_detector(images, folder / name, own)

    if given is None and options.position.start < 1:
        given = train(STEERING_DETECTOR, "steer the generator", options.detectors.backbone, 0)
    backbone = options.detectors.confirming_backbone
    return given, train(CONFIRMING_DETECTOR, "confirm generated labels", backbone, 1)
