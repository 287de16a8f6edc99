"""Filling the bank, from a data set's objects or from the user's own cut-outs."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain

import numpy as np

from ctxaug_jax.core.bitmaps import Bitmap
from ctxaug_jax.core.errors import CtxaugError, listed
from ctxaug_jax.core.sample import Record
from ctxaug_jax.datasets.dataset import Dataset, match_classes
from ctxaug_jax.paste.bank import Bank
from ctxaug_jax.paste.cutout_sources import CutoutFiles, Donors
from ctxaug_jax.paste.cutouts import Cutout, CutoutSource, cut_object, cut_out, read_cutout
from ctxaug_jax.paste.profile import ClassProfile
from ctxaug_jax.paste.selection import RejectReason, Truncation, fallback_candidates
from ctxaug_jax.paste.settings import PasteSettings
from ctxaug_jax.runtime.parallel import thread_map
from ctxaug_jax.runtime.progress import track

_REMEDIES = {
    RejectReason.NO_MASK: " Estimate masks from boxes with `--masks auto` or `fill_masks`.",
    RejectReason.SMALL: " Lower `min_size` to paste smaller objects.",
}


def with_classes(data: Dataset, names: Iterable[str]) -> Dataset:
    """The data with those of the names that it lacks as further classes."""
    new = [name for name in names if name not in data.classes]
    first = max(data.category_ids, default=0) + 1
    ids = (*data.category_ids, *range(first, first + len(new)))
    return replace(data, classes=(*data.classes, *new), category_ids=ids) if new else data


def collect(
    data: Dataset,
    settings: PasteSettings,
    profile: ClassProfile,
    source: CutoutFiles | Donors | None,
) -> Bank:
    """A bank of the classes to be pasted: from `source`, or else from the data."""
    labels, excluded = np.flatnonzero(profile.weights).tolist(), set(settings.exclude)
    if isinstance(source, Mapping):
        bank = Bank.build(_from_files(data, labels, source, excluded))
    else:
        donors = data if source is None else source.data
        bank = Bank.build(_from_data(donors, labels, profile.min_sizes, excluded))
    available = {data.classes[label] for label in np.unique(bank.entries["label"])}
    if lacking := [name for name in settings.asked_for if name not in available]:
        reject_counts = bank.reject_counts_of(
            label for label in labels if data.classes[label] in lacking
        )
        raise CtxaugError(f"Can't paste {listed(lacking)}: {_explain(reject_counts)}")
    if not available:
        raise CtxaugError(f"Nothing can be pasted: {_explain(bank.reject_counts)}")
    return bank


def _explain(reject_counts: Mapping[RejectReason, int]) -> str:
    if not reject_counts:
        return "there are no objects to cut out."
    reasons = "; ".join(f"{reason} ({count})" for reason, count in reject_counts.items())
    return (
        f"no object makes a good cut-out: {reasons}.{_REMEDIES.get(next(iter(reject_counts)), '')}"
    )


def _check_excluded(excluded: set[str], names: Iterable[str]) -> None:
    if excluded and (unknown := excluded.difference(names)):
        raise CtxaugError(
            f"There is no cut-out {listed(sorted(unknown))} to exclude. "
            "Give each by the name that it has in the report."
        )


def _from_files(
    data: Dataset, labels: list[int], files: CutoutFiles, excluded: set[str]
) -> Iterable[Cutout]:
    _check_excluded(excluded, chain.from_iterable(files.values()))
    paths = dict(zip(match_classes(list(files), data.classes), files.values(), strict=True))
    jobs = [
        (path, label, name)
        for label in labels
        for name, path in paths.get(label, {}).items()
        if name not in excluded
    ]
    return track(thread_map(lambda job: read_cutout(*job), jobs), "Reading cut-outs", len(jobs))


def _from_data(
    data: Dataset, labels: list[int], min_sizes: np.ndarray, excluded: set[str]
) -> Iterator[Cutout | tuple[int, RejectReason]]:
    """Every clean object, then the best of the others for each class that has none."""
    names = (CutoutSource(one.id, n).name for one in data.records for n in range(len(one.labels)))
    _check_excluded(excluded, names)

    def wanted(record: Record, classes: list[int]) -> list[int]:
        indices = np.flatnonzero(np.isin(record.labels, classes)).tolist()
        return [index for index in indices if CutoutSource(record.id, index).name not in excluded]

    images = thread_map(lambda one: cut_out(one, wanted(one, labels), min_sizes), data.records)
    lacking = set(labels)
    for item in chain.from_iterable(track(images, "Cutting out objects", len(data))):
        if isinstance(item, Cutout):
            lacking.discard(item.label)
        yield item

    best: dict[int, tuple[float, Record, int, Bitmap, Truncation]] = {}
    for record in data.records if lacking else ():
        indices = wanted(record, list(lacking))
        for index, quality, mask, cut in fallback_candidates(record, indices, min_sizes):
            label = int(record.labels[index])
            if label not in best or quality > best[label][0]:
                best[label] = quality, record, index, mask, cut
    for _, record, index, mask, cut in best.values():
        yield replace(cut_object(record, record.file.decode(), index, mask, cut), fallback=True)
