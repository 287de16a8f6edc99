"""A data set: records, their classes and their splits."""

import hashlib
import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, SupportsIndex

import numpy as np
from jaxtyping import Int

from ctxaug_jax.core.errors import CtxaugError, listed
from ctxaug_jax.core.sample import Record, Sample
from ctxaug_jax.datasets.images.files import ImageFile, encode
from ctxaug_jax.datasets.images.pixel_range import PixelRange
from ctxaug_jax.datasets.paths import stem_of
from ctxaug_jax.datasets.splits.names import (
    UNLISTED,
    find_copies,
    find_split,
    held_out_from,
    held_out_names,
    training_name,
)
from ctxaug_jax.datasets.splits.versions import sharing_objects, with_other_versions
from ctxaug_jax.datasets.validation import validate_sample

logger = logging.getLogger(__name__)

# A data set always holds records, but it may be given samples, which it checks and converts.
if TYPE_CHECKING:
    Records = Sequence[Record]
else:
    Records = Iterable


def match_classes(names: Sequence[str], classes: Sequence[str]) -> list[int | None]:
    """Each name's label among `classes`, or `None`.

    Roboflow's first category is an unused one that often has the name of a real one, so repeated
    names are paired from the end.
    """
    labels = defaultdict(list)
    for label, name in enumerate(classes):
        labels[name].append(label)
    return [labels[name].pop() if labels[name] else None for name in reversed(names)][::-1]


def label_map(names: Sequence[str], classes: Sequence[str]) -> Int[np.ndarray, " names"]:
    """Each name's label among `classes`, or -1. A name that is repeated keeps its meaning."""
    pairs = zip(names, match_classes(names, classes), strict=True)
    last = {name: label for label, name in enumerate(classes)}
    return np.array([last.get(name, -1) if k is None else k for name, k in pairs], np.int32)


