"""Filling the bank, from a data set's objects or from the user's own cut-outs."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from ctxaug_jax.datasets.dataset import Dataset, match_classes
from ctxaug_jax.errors import CtxaugError
from ctxaug_jax.parallel import thread_map
from ctxaug_jax.paste.bank import Bank
from ctxaug_jax.paste.cutouts import cut_out, read_cutout
from ctxaug_jax.paste.settings import PasteSettings
from ctxaug_jax.paste.vetting import Flaw
from ctxaug_jax.progress import track

_REMEDIES = {
    Flaw.NO_MASK: " Estimate masks from boxes with `--masks auto`, or `fill_masks` in Python.",
    Flaw.SMALL: " Lower `min_size` to paste smaller objects.",
}


def with_classes(data: Dataset, names: Iterable[str]) -> Dataset:
    """The data with those of the names that it lacks as further classes."""
    new = [name for name in names if name not in data.classes]
    first = max(data.category_ids, default=0) + 1
    ids = (*data.category_ids, *range(first, first + len(new)))
    return replace(data, classes=(*data.classes, *new), category_ids=ids) if new else data


def collect(data: Dataset, settings: PasteSettings, files: Mapping[str, list[Path]] | None) -> Bank:
    """A bank of the classes to be pasted: from `files`, by class name, or else from the data."""
    labels = np.flatnonzero(settings.weights(data.classes)).tolist()
    if files is None:
        cut = partial(cut_out, labels=labels, min_size=settings.smallest)
        images = track(thread_map(cut, data.records), "Cutting out objects", len(data))
        bank = Bank.build(chain.from_iterable(images))
    else:
        paths = dict(zip(match_classes(list(files), data.classes), files.values(), strict=True))
        jobs = [(path, label) for label in labels for path in paths.get(label, ())]
        read = thread_map(lambda job: read_cutout(*job), jobs)
        bank = Bank.build(track(read, "Reading cut-outs", len(jobs)))
    if len(bank):
        return bank
    if not bank.flaws:
        chosen = " of the chosen classes" if settings.classes or settings.class_weights else ""
        raise CtxaugError(f"Nothing can be pasted: there are no objects{chosen} to cut out.")
    reasons = "; ".join(f"{flaw} ({count})" for flaw, count in bank.flaws.items())
    remedy = _REMEDIES.get(next(iter(bank.flaws)), "")
    raise CtxaugError(f"Nothing can be pasted: no object makes a good cut-out: {reasons}.{remedy}")
