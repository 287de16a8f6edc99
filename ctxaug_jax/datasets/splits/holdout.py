"""Making a validation split where the data has none."""

import logging
from collections import Counter
from dataclasses import replace

import numpy as np

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.datasets.images.depth import range_of, with_pixel_range
from ctxaug_jax.datasets.pseudo import split_pseudo
from ctxaug_jax.datasets.splits.names import is_held_out, role
from ctxaug_jax.datasets.splits.versions import families

logger = logging.getLogger(__name__)


def with_val_split(data: Dataset, share: float, seed: int = 0) -> Dataset:
    """The data with a share of its training images moved to a new split `val`.

    Versions of one photo stay together, and every class keeps an image to learn from.
    """
    if not 0 < share < 1:
        raise CtxaugError(f"--val-share must be above 0 and below 1, not {share}.")
    training = data.training_split()
    name = next(iter(training.splits), "train")
    for other, ids in data.splits.items():
        if other != name and role(other) == "val" and set(ids) != set(data.splits[name]):
            raise CtxaugError(
                f"The data already has the validation split {other!r}. Leave out --val-share."
            )
    if any(record.source for record in training.records):
        raise CtxaugError(
            "The data is already augmented, so its images share objects and can't be split. "
            "Use --val-share on the data as it was before."
        )
    if data.held_out:  # The new split would hide the one that its leaks are known by.
        data = training
    labelled, _ = split_pseudo(training)
    val = _choose(labelled, max(round(share * len(labelled)), 1), seed)
    everything = data.splits.get(name) or [record.id for record in data.records]
    splits = {key: ids for key, ids in data.splits.items() if key != name and role(key) != "val"}
    splits["train" if is_held_out(name) or role(name) != "train" else name] = tuple(
        key for key in everything if key not in val
    )
    splits["val"] = tuple(key for key in everything if key in val)
    logger.info("Held out %d of the %d training images as `val`.", len(val), len(training))
    data = replace(data, splits=splits)
    if not (data.pixel_range and data.pixel_range.fitted):
        return data
    return with_pixel_range(data, range_of(r.file for r in training.records if r.id not in val))


def _choose(training: Dataset, count: int, seed: int) -> set[str]:
    groups = families(training.records)
    labels = [{label for one in group for label in one.labels.tolist()} for group in groups]
    holders = Counter(label for present in labels for label in present)
    chosen: set[str] = set()
    for index in np.random.default_rng(seed % 2**64).permutation(len(groups)):
        spare = len(chosen) + len(groups[index]) < len(training)
        if len(chosen) < count and spare and all(holders[label] > 1 for label in labels[index]):
            holders.subtract(labels[index])
            chosen.update(record.id for record in groups[index])
    if not chosen:
        raise CtxaugError(f"{len(training)} training images are too few to hold some out.")
    return chosen
