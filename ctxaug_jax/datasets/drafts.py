"""What a format's reader hands over, before any image is opened or any box is checked."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ctxaug_jax.bitmaps import Mask
from ctxaug_jax.datasets.dataset import Skipped
from ctxaug_jax.datasets.paths import folder_of
from ctxaug_jax.datasets.stored_masks import Polygons, RunLengths
from ctxaug_jax.datasets.tree import Tree
from ctxaug_jax.sample import Extras, ImageSource

#: The class of objects whose labels name none.
DEFAULT_CLASS = "object"


class Found(NamedTuple):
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


class Unusable(NamedTuple):
    """An object, or its mask, that a reader passes over."""

    what: str
    reason: str


@dataclass(slots=True, kw_only=True)
class Draft:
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
    objects: Callable[[tuple[int, int]], Iterable[Found | Unusable]]
    declared: tuple[int, int] | None = None
    splits: Sequence[str] = ()
    image_id: int | str | None = None
    source: str | None = None
    donors: tuple[str, ...] = ()
    extras: Extras | None = None


@dataclass(kw_only=True)
class Listing:
    """All of a data set's entries, in every split. `named_splits` may include empty ones."""

    format: str
    drafts: list[Draft]
    classes: Sequence[str]
    category_ids: Sequence[int] = ()
    named_splits: list[str] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)

    @property
    def splits(self) -> list[str]:
        """The splits that have images."""
        return sorted({name for draft in self.drafts for name in draft.splits})


def unlabelled_images(tree: Tree, drafts: Sequence[Draft]) -> list[Skipped]:
    """The images that lie among labelled ones. Nothing says whether they are empty or not done."""
    if tree.is_one_file:
        return []
    labelled = {draft.name for draft in drafts}
    folders = {folder_of(name) for name in labelled}
    return [
        Skipped(str(tree.locate(image)), "the image", "it has no annotation file")
        for image in tree.images
        if image not in labelled and folder_of(image) in folders
    ]


def number(value: Any) -> float:
    """A number, or the text of one; NaN for anything else."""
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def flag(value: Any) -> bool:
    return bool(value) and str(value).strip().lower() in ("1", "1.0", "true", "yes")


def declared_size(height: Any, width: Any) -> tuple[int, int] | None:
    """A stated size; `None` for the zeros and blanks that tools write when they don't know it."""
    rows, columns = number(height), number(width)
    return (round(rows), round(columns)) if 1 <= rows < 1e9 and 1 <= columns < 1e9 else None


def polygons(
    rings: Iterable[np.ndarray], frame: tuple[int, int], estimated: bool = False
) -> Polygons | None:
    """The mask of those (N, 2) rings that can enclose anything, if there are any."""
    # Filling costs memory in proportion to a ring's length. The bound also rules out NaN.
    bound = (10 * max(frame)) ** 2
    usable = []
    for ring in rings:
        if (count := len(ring)) >= 3 and np.vdot(ring, ring) < bound * count:
            usable.append(ring)
    return Polygons(tuple(usable), frame, estimated) if usable else None


def run_lengths(counts: Any, frame: tuple[int, int], estimated: bool) -> RunLengths | None:
    """The mask of COCO's `counts` in either form, unless they are malformed."""
    if isinstance(counts, str):
        whole = re.fullmatch(r"[0-o]*[0-O]", counts) is not None
    else:
        whole = (
            isinstance(counts, list)
            and all(isinstance(count, int) and count >= 0 for count in counts)
            and sum(counts) == frame[0] * frame[1]
        )
    return RunLengths(counts, frame, estimated) if whole else None
