"""What the context models share: the way to ask them, and the way they are stored."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float32
from numpy.typing import ArrayLike

from ctxaug_jax.context.settings import ContextSettings
from ctxaug_jax.core import boxes as geometry
from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.core.sample import Image, check_image
from ctxaug_jax.core.settings import settings
from ctxaug_jax.datasets.images.pixel_range import PixelRange
from ctxaug_jax.networks.resnet import Architecture
from ctxaug_jax.training.mesh import make_mesh, pad_rows, replicate, shard
from ctxaug_jax.training.model_files import save_model
from ctxaug_jax.training.step import Variables

KIND = "context"


@settings
class ContextDescription:
    """All that, with the weights, makes a context model."""

    classes: tuple[str, ...]
    settings: ContextSettings
    architecture: Architecture | None
    pixel_range: PixelRange | None = None


class ContextModel(ABC):
    """Says what belongs in a box, from the image around it and never from the pixels inside."""

    def __init__(self, description: ContextDescription, variables: Variables) -> None:
        self.description, self.variables = description, variables
        # This host's devices only, so that hosts need not score in step.
        self._mesh = make_mesh(jax.local_devices())

    @property
    def classes(self) -> tuple[str, ...]:
        return self.description.classes

    @property
    def pixel_range(self) -> PixelRange | None:
        """How the training images were mapped to 8 bits, if they had more."""
        return self.description.pixel_range

    def score(self, image: np.ndarray, boxes: ArrayLike) -> Float32[np.ndarray, "boxes logits"]:
        """The probability of each class, and last of the background, in each box.

        Args:
            image: (H, W, 3) uint8 RGB, of any size.
            boxes: (N, 4) `xyxy` in pixels. They are clipped to the image.
        """
        image = np.asarray(image)
        check_image(image)
        fractions = _fractions(np.asarray(boxes, np.float32), (image.shape[0], image.shape[1]))
        if not len(fractions):
            return np.zeros((0, len(self.classes) + 1), np.float32)
        scorer = self._scorer(image)
        size = self._boxes_per_device * self._mesh.size
        calls = math.ceil(len(fractions) / size)
        parts = [
            scorer(shard(part, self._mesh))
            for part in np.split(pad_rows(fractions, calls * size), calls)
        ]
        return np.concatenate(jax.device_get(parts))[: len(fractions)]

    def save(self, folder: str | Path) -> None:
        """Write `model.safetensors`, backbone included, and `model.json`."""
        save_model(folder, KIND, self.description, self.variables)

    @cached_property
    def _weights(self) -> Any:
        return replicate(self.variables, self._mesh)

    @property
    @abstractmethod
    def _boxes_per_device(self) -> int:
        """How many each device scores in one call. A fixed number means one compilation."""

    @abstractmethod
    def count_logits(self) -> int:
        """How many scores the weights give a box, found without computing any."""

    @abstractmethod
    def _scorer(self, image: Image) -> Callable[[Array], Array]:
        """Do the work that an image needs once; return a map from fractional boxes to scores."""


def _fractions(boxes: np.ndarray, size: tuple[int, int]) -> Float32[np.ndarray, "boxes 4"]:
    if not boxes.size:
        return boxes.reshape(0, 4)
    if boxes.shape[1:] != (4,):
        raise CtxaugError(f"Boxes must have the shape (N, 4), not {boxes.shape}.")
    if (wrong := ~(np.isfinite(boxes).all(1) & (geometry.sizes(boxes) >= 0).all(1))).any():
        raise CtxaugError(f"The box {boxes[wrong][0].tolist()} is not (left, top, right, bottom).")
    return (boxes / geometry.extent(size)).clip(0, 1)