@dataclass(frozen=True)
class Skipped:
    """Something in an annotation file that could not be used, and why."""

    file: str
    what: str
    reason: str

    def __str__(self) -> str:
        return f"{self.file}: {self.what}: {self.reason}"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Dataset:
    """Labelled images, decoded one at a time by indexing. It is a Grain source and can be pickled.

    Attributes:
        records: Each image once, with its labels. Your own `Sample`s are checked, and kept in
            memory as PNGs.
        classes: The names that labels index. They don't depend on the split that is loaded.
        format: The format that the data was read from.
        path: Where it was read from.
        splits: The ids of each split's records. Splits may overlap, and need not cover the records.
        category_ids: Each class's COCO id: its own for COCO input, otherwise counted from 1.
        image_ids: Each record's COCO id, by `Record.id`: likewise its own, or counted from 1.
        areas: The objects' areas by `Record.id`, where the input gives them, as COCO's does.
        skipped: What the reader could not use.
        pixel_range: How images of more than 8 bits are, or once were, mapped to 8.
        held_out: Where one split was picked to learn from, the splits that it must not share with.
        opened_as: The `path` and the `images` that `load_dataset` got, which lead to every split.
    """

    records: Records
    classes: tuple[str, ...]
    format: str = "coco"
    path: Path | None = None
    splits: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    category_ids: tuple[int, ...] = ()
    image_ids: Mapping[str, int | str] = field(default_factory=dict)
    areas: Mapping[str, np.ndarray] = field(default_factory=dict)
    skipped: tuple[Skipped, ...] = ()
    pixel_range: PixelRange | None = None
    held_out: Mapping[str, Sequence[Record]] = field(default_factory=dict)
    opened_as: tuple[str, Path | None] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "classes", tuple(self.classes))
        records, from_samples = [], False
        for given in self.records:  # one at a time, since they may be more than fits in memory
            from_samples |= not isinstance(given, Record)
            records.append(given if isinstance(given, Record) else self._record(given))
        object.__setattr__(self, "records", tuple(records))
        if from_samples:
            self._check_ids()
        if not self.category_ids:
            object.__setattr__(self, "category_ids", tuple(range(1, len(self.classes) + 1)))
        if not self.image_ids:
            numbers = {record.id: number for number, record in enumerate(self.records, 1)}
            object.__setattr__(self, "image_ids", numbers)

    def _record(self, sample: Any) -> Record:
        if not isinstance(sample, Sample):
            raise CtxaugError(
                f"A data set is made of samples, not of {type(sample)}. Give each image as "
                "Sample(id=..., image=..., boxes=..., labels=...)."
            )
        sample = validate_sample(replace(sample, id=str(sample.id)), len(self.classes))
        return encode(sample, f"{stem_of(sample.id)}.png")

    def _check_ids(self) -> None:
        uses = Counter(record.id for record in self.records)
        if repeated := [key for key, times in uses.items() if times > 1]:
            raise CtxaugError(f"Each sample needs an id of its own: {listed(repeated)} repeat.")
        splits = {name: tuple(map(str, ids)) for name, ids in self.splits.items()}
        if unknown := {key for ids in splits.values() for key in ids} - uses.keys():
            raise CtxaugError(f"The splits name ids that no sample has: {listed(sorted(unknown))}.")
        object.__setattr__(self, "splits", splits)

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, index: SupportsIndex | slice) -> Sample:
        if isinstance(index, slice):
            raise CtxaugError("A data set can't be sliced. Use data.subset(range(start, stop)).")
        return self.records[index.__index__()].load()

    def __iter__(self) -> Iterator[Sample]:
        return (record.load() for record in self.records)

    def __repr__(self) -> str:
        # Grain compares this text when it restores an iterator.
        ids = hashlib.sha256(ascii([one.id for one in self.records]).encode()).hexdigest()[:12]
        return f"Dataset({len(self)} images, {len(self.classes)} classes, ids {ids})"

    @property
    def inputs(self) -> list[Path]:
        """The files and folders that the data is in, which output must keep out of."""
        files = (record.file for record in self.records)
        folders = {file.path.parent for file in files if isinstance(file, ImageFile)}
        return [*([self.path] if self.path else []), *sorted(folders)]

    def subset(self, indices: Iterable[SupportsIndex]) -> "Dataset":
        return self.with_records([self.records[index.__index__()] for index in indices])

    def with_records(self, records: Iterable[Record]) -> "Dataset":
        """The same classes and splits with other records. A record is known by its id."""
        records = tuple(records)
        present = {record.id for record in records}
        # An emptied split stays, or else a held-out one could be left to pass for a lone split.
        splits = {
            name: tuple(filter(present.__contains__, ids)) for name, ids in self.splits.items()
        }
        boxes = {record.id: record.boxes for record in self.records}
        areas = {
            record.id: self.areas[record.id]
            for record in records
            if record.id in self.areas and np.array_equal(record.boxes, boxes[record.id])
        }
        image_ids = self.image_ids if present <= self.image_ids.keys() else {}
        if len(splits) == 1 and not present <= boxes.keys():  # new records join a lone split
            splits = dict.fromkeys(splits, tuple(record.id for record in records))
        return replace(self, records=records, splits=splits, areas=areas, image_ids=image_ids)

    def with_training_records(self, extra: Sequence[Record]) -> "Dataset":
        """The data with more records in its training split. The others keep their COCO ids."""
        ids = tuple(record.id for record in extra)
        grown = {name: self.splits[name] + ids for name in self.training_split().splits}
        last = max((key for key in self.image_ids.values() if isinstance(key, int)), default=0)
        return replace(
            self,
            records=[*self.records, *extra],
            splits={**self.splits, **grown},
            image_ids={**self.image_ids, **dict(zip(ids, count(last + 1)))},
        )

    def split(self, name: str) -> "Dataset":
        """One split, whole, as a data set with no other."""
        name = find_split(name, list(self.splits))
        held_out = {one: self._among(self.splits[one]) for one in held_out_from(name, self.splits)}
        return replace(self._only(name, self.splits[name]), held_out=held_out or self.held_out)

    def training_split(self) -> "Dataset":
        """The images that may be learned from.

        That is all of them if there are no splits, and otherwise a lone split whatever its name, or
        the one named for training, less any image that a held-out split also has.
        """
        whole = len(self.splits) == 1 and len(*self.splits.values()) == len(self)
        return self if (whole and not self.held_out) or not self.splits else self._training

    def other_splits(self) -> dict[str, "Dataset"]:
        """Every split but the training one, with the images that are in none as `unlisted`."""
        if not self.splits:
            return {}
        training = self._training.splits
        others = {name: self.split(name) for name in self.splits if name not in training}
        in_a_split = set().union(*self.splits.values())
        if rest := tuple(record.id for record in self.records if record.id not in in_a_split):
            others[UNLISTED] = self._only(UNLISTED, self.splits.get(UNLISTED, ()) + rest)
        return others

    @cached_property
    def originals(self) -> dict[str, str]:
        """For each record's id, the id of the first record whose image has the same bytes."""
        return {record.id: record.id for record in self.records} | find_copies(self.records)

    def leaks(self, training: str) -> list[str]:
        """The ids of a split's images that a held-out split has too, in any version or in part."""
        if self.held_out:
            return self._with_held_out().leaks(training)
        if len(self.splits) == 1:
            return []
        images = {name: {self.originals[key] for key in ids} for name, ids in self.splits.items()}
        held_out = set().union(*(images[name] for name in held_out_names(training, images)))
        ours = self._among(self.splits[training])
        theirs = [record for record in self.records if self.originals[record.id] in held_out]
        copies = {record.id for record in ours if self.originals[record.id] in held_out}
        versions = with_other_versions(copies, ours, theirs)
        leaked = versions.union(sharing_objects(ours, theirs, versions))
        return [key for key in self.splits[training] if key in leaked]

    @cached_property
    def _training(self) -> "Dataset":
        name = training_name(list(self.splits))
        if name is None:
            raise CtxaugError(
                f"Can't tell which of the splits {listed(self.splits)} is for training. "
                "Name it with --split."
            )
        leaks = set(self.leaks(name))
        kept = tuple(key for key in self.splits[name] if key not in leaks)
        if not kept:
            shared = " that is not also in a held-out split, in whole or in part" if leaks else ""
            advice = "Split the data again, or name" if leaks else "Name"
            raise CtxaugError(
                f"The split {name!r} has no image{shared}. {advice} another with --split."
            )
        if leaks:
            logger.warning(
                "Left out of the training split %r, because a held-out split has them too, or "
                "objects from them: %d images (%s).",
                *(name, len(leaks), listed(sorted(leaks))),
            )
        return self._only(name, kept)

    def _with_held_out(self) -> "Dataset":
        records = {one.id: one for part in (*self.held_out.values(), self.records) for one in part}
        splits = {name: tuple(one.id for one in part) for name, part in self.held_out.items()}
        return Dataset(records=[*records.values()], classes=(), splits=splits | dict(self.splits))

    def _among(self, ids: tuple[str, ...]) -> list[Record]:
        wanted = set(ids)
        return [record for record in self.records if record.id in wanted]

    def _only(self, name: str, ids: tuple[str, ...]) -> "Dataset":
        return replace(self, records=self._among(ids), splits={name: ids}, held_out={})
