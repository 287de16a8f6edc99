"""A trained generator: drawing with it, saving it and loading it."""

from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, UInt8

from ctxaug_jax.core.settings import settings
from ctxaug_jax.datasets.images.pixel_range import PixelRange
from ctxaug_jax.detector.model import Detector, load_detector
from ctxaug_jax.gan.generator import Generator, sample_latents
from ctxaug_jax.gan.settings import GeneratorSettings
from ctxaug_jax.loaders.layouts import Layout
from ctxaug_jax.networks.backend import on_cpu
from ctxaug_jax.storage.buckets import any_path
from ctxaug_jax.training.mesh import make_mesh, pad_rows, replicate, shard
from ctxaug_jax.training.model_files import checking_weights, load_model, save_model
from ctxaug_jax.training.step import Variables

_KIND = "gan"
#: The folders of the detectors, in that of the generator.
STEERING_DETECTOR, CONFIRMING_DETECTOR = "detector", "confirming_detector"


@settings
class _Description:
    classes: tuple[str, ...]
    category_ids: tuple[int, ...]
    format: str
    generator: GeneratorSettings
    has_detector: bool
    flip: bool = True
    pixel_range: PixelRange | None = None
    window: tuple[float, float] | None = None
    has_confirming_detector: bool = False
    truncation: float = 1.0


@partial(jax.jit, static_argnames="generator")
def _draw(
    generator: Generator,
    variables: Variables,
    layouts: Layout,
    key: Array,
    numbers: Int[Array, " batch"],
    truncation: Float[ArrayLike, ""] = 1.0,
) -> UInt8[Array, "batch size size 3"]:
    keys = jax.vmap(partial(jax.random.fold_in, key))(numbers)
    latents = jax.vmap(partial(sample_latents, size=generator.settings.size))(keys, layouts)
    scene, objects = latents.scene * truncation, latents.objects * truncation
    latents = latents._replace(scene=scene, objects=objects)
    images: Any = generator.apply(variables, latents, layouts)
    return jnp.round(127.5 * (images + 1)).astype(jnp.uint8)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Gan:
    """A generator with its weights, and all else that making a data set with it takes.

    Attributes:
        generator: The network.
        variables: The EMA of its weights.
        classes: The names that labels index.
        category_ids: Their ids in COCO files.
        format: The format of the training data.
        layouts: Those of the training windows or images. No pixels are kept.
        flip: Whether training mirrored images, so that layouts may be mirrored too.
        detector: The position critic, if there was one.
        pixel_range: How the training images were mapped to 8 bits, if they had more.
        window: As in `GanSettings`.
        confirming_detector: One that did not steer the generator, to confirm its labels.
        truncation: What the latents of the scene and the objects are scaled by in drawing.
    """

    generator: Generator
    variables: Variables
    classes: tuple[str, ...]
    category_ids: tuple[int, ...]
    format: str
    layouts: Layout
    flip: bool = True
    detector: Detector | None = None
    pixel_range: PixelRange | None = None
    window: tuple[float, float] | None = None
    confirming_detector: Detector | None = None
    truncation: float = 1.0

    @property
    def size(self) -> int:
        return self.generator.settings.size

    @property
    def batch_size(self) -> int:
        """How many images this host draws at once."""
        return jax.local_device_count() * (32 if on_cpu() else 256)

    def draw(self, layouts: Layout, seed: int = 0, first: int = 0) -> UInt8[np.ndarray, "n s s 3"]:
        """An RGB image for each of a batch of layouts, on all of this host's devices.

        An image depends on its layout, the seed, and its number: `first` plus its row.
        """
        (mesh, variables), key = self._on_devices, jax.random.key(seed)
        rows, count = self.batch_size, len(layouts.labels)
        padded = -(-count // rows) * rows
        work = jax.tree.map(partial(pad_rows, count=padded), (layouts, first + np.arange(count)))
        images = [np.zeros((0, self.size, self.size, 3), np.uint8)]
        for start in range(0, count, rows):
            part, numbers = shard(jax.tree.map(lambda x, at=start: x[at : at + rows], work), mesh)
            images.append(_draw(self.generator, variables, part, key, numbers, self.truncation))
        return np.concatenate(images)[:count]

    def save(self, folder: str | Path) -> None:
        if self.detector:
            self.detector.save(any_path(folder) / STEERING_DETECTOR)
        if self.confirming_detector:
            self.confirming_detector.save(any_path(folder) / CONFIRMING_DETECTOR)
        description = _Description(
            classes=self.classes,
            category_ids=self.category_ids,
            format=self.format,
            generator=self.generator.settings,
            has_detector=self.detector is not None,
            flip=self.flip,
            pixel_range=self.pixel_range,
            window=self.window,
            has_confirming_detector=self.confirming_detector is not None,
            truncation=self.truncation,
        )
        save_model(
            folder, _KIND, description, {**self.variables, "layouts": self.layouts._asdict()}
        )

    @cached_property
    def _on_devices(self) -> tuple[Any, Variables]:
        mesh = make_mesh(jax.local_devices())
        return mesh, replicate(self.variables, mesh)


def load_gan(folder: str | Path) -> Gan:
    """Open a folder that `train-gan` or `Gan.save` wrote."""
    about, variables = load_model(folder, _KIND, _Description)
    generator = Generator(len(about.classes), about.generator)
    with checking_weights(folder):
        layouts = Layout(**variables.pop("layouts"))
        numbers = np.arange(len(layouts.labels))
        _draw.eval_shape(generator, variables, layouts, jax.random.key(0), numbers)
    steering, confirming = (any_path(folder) / n for n in (STEERING_DETECTOR, CONFIRMING_DETECTOR))
    return Gan(
        generator=generator,
        variables=variables,
        classes=about.classes,
        category_ids=about.category_ids,
        format=about.format,
        layouts=layouts,
        flip=about.flip,
        pixel_range=about.pixel_range,
        window=about.window,
        truncation=about.truncation,
        detector=load_detector(steering) if about.has_detector else None,
        confirming_detector=load_detector(confirming) if about.has_confirming_detector else None,
    )
