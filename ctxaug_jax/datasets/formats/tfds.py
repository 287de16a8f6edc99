"""Reading detection data sets that TensorFlow Datasets has prepared as ArrayRecord files.

Examples are taken as raw `tf.train.Example` messages, which needs no TensorFlow, and leaves their
images and masks encoded until they are asked for.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Lock
from typing import Any

import cv2
import numpy as np

from ctxaug_jax.core.bitmaps import Bitmap, Mask
from ctxaug_jax.core.boxes import extent
from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.datasets.formats.raw import RawDataset, RawImage, RawObject
from ctxaug_jax.datasets.images.files import EncodedImage, StoredImage
from ctxaug_jax.datasets.paths import base_name
from ctxaug_jax.datasets.splits.names import find_split
from ctxaug_jax.runtime.progress import track

# TFDS numbers COCO's classes without gaps. These are the ids that COCO leaves out.
_COCO_GAPS = (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)
_FLAGS = ("is_difficult", "is_crowd", "is_truncated")
# A source's readers are shared by the threads of a process.
_READING = Lock()


@dataclass(frozen=True, eq=False, slots=True)
class _Example:
    source: Any
    index: int

    def read(self) -> Any:
        from tensorflow_datasets.proto import tf_example_pb2

        with _READING:
            content = self.source[self.index]
        return tf_example_pb2.Example.FromString(content).features.feature


class _ExampleImage(StoredImage):
    def __init__(self, example: _Example, image: EncodedImage) -> None:
        self._example, self._length, self.name = example, image.count_bytes(), image.name
        # TFDS ignores EXIF, so its boxes are on the pixels as they are stored.
        self.header = replace(image.header, orientation=1, rgb=image.header.portable)
        self.size = image.header.size

    def read_bytes(self, start: int = 0) -> bytes:
        return self._example.read()["image"].bytes_list.value[0][start:]

    def count_bytes(self) -> int:
        return self._length


@dataclass(frozen=True, eq=False, slots=True)
class _ExampleMask(Mask):
    example: _Example
    index: int
    frame: tuple[int, int]

    def decode(self) -> Bitmap:
        png = self.example.read()["objects/segmentation"].bytes_list.value[self.index]
        pixels = cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_GRAYSCALE)
        if pixels is None:
            raise CtxaugError(f"A mask of example {self.example.index} is corrupt.")
        return Bitmap.from_array(pixels > 0)


def read_tfds(name: str, split: str | None) -> tuple[RawDataset, Path]:
    """List a prepared data set, or one split of it. Also return the folder that it is in."""
    info, sources = _open(name)
    try:
        classes = info.features["objects"]["label"].names
        _ = info.features["image"], info.features["objects"]["bbox"]
    except KeyError, TypeError, AttributeError:
        raise CtxaugError(
            f"tfds:{name} is not a detection data set: it needs the features `image`, "
            "`objects/bbox` and `objects/label`."
        ) from None
    parsed = RawDataset(format="tfds", raw_images=[], classes=classes)
    if info.name == "coco" and len(classes) == 80:
        parsed.category_ids = [key for key in range(1, 91) if key not in _COCO_GAPS]
    folder = Path(info.data_dir)
    lengths: dict[str, int] = {}
    for part in sorted(sources) if split is None else [find_split(split, sorted(sources))]:
        for index in track(range(len(sources[part])), f"Reading {part}"):
            raw, length = _draft(_Example(sources[part], index), part, folder, info.name == "voc")
            if lengths.setdefault(raw.name, length) != length:  # another image of the same name
                raw.name = f"{part}/{index}/{raw.name}"
            parsed.raw_images.append(raw)
    return parsed, folder


def _open(name: str) -> tuple[Any, dict[str, Any]]:
    try:
        import tensorflow_datasets as tfds
        from tensorflow_datasets.core.read_only_builder import builder_from_files
    except ImportError as error:
        raise CtxaugError(
            f"Reading tfds:{name} needs the extra `tfds`. In ctxaug's checkout, run "
            '`pip install ".[tfds]"`.'
        ) from error
    try:
        # Finding the files first, and naming their version, keeps TFDS from running the data set's
        # own code, which imports TensorFlow and may go to the network.
        info = builder_from_files(name, data_dir=os.environ.get("TFDS_DATA_DIR")).info
        path, _, version = info.full_name.rpartition("/")
        sources = tfds.data_source(
            f"{path}:{version}",
            data_dir=info.data_dir.removesuffix(info.full_name),
            download=False,
            deserialize_method=tfds.decode.DeserializeMethod.RAW_BYTES,
        )
    except (tfds.core.registered.DatasetNotFoundError, NotImplementedError, ValueError) as error:
        raise CtxaugError(
            f"Found no tfds:{name} in ArrayRecord form under TFDS_DATA_DIR (by default "
            f"~/tensorflow_datasets). Prepare it with: tfds build {name} --file_format=array_record"
        ) from error
    return info, {str(split): source for split, source in sources.items()}


def _draft(example: _Example, split: str, folder: Path, one_based: bool) -> tuple[RawImage, int]:
    features = example.read()
    image_id = next(iter(features["image/id"].int64_list.value), None)
    name = f"{split}_{example.index:06}.jpg" if image_id is None else f"{image_id:012}.jpg"
    for stated in features["image/filename"].bytes_list.value:
        name = stated.decode(errors="replace")
    encoded = EncodedImage(features["image"].bytes_list.value[0], base_name(name))
    image = _ExampleImage(example, encoded)
    objects = list(_objects(example, features, image.size, one_based))
    raw = RawImage(
        name=name,
        origin=folder,
        open=lambda: image,
        objects=lambda _: objects,
        splits=[split],
        image_id=image_id,
    )
    return raw, image.count_bytes()


def _objects(
    example: _Example, features: Any, size: tuple[int, int], one_based: bool
) -> Iterator[RawObject]:
    labels = features["objects/label"].int64_list.value
    boxes = np.reshape(features["objects/bbox"].float_list.value, (-1, 4))[:, [1, 0, 3, 2]]
    # TFDS's `voc` divides the XML's corners as they are, counted from 1.
    boxes = boxes * extent(size) - np.array([1, 1, 0, 0]) * one_based
    flags = [features[f"objects/{key}"].int64_list.value or [0] * len(labels) for key in _FLAGS]
    areas = features["objects/area"].int64_list.value
    masked = len(features["objects/segmentation"].bytes_list.value) == len(labels)
    for index, (label, box) in enumerate(zip(labels, boxes.round(3).tolist(), strict=True)):
        difficult, crowd, truncated = (bool(column[index]) for column in flags)
        mask = _ExampleMask(example, index, size) if masked else None
        area = float(areas[index]) if areas else None
        yield RawObject(label, box, mask, difficult, crowd, truncated, area=area)
