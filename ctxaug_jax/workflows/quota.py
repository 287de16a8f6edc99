"""How many copies each image gets, and how often one cut-out may be written."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Int

from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.paste.copy_paste import CopyPaste
from ctxaug_jax.paste.plan import Budget

# By default a cut-out is written at most this share as often as the average class has objects.
_SHARE_OF_CLASS, _FEWEST_USES, _MOST_USES = 0.75, 4, 100
# Cut-outs are not drawn quite evenly, so a class is planned for only this share of its limit.
_HEADROOM = 0.85


@dataclass(frozen=True, eq=False)
class Quota:
    """The size of an augmented data set.

    Attributes:
        copies: For each image, how many are planned.
        repeated: The images of rare classes, whose copies are written even with no paste.
        max_uses: The most times that one cut-out is written.
        pastes: The mean number of pastes that a copy is to get.
        weights: The chances at which the classes stay within `max_uses` up to the last image.
    """

    copies: Int[np.ndarray, " images"]
    repeated: Bool[np.ndarray, " images"]
    max_uses: int
    pastes: float
    weights: Float[np.ndarray, " classes"]

    @classmethod
    def plan(
        cls, data: Dataset, paste: CopyPaste, copies: int | None, max_uses: int | None
    ) -> "Quota":
        """What the user leaves as None follows the data, and yields to what the user has set."""
        if copies is None:
            # An ordinary image is written twice, so one with the factor r is written 2r times.
            counts = np.floor(2 * paste.repeat_factors(data) - 1).astype(int)
        else:
            counts = np.full(len(data), copies)
        repeated = counts > (copies or 1)
        slots = paste.max_pastes * int(counts.sum())
        limit = max_uses or _default_limit(paste, copies, slots)
        cutouts = paste.cutouts_per_class
        room, weights = _HEADROOM * limit * cutouts, paste.profile.weights * (cutouts > 0)
        shares = weights / weights.sum()
        if (slots * shares <= room).all():
            return cls(counts, repeated, limit, paste.max_pastes, paste.profile.weights)
        # What a rare class has no cut-outs for goes to others only as far as the copies need it.
        needed = slots if copies else int(counts.sum())
        total = min(max(float(np.minimum(slots * shares, room).sum()), needed), float(room.sum()))
        return cls(counts, repeated, limit, total / counts.sum(), _water_fill(shares, room, total))

    def budget(self, uses: Counter[int], rng: np.random.Generator) -> Budget:
        """For one copy, after the cut-outs have been written `uses` times."""
        pastes = math.floor(self.pastes + rng.random())
        return Budget(pastes, lambda cutout: self.max_uses - uses[cutout])


def _default_limit(paste: CopyPaste, copies: int | None, slots: int) -> int:
    settings, objects = paste.settings, paste.profile.objects
    if settings.asked_for or paste.bank.sources[0].object_index is None:
        return math.ceil(slots / _HEADROOM)  # The user chose what to paste, so nothing binds.
    mean = objects[objects > 0].mean()
    limit = int(np.clip(math.ceil(_SHARE_OF_CLASS * mean), _FEWEST_USES, _MOST_USES))
    return limit if copies is None else max(limit * copies, math.ceil(2 * slots / len(paste.bank)))


def _water_fill(
    shares: Float[np.ndarray, " n"], room: Float[np.ndarray, " n"], total: float
) -> Float[np.ndarray, " n"]:
    """`minimum(level * shares, room)` at the level where that sums to `total`."""
    full = room[shares > 0] / shares[shares > 0]
    levels = np.append(0, np.sort(full))
    totals = np.minimum(levels[:, None] * shares[None], room[None]).sum(1)
    return np.minimum(np.interp(total, totals, levels) * shares, room)
