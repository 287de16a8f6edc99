"""A labelled image: `Record` while its pixels are still encoded, `Sample` once they are decoded."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, fields, replace
from itertools import compress
from typing import Any, TypeVar

import numpy as np
from jaxtyping import Bool, Int, UInt8

from ctxaug_jax.bitmaps import Mask
from ctxaug_jax.errors import CtxaugError

Image = UInt8[np.ndarray, "height width 3"]
A = TypeVar("A", bound="Annotation")

FLAGS = ("difficult", "crowd", "truncated", "pasted")


def check_image(image: Any, name: str = "The image") -> None:
    """Refuse an image from a user's own code unless it is in the form that `Sample` has."""
    is_array = isinstance(image, np.ndarray)
    if not (is_array and image.dtype == np.uint8 and image.shape[2:] == (3,) and image.size):
        given = f"{image.shape} {image.dtype}" if is_array else type(image)
        raise CtxaugError(
            f"{name} must be a (height, width, 3) uint8 array, not {given}. "
            "Pass it before it is normalised."
        )


def _no_flags() -> np.ndarray:
    return np.zeros(0, bool)


@dataclass(frozen=True, eq=False, kw_only=True)
class Annotation:
    """The N objects of one image. Flags that are left out are all false, and masks all absent.

    Attributes:
        id: Unique in its data set, and the same whichever split is loaded.
        boxes: (N, 4) float32, continuous `xyxy` pixels.
        labels: (N,) int32 indices into the data set's `classes`.
        masks: N masks, with `None` for an object that has only a box.
        difficult: (N,) bool. VOC's flag: neither rewarded nor punished in evaluation.
        crowd: (N,) bool. COCO's flag: a region of many objects.
        truncated: (N,) bool. VOC's flag: the box holds only a part of the object.
        pasted: (N,) bool. The objects that augmentation added.
        source: For an augmented image, the stem of its original.
    """

    id: str
    boxes: np.ndarray
    labels: np.ndarray
    masks: tuple[Mask | None, ...] = ()
    difficult: np.ndarray = field(default_factory=_no_flags)
    crowd: np.ndarray = field(default_factory=_no_flags)
    truncated: np.ndarray = field(default_factory=_no_flags)
    pasted: np.ndarray = field(default_factory=_no_flags)
    source: str | None = None

    def __post_init__(self) -> None:
        count = len(self.labels)
        boxes = np.asarray(self.boxes, np.float32)
        if boxes.shape != (count, 4) and (count or boxes.size):
            raise CtxaugError(f"{self.id}: {count} labels need boxes of shape ({count}, 4).")
        values: dict[str, Any] = {
            "boxes": boxes.reshape(count, 4),
            "labels": np.asarray(self.labels, np.int32),
            "masks": tuple(self.masks) or (None,) * count,
        }
        for name in FLAGS:
            given = getattr(self, name)
            values[name] = np.asarray(given, bool) if len(given) else np.zeros(count, bool)
        for name, value in values.items():
            if len(value) != count:
                raise CtxaugError(f"{self.id}: {count} labels, but {len(value)} in `{name}`.")
            object.__setattr__(self, name, value)

    @property
    def scored_labels(self) -> Int[np.ndarray, " n"]:
        """The labels of the objects that a detector must find."""
        return self.labels[~self.difficult & ~self.crowd]

    def select(self: A, kept: Bool[np.ndarray, " n"]) -> A:
        """The same image with only some of its objects."""
        columns = {name: getattr(self, name)[kept] for name in ("boxes", "labels", *FLAGS)}
        return replace(self, masks=tuple(compress(self.masks, kept)), **columns)

    def annotation_fields(self) -> dict[str, Any]:
        """Keyword arguments that give a `Record` or a `Sample` these labels."""
        return {entry.name: getattr(self, entry.name) for entry in fields(Annotation)}


@dataclass(frozen=True, eq=False, kw_only=True)
class Sample(Annotation):
    """An upright RGB image and its objects. Change one with `dataclasses.replace`."""

    image: Image

    @property
    def size(self) -> tuple[int, int]:
        """`(height, width)`."""
        return self.image.shape[0], self.image.shape[1]


class ImageSource(ABC):
    """Where a record's pixels come from. Sources can be pickled."""

    #: The file name, with its suffix and without folders.
    name: str
    #: `(height, width)` of the upright image.
    size: tuple[int, int]

    @abstractmethod
    def decode(self) -> Image:
        """Read the pixels, upright and RGB, into a new array."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Record(Annotation):
    """An image's labels and the way to its pixels: cheap to hold for a whole data set."""

    file: ImageSource

    @property
    def size(self) -> tuple[int, int]:
        """`(height, width)`."""
        return self.file.size

    def load(self) -> Sample:
        return Sample(image=self.file.decode(), **self.annotation_fields())
