"""Opening a folder of unlabelled photos, less those that are broken or in the labelled data."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import numpy as np

from ctxaug_jax.core.errors import CtxaugError, listed, printable
from ctxaug_jax.core.sample import Record
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.datasets.file_tree import FileTree
from ctxaug_jax.datasets.formats.base_writer import UniqueNames
from ctxaug_jax.datasets.images.files import ImageFile, with_range
from ctxaug_jax.datasets.load import held_out_records
from ctxaug_jax.datasets.paths import stem_of
from ctxaug_jax.datasets.splits.near_duplicates import NearDuplicates
from ctxaug_jax.runtime.parallel import thread_map
from ctxaug_jax.runtime.progress import track

logger = logging.getLogger(__name__)


class DropReason(StrEnum):
    """Why a photo is not used."""

    CORRUPT = "corrupt"
    HELD_OUT = "copies of held-out images"
    LABELLED = "copies of training images"


@dataclass(frozen=True)
class Photos:
    """The photos that may be learned from, with no objects, and the names of the others."""

    records: list[Record]
    dropped: dict[DropReason, list[str]]


def list_photos(folder: Path) -> dict[str, Path]:
    """The images under a folder, by their paths in it."""
    if not (folder := folder.expanduser()).is_dir():
        raise CtxaugError(f"The unlabelled photos must be a folder, and {folder} is not one.")
    if not (names := FileTree(folder).images):
        raise CtxaugError(f"Found no unlabelled photos in {folder}.")
    return {name: folder / name for name in names}


def open_photos(folder: Path, data: Dataset, held_out: Sequence[Record] = ()) -> Photos:
    """Decode each photo, and compare it with the images of `data` and with those `held_out`."""
    paths, training = list_photos(folder), data.training_split().records
    learned = {record.id for record in training}
    others = [record for record in held_out_records(data) if record.id not in learned]
    indexes = {
        reason: NearDuplicates([record.file for record in records])
        for reason, records in [
            (DropReason.LABELLED, training),
            (DropReason.HELD_OUT, [*others, *held_out]),
        ]
    }

    def screen(path: Path) -> ImageFile | DropReason:
        try:
            file = with_range(ImageFile(path), data.pixel_range)
            image = file.decode()
        except CtxaugError:
            return DropReason.CORRUPT
        return next((reason for reason, index in indexes.items() if image in index), file)

    # Files are known by their stems, so a photo must not pass for a labelled image, or rename one.
    names = UniqueNames()
    for stem in {stem_of(record.file.name) for record in (*data.records, *others, *held_out)}:
        names.take(stem)
    photos = Photos([], {})
    results = track(thread_map(screen, paths.values()), "Checking photos", len(paths))
    for name, file in zip(paths, results, strict=True):
        if isinstance(file, DropReason):
            photos.dropped.setdefault(file, []).append(name)
            continue
        file.name = (stem := names.take(stem_of(name))) + paths[name].suffix
        photos.records.append(
            Record(id=stem, file=file, boxes=np.zeros((0, 4)), labels=np.zeros(0))
        )
    for reason, dropped in photos.dropped.items():
        shown = printable(listed(dropped, 20 if reason == DropReason.CORRUPT else 3))
        logger.warning("Left out %d unlabelled photos as %s: %s.", len(dropped), reason, shown)
    if not photos.records:
        raise CtxaugError(f"No photo in {folder} is left: all are {' or '.join(photos.dropped)}.")
    return photos
