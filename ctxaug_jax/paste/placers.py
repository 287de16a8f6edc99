"""The two ways to propose pastes for an image: from the placement table, and at random."""

import bisect
import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np
from jaxtyping import Float

from ctxaug_jax.boxes import area, extent
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.datasets.splits import listed
from ctxaug_jax.errors import CtxaugError
from ctxaug_jax.paste.bank import Bank
from ctxaug_jax.paste.placements import Placements
from ctxaug_jax.paste.plan import Paste, PixelBox, Refusal
from ctxaug_jax.paste.settings import PasteSettings
from ctxaug_jax.paste.stage import Stage
from ctxaug_jax.paste.vetting import Cut
from ctxaug_jax.sample import Record

logger = logging.getLogger(__name__)

# Proposals made for each paste that is wanted, before an image is given up on.
_ATTEMPTS = 12


class Placer(ABC):
    """Proposes pastes, which the stage then accepts or refuses."""

    def __init__(self, bank: Bank, settings: PasteSettings) -> None:
        self._settings = settings
        self._attempts = _ATTEMPTS * settings.max_pastes
        self._entries = bank.entries
        labels = bank.entries["label"]
        self._members = {int(label): np.flatnonzero(labels == label) for label in np.unique(labels)}

    @abstractmethod
    def propose(
        self, image_id: str, stage: Stage, rng: np.random.Generator
    ) -> Iterator[Paste | Refusal]:
        """Yield a limited number of proposals. The stage may change between them."""


class RandomPlacer(Placer):
    """Any cut-out, anywhere, at a size that objects of its class have in the data."""

    _QUANTILES = np.linspace(0.02, 0.98, 49)
    # Places compared for one proposal: the first that overlaps the least is taken.
    _PLACES = 8

    def __init__(self, bank: Bank, settings: PasteSettings, data: Dataset) -> None:
        super().__init__(bank, settings)
        weights = settings.weights(data.classes)
        self._labels = list(self._members)
        self._cumulative = np.cumsum(weights[self._labels]).tolist()
        labels = np.concatenate([record.labels for record in data.records])
        shares = np.concatenate([_usable_shares(record, settings) for record in data.records])
        self._shares = {}
        for label in self._labels:
            seen = shares[(labels == label) & (shares > 0)]
            known = seen if len(seen) else np.geomspace(0.015, 0.16)
            self._shares[label] = np.quantile(known, self._QUANTILES).tolist()

    def propose(
        self, image_id: str, stage: Stage, rng: np.random.Generator
    ) -> Iterator[Paste | Refusal]:
        height, width = stage.size
        least, most = self._settings.pixel_areas(stage.size)
        low, high = self._settings.scale
        for _ in range(self._attempts):
            which_class, which_cutout, which_size, flip = rng.random(4).tolist()
            label = self._labels[
                bisect.bisect(self._cumulative, which_class * self._cumulative[-1])
            ]
            members, shares = self._members[label], self._shares[label]
            index = int(members[int(which_cutout * len(members))])
            _, rows, columns, _, cut, _ = self._entries[index].item()
            smallest = max(low, math.sqrt(least / (rows * columns)))
            largest = min(high, math.sqrt(most / (rows * columns)), height / rows, width / columns)
            if smallest > largest:
                yield Refusal.NO_FIT
                continue
            wanted = shares[int(which_size * len(shares))] * height * width
            scale = min(max(math.sqrt(wanted / (rows * columns)), smallest), largest)
            size = (max(round(rows * scale), 1), max(round(columns * scale), 1))
            spots = rng.random((self._PLACES, 2)).tolist()
            boxes = (
                _position(
                    x * (width - size[1]), y * (height - size[0]), size, cut, flip < 0.5, stage.size
                )
                for x, y in spots
            )
            yield Paste(index, _least_crowded(boxes, stage), flip < 0.5)


