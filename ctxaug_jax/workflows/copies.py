"""Making the augmented copies of the training images, on all cores."""

import math
from collections.abc import Iterator
from collections.abc import Set as AbstractSet
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import count
from pathlib import Path

import numpy as np

from ctxaug_jax.bitmaps import Bitmap
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.datasets.images import AbsentImage, DeferredImage, encode_pixels
from ctxaug_jax.datasets.stored_masks import RunLengths
from ctxaug_jax.datasets.tree import stem_of, suffix_of
from ctxaug_jax.datasets.writer import Names
from ctxaug_jax.parallel import process_map, thread_map
from ctxaug_jax.paste.copy_paste import CopyPaste
from ctxaug_jax.paste.plan import Plan
from ctxaug_jax.sample import Annotation, ImageSource, Record

# The fewest copies that repay starting processes.
_WORTH_PROCESSES = 300
# The pixels of one task for a process. On larger images, threads seldom wait for each other.
_TASK = 3_000_000

Copies = tuple[list[Plan], list[Record]]


@dataclass(frozen=True)
class Copier:
    """Gives an image's plans, and a copy for each plan that has a paste.

    Attributes:
        paste: What pastes.
        copies: Plans for each image.
        seed: With an image's place in the data, decides its plans.
        taken: The ids and stems that the data has already.
        written: The stems of the images that an earlier start wrote. Those get only their labels,
            and are drawn if they turn out to be needed.
    """

    paste: CopyPaste
    copies: int
    seed: int
    taken: AbstractSet[str]
    written: AbstractSet[str]

    def copy_all(self, data: Dataset, scratch: Path) -> Iterator[Copies]:
        """Yield each image's results in order. `scratch` is a folder for a temporary file."""
        # The stems that the originals are written under, which differ even if their own don't.
        names, records = Names(), data.records
        jobs = ((n, one, names.take(stem_of(one.file.name))) for n, one in enumerate(records))
        pixels = np.mean([math.prod(record.size) for record in records])
        if self.copies * len(records) < _WORTH_PROCESSES or pixels > _TASK:
            results = thread_map(self._copy, jobs)
        else:
            results = process_map(
                self._copy, jobs, min(math.ceil(_TASK / pixels / self.copies), 32), scratch
            )
        for record, (plans, copies) in zip(records, results, strict=True):
            pasted = (plan for plan in plans if plan.pastes)
            yield plans, list(map(partial(self._drawable, record), pasted, copies))

    def _copy(self, job: tuple[int, Record, str]) -> Copies:
        index, record, stem = job
        original, suffix = cache(record.load), suffix_of(record.file.name)
        # Data that was augmented before has some of these names already.
        tags = (f"_aug{n}" for n in count(1))
        tags = (tag for tag in tags if self.taken.isdisjoint([stem + tag, record.id + tag]))
        plans, copies, tag = [], [], next(tags)
        for number in range(self.copies):
            rng, name = np.random.default_rng([self.seed, index, number]), stem + tag + suffix
            copy: Annotation
            file: ImageSource
            if stem + tag in self.written:
                copy, plan = self.paste.preview(record, rng)
                file = AbsentImage(name, record.size)
            else:
                copy, plan = self.paste.apply(original(), rng)
                file = encode_pixels(copy.image, name) if plan.pastes else record.file
            plans.append(plan)
            if plan.pastes:
                fields = copy.annotation_fields()
                fields.update(id=record.id + tag, source=stem)
                # Encoded here, new masks are quick to send, and no work for the one that writes.
                fields["masks"] = tuple(
                    RunLengths.encode(mask) if isinstance(mask, Bitmap) else mask
                    for mask in copy.masks
                )
                copies.append(Record(file=file, **fields))
                tag = next(tags)
        return plans, copies

    def _drawable(self, original: Record, plan: Plan, copy: Record) -> Record:
        """Done out of the workers, or each result would carry all of `paste` back from them."""
        if not isinstance(copy.file, AbsentImage):
            return copy
        name, size = copy.file.name, copy.size
        file = DeferredImage(lambda: self.paste.draw(original.load(), plan).image, name, size)
        return replace(copy, file=file)
