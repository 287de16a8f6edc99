"""What a format's reader hands over, before any image is opened or any box is checked."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ctxaug_jax.core.bitmaps import Mask
from ctxaug_jax.core.sample import Extras, ImageSource
from ctxaug_jax.datasets.dataset import Skipped
from ctxaug_jax.datasets.file_tree import FileTree
from ctxaug_jax.datasets.paths import folder_of

#: The class of objects whose labels name none.
DEFAULT_CLASS = "object"


class RawObject(NamedTuple):
    """One object as its file gives it. With no box, it gets its mask's."""

    label: int
    box: Sequence[float] | None
    mask: Mask | None = None
    difficult: bool = False
    crowd: bool = False
    truncated: bool = False
    pasted: bool = False
    area: float | None = None
    keypoints: np.ndarray | None = None
    extras: Mapping[str, Any] | None = None
    score: float | None = None


class SkippedObject(NamedTuple):
    """An object, or its mask, that a reader passes over."""

    what: str
    reason: str


@dataclass(slots=True, kw_only=True)
class RawImage:
    """One image's entry.

    Attributes:
        name: The image's path under the data set's folder or else what the labels call it.
        origin: The annotation file, for messages.
        open: Opens the image; `None` if it is missing.
        objects: Reads the objects, given the `(height, width)` of the frame that they are in.
        declared: The `(height, width)` that the annotation file states.
        splits: The splits that it is in.
        image_id: Its COCO id.
        source: For an augmented image, the stem of its original.
        donors: For an augmented image, the stems of the images that its pastes were cut from.
        extras: What else the file says of the image, and of all its images.
    """

    name: str
    origin: Path
    open: Callable[[], ImageSource] | None
    objects: Callable[[tuple[int, int]], Iterable[RawObject | SkippedObject]]
    declared: tuple[int, int] | None = None
    splits: Sequence[str] = ()
    image_id: int | str | None = None
    source: str | None = None
    donors: tuple[str, ...] = ()
    extras: Extras | None = None


@dataclass(kw_only=True)
class RawDataset:
    """All of a data set's entries, in every split. `named_splits` may include empty ones."""

    format: str
    raw_images: list[RawImage]
    classes: Sequence[str]
    category_ids: Sequence[int] = ()
    named_splits: list[str] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)

    @property
    def splits(self) -> list[str]:
        """The splits that have images."""
        return sorted({name for raw in self.raw_images for name in raw.splits})


def unlabelled_images(tree: FileTree, raw_images: Sequence[RawImage]) -> list[Skipped]:
    """The images that lie among labelled ones. Nothing says whether they are empty or not done."""
    if tree.is_one_file:
        return []
    labelled = {raw.name for raw in raw_images}
    folders = {folder_of(name) for name in labelled}
    return [
        Skipped(str(tree.locate(image)), "the image", "it has no annotation file")
        for image in tree.images
        if image not in labelled and folder_of(image) in folders
    ]