class ContextPlacer(Placer):
    """Places from the table, by their rank within their class, each with a cut-out that fits.

    Ranks make classes comparable: a model is never as sure of a rare class as of a common one.
    """

    # A truncated cut-out is moved to the image's edge by up to this share of its box.
    _SNAP = 0.25

    def __init__(
        self, bank: Bank, settings: PasteSettings, classes: tuple[str, ...], table: Placements
    ) -> None:
        super().__init__(bank, settings)
        if unknown := [name for name in table.classes if name not in classes]:
            raise CtxaugError(
                f"The placements are for other classes: the data has no {listed(unknown)}."
            )
        stocked = [classes[label] for label in self._members]
        if unplaced := [name for name in stocked if name not in table.classes]:
            message = f"The context model doesn't know {listed(unplaced)}"
            if unplaced == stocked:
                raise CtxaugError(f"{message}, and there is nothing else to paste.")
            logger.warning("%s, so none is pasted. Random placement needs no model.", message)
        weights = settings.weights(classes)
        self._table = table
        self._labels = [classes.index(name) for name in table.classes]
        pasted = [weights[label] if label in self._members else 0 for label in self._labels]
        self._priorities = _priorities(table, np.array(pasted, float), settings)

    def propose(
        self, image_id: str, stage: Stage, rng: np.random.Generator
    ) -> Iterator[Paste | Refusal]:
        table = self._table
        rows = table.rows(image_id)
        priorities = self._priorities[rows]
        count = min(np.count_nonzero(priorities > -np.inf), self._attempts)
        if not count:
            yield Refusal.NO_PLACE
        # Sorting by Gumbel noise draws without replacement, in proportion to exp(priority).
        order = rows.start + np.argsort(-priorities - rng.gumbel(size=len(priorities)))[:count]
        height, width = table.sizes[table.position(image_id)].tolist()
        for row in order.tolist():
            yield self._match(row, (height, width), stage.size, rng)

    def _match(
        self, row: int, size: tuple[int, int], frame: tuple[int, int], rng: np.random.Generator
    ) -> Paste | Refusal:
        """Draw a cut-out that fits inside a row's box and fills it, and stand it on the box's base.

        Matching is done at the `size` that was scored, so in a sample that has since been resized
        to `frame`, the paste is stretched like everything else.
        """
        table = self._table
        label = self._labels[table.labels[row]]
        box = table.boxes[row] * extent(size)
        settings, members = self._settings, self._members[label]
        entries = self._entries[members]
        left, top, right, bottom = box.tolist()
        width, height = right - left, bottom - top
        scales = np.minimum(width / entries["width"], height / entries["height"])
        scales = np.minimum(scales, settings.scale[1])
        areas = scales**2 * entries["width"] * entries["height"]
        least, most = settings.pixel_areas(size)
        at_left = left < size[1] - right
        at_side = min(left, size[1] - right) <= self._SNAP * width
        at_bottom = size[0] - bottom <= self._SNAP * height
        fits = np.array([True, at_side, at_side, at_bottom])[entries["cut"]]
        fits &= (areas >= max(settings.min_fill * width * height, least)) & (areas <= most)
        fits &= scales >= settings.scale[0]
        # Large cut-outs suit every box and small ones only small boxes, so those go first there.
        chances = np.cumsum(fits * np.minimum(scales, 1))
        if not chances[-1]:
            return Refusal.NO_FIT
        which, flip = rng.random(2).tolist()
        pick = chances.searchsorted(which * chances[-1], side="right")
        _, rows, columns, _, cut, _ = entries[pick].item()
        mirrored = (cut == Cut.LEFT) != at_left if cut in (Cut.LEFT, Cut.RIGHT) else flip < 0.5
        down, across, scale = frame[0] / size[0], frame[1] / size[1], float(scales[pick])
        pasted = (max(round(rows * scale * down), 1), max(round(columns * scale * across), 1))
        x, y = (left + right) / 2 * across - pasted[1] / 2, bottom * down - pasted[0]
        placed = _position(x, y, pasted, cut, mirrored, frame)
        return Paste(int(members[pick]), placed, mirrored, float(table.scores[row]))


def _usable_shares(record: Record, settings: PasteSettings) -> Float[np.ndarray, " n"]:
    """The share of the image that each object takes, or 0 where no paste could have that size."""
    areas = area(record.boxes)
    least, most = settings.pixel_areas(record.size)
    return areas * ((areas >= least) & (areas <= most) & ~record.crowd) / math.prod(record.size)


def _priorities(
    table: Placements, weights: Float[np.ndarray, " classes"], settings: PasteSettings
) -> Float[np.ndarray, " rows"]:
    """The logarithm of each row's chance. It falls with the number of better rows of its class."""
    usable = np.flatnonzero((table.scores >= settings.min_score) & (weights[table.labels] > 0))
    usable = usable[np.lexsort((-table.scores[usable], table.labels[usable]))]
    labels = table.labels[usable]
    priorities = np.full(len(table.scores), -np.inf, np.float32)
    priorities[usable] = np.log(weights[labels])
    if settings.top_share is not None and len(usable):
        better = np.arange(len(labels)) - labels.searchsorted(labels)
        priorities[usable] -= better / (settings.top_share * len(labels) / len(np.unique(labels)))
    return priorities


def _position(
    left: float, top: float, size: tuple[int, int], cut: int, mirrored: bool, frame: tuple[int, int]
) -> PixelBox:
    """A box of `size` near a corner, inside the frame, with any cut side on the frame's edge."""
    lowest, rightmost = frame[0] - size[0], frame[1] - size[1]
    x, y = min(max(round(left), 0), rightmost), min(max(round(top), 0), lowest)
    if cut == Cut.BOTTOM:
        y = lowest
    elif cut != Cut.NONE:
        x = 0 if (cut == Cut.LEFT) != mirrored else rightmost
    return x, y, x + size[1], y + size[0]


def _least_crowded(boxes: Iterator[PixelBox], stage: Stage) -> PixelBox:
    crowded = []
    for box in boxes:
        if not (crowding := stage.crowding(box)):
            return box
        crowded.append((crowding, box))
    return min(crowded)[1]
