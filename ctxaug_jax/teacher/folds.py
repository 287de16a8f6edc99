"""Choosing the teacher's training images, and dealing them into folds."""

import numpy as np
from jaxtyping import Int

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.datasets.splits.versions import families


def make_folds(
    data: Dataset, folds: int, max_images: int, seed: int
) -> tuple[Dataset, Int[np.ndarray, " images"]]:
    """Up to about `max_images` real images, and their folds. Each class is spread over them.

    Versions of one photo share a fold, or the estimate of precision would be too good.
    """
    real = [one for one in data.records if not (one.source or one.has_pseudo_labels)]
    rng, groups = np.random.default_rng(seed), families(real)
    groups = [groups[index] for index in rng.permutation(len(groups))]
    present = [{k for one in group for k in one.labels[~one.crowd].tolist()} for group in groups]
    if (count := sum(map(bool, present))) < folds:
        raise CtxaugError(
            f"Labelling photos needs at least {folds} training images with objects, and there are "
            f"{count}."
        )
    holders = np.bincount([label for labels in present for label in labels])
    # A group stands for its rarest class, and -1 for background.
    rarest = np.array([min(own, key=lambda k: (holders[k], k), default=-1) for own in present])
    ranks = np.zeros(len(groups), int)
    for label in np.unique(rarest):
        ranks[rarest == label] = np.arange(np.count_nonzero(rarest == label))
    order = np.argsort(ranks, kind="stable")  # so that the common classes give way first
    starts = np.cumsum([0, *(len(groups[index]) for index in order[:-1])])
    chosen = sorted(order[(starts < max_images) | (ranks[order] < folds)], key=rarest.__getitem__)
    pairs = [(one, place % folds) for place, index in enumerate(chosen) for one in groups[index]]
    return data.with_records(one for one, _ in pairs), np.array([fold for _, fold in pairs])
