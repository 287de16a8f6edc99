"""Proposing pastes at random: the baseline that context placement is compared with."""

import bisect
import copy
import math
from collections.abc import Iterator

import numpy as np
from jaxtyping import Float

from ctxaug_jax.boxes import area
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.paste.bank import Bank
from ctxaug_jax.paste.placer import Placer, position
from ctxaug_jax.paste.plan import Paste, PixelBox, Refusal
from ctxaug_jax.paste.settings import PasteSettings
from ctxaug_jax.paste.stage import Stage
from ctxaug_jax.sample import Record


class RandomPlacer(Placer):
    """Any cut-out, anywhere, at a size that objects of its class have in the data.

    Attributes:
        unlabelled: The labels of the user's own cut-outs that the data has no object of.
    """

    _QUANTILES = np.linspace(0.02, 0.98, 49)
    # Places compared for one proposal: the first that overlaps the least is taken.
    _PLACES = 4
    _DRAWS = 3 + 2 * _PLACES

    def __init__(self, bank: Bank, settings: PasteSettings, data: Dataset) -> None:
        super().__init__(bank, settings)
        self._weights = settings.weights(data.classes)
        self._draw_from(list(self._members))
        labels = np.concatenate([record.labels for record in data.records])
        self.unlabelled = [label for label in self._labels if label not in labels]
        shares = np.concatenate([_usable_shares(record, settings) for record in data.records])
        self._shares = {}
        for label in self._labels:
            seen = shares[(labels == label) & (shares > 0)]
            # The user's own cut-outs may be of a class that the data lacks.
            known = seen if len(seen) else np.geomspace(0.015, 0.16)
            self._shares[label] = np.quantile(known, self._QUANTILES).tolist()

    def only(self, labels: list[int]) -> "RandomPlacer":
        """A placer of some of these classes."""
        other = copy.copy(self)
        other._draw_from(labels)
        return other

    def _draw_from(self, labels: list[int]) -> None:
        cumulative = np.cumsum(self._weights[labels])
        self._labels, self._cumulative = labels, (cumulative / cumulative[-1]).tolist()

    def propose(
        self, image_id: str, stage: Stage, rng: np.random.Generator
    ) -> Iterator[Paste | Refusal]:
        height, width = stage.size
        least, most = self._settings.pixel_areas(stage.size)
        low, high = self._settings.scale
        ceiling = 1.0  # on the quantile of the size: it comes down as the image proves full
        for attempt in range(self._attempts):
            which_class, which_cutout, which_size, *places = rng.random(self._DRAWS).tolist()
            label = self._labels[bisect.bisect(self._cumulative, which_class)]
            members, shares = self._members[label], self._shares[label]
            index = members.item(int(which_cutout * len(members)))
            _, rows, columns, _, cut, _ = self._entries.item(index)
            smallest = max(low, math.sqrt(least / (rows * columns)))
            largest = min(high, math.sqrt(most / (rows * columns)), height / rows, width / columns)
            if smallest > largest:
                yield Refusal.NO_FIT
                continue
            wanted = shares[int(which_size * ceiling * len(shares))] * height * width
            scale = min(max(math.sqrt(wanted / (rows * columns)), smallest), largest)
            size = (max(round(rows * scale), 1), max(round(columns * scale), 1))
            crowding, box = _least_crowded(places, size, cut, stage)
            # A box that lies mostly on others is seldom accepted, and finding out is the slow part.
            if crowding < size[0] * size[1] / 2 or attempt >= self._attempts // 2:
                yield Paste(index, box)
            else:
                ceiling *= which_size


def _usable_shares(record: Record, settings: PasteSettings) -> Float[np.ndarray, " n"]:
    """The share of the image that each object takes, or 0 where no paste could have that size."""
    areas = area(record.boxes)
    least, most = settings.pixel_areas(record.size)
    return areas * ((areas >= least) & (areas <= most) & ~record.crowd) / math.prod(record.size)


def _least_crowded(
    draws: list[float], size: tuple[int, int], cut: int, stage: Stage
) -> tuple[float, PixelBox]:
    down, across, crowded = stage.size[0] - size[0], stage.size[1] - size[1], []
    for x, y in zip(draws[::2], draws[1::2], strict=True):
        box = position(x * across, y * down, size, cut, stage.size)
        if not (crowding := stage.crowding(box)):
            return crowding, box
        crowded.append((crowding, box))
    return min(crowded)
