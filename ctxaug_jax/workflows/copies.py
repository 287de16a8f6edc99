"""Making the augmented copies of the training images, on all cores."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from collections.abc import Set as AbstractSet
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import count
from pathlib import Path

import numpy as np

from ctxaug_jax.core.bitmaps import Bitmap, Mask
from ctxaug_jax.core.sample import Annotation, Record, Sample
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.datasets.formats.base_writer import UniqueNames
from ctxaug_jax.datasets.formats.outlines import as_polygons
from ctxaug_jax.datasets.images.files import AbsentImage, DeferredImage, encode_pixels
from ctxaug_jax.datasets.paths import stem_of, suffix_of
from ctxaug_jax.datasets.stored_masks import RunLengths
from ctxaug_jax.paste.copy_paste import CopyPaste
from ctxaug_jax.paste.plan import Plan
from ctxaug_jax.runtime.parallel import process_map, thread_map
from ctxaug_jax.workflows.quota import Quota

# The fewest copies that repay starting processes.
_WORTH_PROCESSES = 300
# The pixels of one task for a process. On larger images, threads seldom wait for each other.
_TASK = 3_000_000

Copies = tuple[list[Plan], list[Record]]


@dataclass(frozen=True)
class Copier:
    """Gives an image's plans, and a copy for each plan that has a paste or is a repeat.

    Attributes:
        paste: What pastes.
        quota: How many plans, and how often a cut-out may be used.
        seed: With an image's place in the data, decides its plans.
        taken: The ids and stems that the data has already.
        written: The stems of the images that an earlier start wrote. Those get only their labels,
            and are drawn if they turn out to be needed.
        polygons: Whether the output has new masks as polygons.
    """

    paste: CopyPaste
    quota: Quota
    seed: int
    taken: AbstractSet[str]
    written: AbstractSet[str]
    polygons: bool

    def copy_all(self, data: Dataset, scratch: Path) -> Iterator[Copies]:
        """Yield each image's results in order. `scratch` is a folder for a temporary file."""
        # The stems that the originals are written under, which differ even if their own don't.
        names, records = UniqueNames(), data.records
        jobs = [(n, one, names.take(stem_of(one.file.name))) for n, one in enumerate(records)]
        pixels = np.mean([math.prod(record.size) for record in records])
        if self.quota.copies.sum() < _WORTH_PROCESSES or pixels > _TASK:
            results = thread_map(self._copy, jobs)
        else:
            chunk = min(math.ceil(_TASK / pixels / self.quota.copies.mean()), 32)
            results = process_map(self._copy, jobs, chunk, scratch)
        uses: Counter[int] = Counter()
        stems = {record.id: stem for _, record, stem in jobs}
        for job, (plans, copies) in zip(jobs, results, strict=True):
            # Workers don't know what the others use. The few images that go over are made again.
            if any(uses[key] + new > self.quota.max_uses for key, new in _uses(plans).items()):
                plans, copies = self._copy(job, uses)
            uses.update(_uses(plans))
            index, record, _ = job
            kept = [plan for plan in plans if plan.pastes or self.quota.repeated[index]]
            copies = [_with_donor_stems(copy, stems) for copy in copies]
            yield plans, list(map(partial(self._drawable, record), kept, copies, strict=True))

    def _copy(self, job: tuple[int, Record, str], used: Counter[int] | None = None) -> Copies:
        index, record, stem = job
        original, suffix = cache(record.load), suffix_of(record.file.name)
        # Data that was augmented before has some of these names already.
        tags = (f"_aug{n}" for n in count(1))
        tags = (tag for tag in tags if self.taken.isdisjoint([stem + tag, record.id + tag]))
        plans, copies, tag, uses = [], [], next(tags), Counter(used)
        for number in range(self.quota.copies[index]):
            rng, name = np.random.default_rng([self.seed, index, number]), stem + tag + suffix
            budget = self.quota.budget(uses, rng)
            copy: Annotation
            if stem + tag in self.written:
                copy, plan = self.paste.preview(record, rng, budget)
            else:
                copy, plan = self.paste.apply(original(), rng, budget=budget)
            plans.append(plan)
            uses.update(paste.cutout for paste in plan.pastes)
            if plan.pastes or self.quota.repeated[index]:
                file = (
                    encode_pixels(copy.image, name)
                    if isinstance(copy, Sample)
                    else AbsentImage(name, record.size)
                )
                fields = copy.annotation_fields()
                fields.update(id=record.id + tag, source=stem)
                fields["masks"] = tuple(map(self._encoded, copy.masks, copy.crowd, strict=True))
                copies.append(Record(file=file, **fields))
                tag = next(tags)
        return plans, copies

    def _encoded(self, mask: Mask | None, crowd: np.bool_) -> Mask | None:
        """Done in the workers, so that a mask is quick to send and no work for the writer."""
        if self.polygons and mask is not None and not crowd:
            return as_polygons(mask)
        return RunLengths.encode(mask) if isinstance(mask, Bitmap) else mask

    def _drawable(self, original: Record, plan: Plan, copy: Record) -> Record:
        """Done out of the workers, or each result would carry all of `paste` back from them."""
        if not isinstance(copy.file, AbsentImage):
            return copy
        name, size = copy.file.name, copy.size
        file = DeferredImage(lambda: self.paste.draw(original.load(), plan).image, name, size)
        return replace(copy, file=file)


def _with_donor_stems(copy: Record, stems: Mapping[str, str]) -> Record:
    """Name each donor as it is written, since its id may be a path in the input."""
    return replace(copy, donors=tuple(stems.get(key, key) for key in copy.donors))


def _uses(plans: list[Plan]) -> Counter[int]:
    return Counter(paste.cutout for plan in plans for paste in plan.pastes)
