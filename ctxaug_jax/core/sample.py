"""A labelled image: `Record` while its pixels are still encoded, `Sample` once they are decoded."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Bool, Int, UInt8

from ctxaug_jax.core.bitmaps import Bitmap, Mask
from ctxaug_jax.core.errors import CtxaugError

Image = UInt8[np.ndarray, "height width 3"]
# An annotation always holds a tuple, but it may be given arrays, which it converts.
if TYPE_CHECKING:
    Masks = tuple[Mask | None, ...]
else:
    Masks = Sequence[Mask | np.ndarray | None] | np.ndarray | None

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


@dataclass(frozen=True, eq=False, slots=True)
class Extras:
    """What an image's annotation file holds that is not interpreted, kept for writing it again.

    Attributes:
        format: The format that it was read from. VOC's values are XML tags, and others' are JSON.
        dataset: What the file says of all its images, which share this mapping.
        image: What it says of the image.
        objects: What it says of each object. Empty if the objects have been replaced since.
        orientation: The EXIF orientation that any coordinates in it still need.
    """

    format: str
    dataset: Mapping[str, Any]
    image: Mapping[str, Any]
    objects: tuple[Mapping[str, Any] | None, ...] = ()
    orientation: int = 1


@dataclass(frozen=True, eq=False, kw_only=True)
class Annotation:
    """The N objects of one image. Flags that are left out are all false, and masks all absent.

    Attributes:
        id: Unique in its data set, and the same whichever split is loaded.
        boxes: (N, 4) float32, continuous `xyxy` pixels.
        labels: (N,) int32 indices into the data set's `classes`.
        masks: N masks, with `None` for an object that has only a box. They may be given as
            arrays of the image's size, or as one (N, height, width) array.
        difficult: (N,) bool. VOC's flag: neither rewarded nor punished in evaluation.
        crowd: (N,) bool. COCO's flag: a region of many objects.
        truncated: (N,) bool. VOC's flag: the box holds only a part of the object.
        pasted: (N,) bool. The objects that augmentation added.
        source: For an augmented image, the stem of its original.
        keypoints: N arrays (K, 3) of x, y and COCO's visibility, or `None` for an object with none.
        scores: For each pseudo-label, which a model made, the chance that it is right, or NaN if
            that is unknown. For any other label, `None`.
        donors: The images that its pastes were cut from: their ids or, in files, their stems.
        extras: What else the annotation file says.
    """

    id: str
    boxes: np.ndarray
    labels: np.ndarray
    masks: Masks = ()
    difficult: np.ndarray = field(default_factory=_no_flags)
    crowd: np.ndarray = field(default_factory=_no_flags)
    truncated: np.ndarray = field(default_factory=_no_flags)
    pasted: np.ndarray = field(default_factory=_no_flags)
    source: str | None = None
    keypoints: tuple[np.ndarray | None, ...] = ()
    scores: tuple[float | None, ...] = ()
    donors: tuple[str, ...] = ()
    extras: Extras | None = None

    def __post_init__(self) -> None:
        try:
            boxes, labels = np.asarray(self.boxes, np.float32), np.asarray(self.labels, np.int32)
            count = len(labels)
        except (TypeError, ValueError) as error:
            raise CtxaugError(
                f"{self.id}: boxes must be rows of four numbers, and labels indices of classes."
            ) from error
        if boxes.shape != (count, 4) and (count or boxes.size):
            raise CtxaugError(f"{self.id}: {count} labels need boxes of shape ({count}, 4).")
        absent = (None,) * count
        if labels is not self.labels and not np.array_equal(labels, self.labels):
            raise CtxaugError(f"{self.id}: labels must be whole numbers, as indices of classes.")
        values: dict[str, Any] = {
            "boxes": boxes.reshape(count, 4),
            "labels": labels,
            "masks": self._as_masks() or absent,
            "keypoints": self._as_keypoints() or absent,
            "scores": tuple(self.scores) if self.has_pseudo_labels else absent,
        }
        if self.extras and len(self.extras.objects) not in (0, count):
            object.__setattr__(self, "extras", replace(self.extras, objects=()))
        for name in FLAGS:
            given = getattr(self, name)
            values[name] = np.asarray(given, bool) if len(given) else np.zeros(count, bool)
        for name, value in values.items():
            if len(value) != count:
                raise CtxaugError(f"{self.id}: {count} labels, but {len(value)} in `{name}`.")
            object.__setattr__(self, name, value)

    def _as_masks(self) -> tuple[Mask | None, ...]:
        given = () if self.masks is None else self.masks
        return tuple([m if m is None or isinstance(m, Mask) else self._bitmap(m) for m in given])

    def _bitmap(self, mask: Any) -> Bitmap:
        size = getattr(self, "size", np.shape(mask))
        if np.shape(mask) != size or len(size) != 2:
            raise CtxaugError(f"{self.id}: a mask has the shape {np.shape(mask)}, not {size}.")
        return Bitmap.from_array(np.asarray(mask) != 0)

    def _as_keypoints(self) -> tuple[np.ndarray | None, ...]:
        if all(one is None for one in self.keypoints):
            return ()
        points = tuple(None if one is None else np.asarray(one, float) for one in self.keypoints)
        if any(one is not None and one.shape[1:] != (3,) for one in points):
            raise CtxaugError(f"{self.id}: an object's keypoints must be rows of x, y, visibility.")
        return points

    @property
    def pseudo(self) -> Bool[np.ndarray, " n"]:
        """Which labels a model made."""
        return np.array([score is not None for score in self.scores], bool)

    @property
    def has_pseudo_labels(self) -> bool:
        return any(score is not None for score in self.scores)

    @property
    def scored_labels(self) -> Int[np.ndarray, " n"]:
        """The labels of the objects that a detector must find."""
        return self.labels[~self.difficult & ~self.crowd]

    def select[A: "Annotation"](self: A, kept: Bool[np.ndarray, " n"]) -> A:
        """The same image with only some of its objects."""
        columns = {name: getattr(self, name)[kept] for name in ("boxes", "labels", *FLAGS)}
        for name in ("masks", "keypoints", "scores"):
            columns[name] = tuple(compress(getattr(self, name), kept))
        if extras := self.extras:
            columns["extras"] = replace(extras, objects=tuple(compress(extras.objects, kept)))
        return replace(self, **columns)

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

    def mask_array(self) -> Bool[np.ndarray, "n height width"]:
        """The masks as one array. That of an object with only a box is empty."""
        pixels = np.zeros((len(self.masks), *self.size), bool)
        for plane, mask in zip(pixels, self.masks, strict=True):
            if mask is not None:
                plane[:] = mask.decode().to_array()
        return pixels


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
