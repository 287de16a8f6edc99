"""A trained detector: finding objects with it, saving it and loading it."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Int, Num

from ctxaug_jax.core.boxes import area, extent
from ctxaug_jax.core.errors import CtxaugError, listed
from ctxaug_jax.core.sample import Image, Record, check_image
from ctxaug_jax.core.settings import settings
from ctxaug_jax.datasets.dataset import match_classes
from ctxaug_jax.datasets.images.files import with_range
from ctxaug_jax.datasets.images.pixel_range import PixelRange
from ctxaug_jax.detector.network import DetectorNetwork
from ctxaug_jax.detector.nms import NmsOutput, non_maximum_suppression
from ctxaug_jax.detector.settings import LossSettings, NetworkSettings
from ctxaug_jax.evaluation.detections import Detections
from ctxaug_jax.loaders.classical import resize
from ctxaug_jax.networks.backend import on_cpu
from ctxaug_jax.networks.resnet import Architecture
from ctxaug_jax.runtime.parallel import thread_map
from ctxaug_jax.storage.buckets import AnyPath
from ctxaug_jax.training.mesh import make_mesh, pad_rows, replicate, shard
from ctxaug_jax.training.model_files import checking_weights, load_model, save_model
from ctxaug_jax.training.step import Variables

_KIND = "detector"


@settings
class _Description:
    classes: tuple[str, ...]
    category_ids: tuple[int, ...]
    architecture: Architecture
    network: NetworkSettings
    pixel_range: PixelRange | None = None
    match_iou: float = LossSettings().match_iou
    bfloat16_backbone: bool = False


@partial(jax.jit, static_argnames=("network", "max_detections"))
def find_objects(
    network: DetectorNetwork,
    variables: Variables,
    images: Num[Array, "batch size size 3"],
    max_detections: int = 200,
) -> NmsOutput:
    """The network and NMS as one pure function. Boxes are fractions of the image."""
    predictions: Any = network.apply(variables, images)
    suppress = partial(non_maximum_suppression, max_detections=max_detections)
    return jax.vmap(suppress)(predictions.boxes.clip(0, 1), predictions.scores)


class Detector:
    """A network with its weights, the names of its classes, and their ids in COCO files.

    `pixel_range` is how its training images were mapped to 8 bits, if they had more.
    """

    def __init__(
        self,
        network: DetectorNetwork,
        variables: Variables,
        classes: Sequence[str],
        category_ids: Sequence[int],
        pixel_range: PixelRange | None = None,
    ) -> None:
        self.network, self.variables = network, variables
        self.classes, self.category_ids = tuple(classes), tuple(category_ids)
        self.pixel_range = pixel_range

    def detect(self, image: Image) -> Detections:
        """The objects in one RGB image of any size, best first."""
        return next(self.detect_all([image], batch_size=1))

    def detect_all(
        self,
        images: Iterable[Image | Record],
        batch_size: int | None = None,
        max_detections: int = 200,
        classes: Sequence[str] | None = None,
    ) -> Iterator[Detections]:
        """Yield the objects in each image or record, working on all of this host's devices.

        Args:
            images: Records are decoded in threads, ahead of the network, and by `pixel_range`.
            batch_size: Images for each device at once. The default suits the back end.
            max_detections: The most to keep in an image.
            classes: Give labels that index these names, and leave out objects of other classes.
        """
        matches = match_classes(self.classes, self.classes if classes is None else classes)
        labels = np.array([-1 if label is None else label for label in matches], np.int32)
        mesh, variables = self._on_devices
        rows = mesh.size * (batch_size or (8 if on_cpu() else 32))
        squares = thread_map(self._square, images)
        running: Iterable[Detections] = ()
        while chunk := list(itertools.islice(squares, rows)):
            pixels, sizes = zip(*chunk, strict=True)
            batch = shard(pad_rows(np.stack(pixels), rows), mesh)
            kept = find_objects(self.network, variables, batch, max_detections)
            yield from running  # the batch before, while the devices work on this one
            running = to_detections(kept, sizes, labels)
        yield from running

    def require_classes(self, names: Iterable[str]) -> None:
        if missing := [name for name in names if name not in self.classes]:
            raise CtxaugError(
                f"The detector doesn't know {listed(missing)}: it finds {listed(self.classes)}. "
                "Train one on the same data."
            )

    def save(self, folder: str | AnyPath) -> None:
        description = _Description(
            classes=self.classes,
            category_ids=self.category_ids,
            architecture=self.network.architecture,
            network=self.network.settings,
            pixel_range=self.pixel_range,
            match_iou=self.network.match_iou,
            bfloat16_backbone=self.network.bfloat16_backbone,
        )
        save_model(folder, _KIND, description, self.variables)

    @cached_property
    def _on_devices(self) -> tuple[Any, Variables]:
        mesh = make_mesh(jax.local_devices())
        return mesh, replicate(self.variables, mesh)

    def _square(self, source: Any) -> tuple[np.ndarray, tuple[int, int]]:
        if isinstance(source, Record):
            image = with_range(source.file, self.pixel_range).decode()
        else:
            image = np.asarray(source)
        check_image(image)
        side = self.network.settings.input_size
        return resize(image, (side, side)), (image.shape[0], image.shape[1])


def to_detections(
    kept: NmsOutput, sizes: Sequence[tuple[int, int]], labels: Int[np.ndarray, " classes"]
) -> Iterator[Detections]:
    """The first images' boxes in pixels of their `sizes`, under new `labels`; -1 drops a class."""
    for size, boxes, scores, ours in zip(sizes, *jax.device_get(kept), strict=False):
        found = (scores > 0) & (area(boxes) > 0) & (labels[ours] >= 0)
        yield Detections(boxes[found] * extent(size), scores[found], labels[ours[found]])


def load_detector(folder: str | AnyPath) -> Detector:
    """Open a folder that `train-detector` or `Detector.save` wrote."""
    about, variables = load_model(folder, _KIND, _Description)
    network = DetectorNetwork(
        len(about.classes),
        about.architecture,
        about.network,
        match_iou=about.match_iou,
        bfloat16_backbone=about.bfloat16_backbone,
    )
    with checking_weights(folder):
        images = jax.ShapeDtypeStruct((1, *[about.network.input_size] * 2, 3), np.uint8)
        jax.eval_shape(network.apply, variables, images)
    return Detector(network, variables, about.classes, about.category_ids, about.pixel_range)
