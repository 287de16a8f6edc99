"""The chance of each row of the placement table, within its image."""

import numpy as np
from jaxtyping import Bool, Float, Float32, Int
from scipy.sparse import coo_array

from ctxaug_jax.paste.placements import Placements
from ctxaug_jax.paste.profile import ClassProfile
from ctxaug_jax.paste.scoring import FLOOR_RANGE, default_floors
from ctxaug_jax.paste.settings import PasteSettings

_SINKHORN_ROUNDS = 10


def row_priorities(
    table: Placements,
    labels: list[int],
    weights: Float[np.ndarray, " classes"],
    profile: ClassProfile,
    settings: PasteSettings,
    fixed_floor: bool,
) -> Float32[np.ndarray, " rows"]:
    """The logarithm of each row's chance: `log(weight) - rank / top_share`.

    The rank is among the rows of its class that reach the floor, from 0 for the best to 1. Under
    `balance`, weights are rescaled until the classes have their shares over the whole data set.

    Args:
        table: The scored places.
        labels: The data's label for each of the table's classes.
        weights: The chance that each of the table's classes is to have.
        profile: Of the data's classes.
        settings: How to paste.
        fixed_floor: Don't lower the default floor for the sake of images with no place.
    """
    images = np.repeat(np.arange(len(table.ids)), np.diff(table.ends, prepend=0))
    if settings.min_score is None:
        margins = table.scores / default_floors(profile)[labels][table.labels]
        good = margins >= 1 if fixed_floor else _reaching(margins, images, len(table.ids))
    else:
        good = table.scores >= settings.min_score
    usable = np.flatnonzero(good & (weights[table.labels] > 0))
    usable = usable[np.lexsort((-table.scores[usable], table.labels[usable]))]
    classes = table.labels[usable]
    logits = np.zeros(len(usable))
    if settings.top_share is not None:
        better = np.arange(len(classes)) - classes.searchsorted(classes)
        logits -= better / np.bincount(classes)[classes] / settings.top_share
    if settings.balance and len(usable):
        weights = _sinkhorn(np.exp(logits), images[usable], classes, weights)
    priorities = np.full(len(table.scores), -np.inf, np.float32)
    priorities[usable] = logits + np.log(weights[classes])
    return priorities


def _reaching(
    margins: Float[np.ndarray, " rows"], images: Int[np.ndarray, " rows"], count: int
) -> Bool[np.ndarray, " rows"]:
    """The rows over a floor that nine images in ten reach. In full images all scores are low."""
    best = np.zeros(count)
    np.maximum.at(best, images, margins)
    return margins >= np.clip(np.quantile(best, 0.1, method="lower"), FLOOR_RANGE, 1)


def _sinkhorn(
    chances: Float[np.ndarray, " rows"],
    images: Int[np.ndarray, " rows"],
    classes: Int[np.ndarray, " rows"],
    wanted: Float[np.ndarray, " classes"],
) -> Float[np.ndarray, " classes"]:
    """Weights that give the classes their `wanted` shares when every image draws one of its rows.

    Without this, a class that has a place in most images would take most of the pastes.
    """
    matrix = coo_array((chances, (images, classes)), (images.max() + 1, len(wanted))).tocsr()
    tiny, weights = np.finfo(float).tiny ** 0.5, wanted
    for _ in range(_SINKHORN_ROUNDS):
        weights = wanted / (matrix.T @ (1 / (matrix @ weights + tiny)) + tiny)
    return weights
