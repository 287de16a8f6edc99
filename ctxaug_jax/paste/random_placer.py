"""Proposing pastes at random: any place that has room, at the sizes that the class has."""

import bisect
import copy
import math
from collections.abc import Iterator

import numpy as np

from ctxaug_jax.paste.bank import Bank
from ctxaug_jax.paste.compositor import Compositor
from ctxaug_jax.paste.placer import SHRINK_LIMIT, Placer, position
from ctxaug_jax.paste.plan import Paste, PasteFailure, PixelBox
from ctxaug_jax.paste.profile import ClassProfile
from ctxaug_jax.paste.settings import PasteSettings

# Classes drawn for each paste that is wanted, before an image is given up on.
_DRAWS = 3
# For each try of a draw: how far its size has come down to the limit, and how far past the edges
# its places are drawn. Those are moved back inside, where a full image has its room.
_TRIES = ((0.0, 0.0), (0.5, 0.5), (1.0, 1.0), (1.0, 1.0))
_PLACES = 6


class RandomPlacer(Placer):
    """A class by its weight, a size that its objects have, and a cut-out that is large enough."""

    def __init__(self, bank: Bank, settings: PasteSettings, profile: ClassProfile) -> None:
        super().__init__(bank, settings, profile)
        self._draw_from(list(self._members))
        areas = bank.entries["height"] * bank.entries["width"]
        self._areas = {label: areas[members].tolist() for label, members in self._members.items()}

    def only(self, labels: list[int]) -> "RandomPlacer":
        """A placer of some of these classes."""
        other = copy.copy(self)
        other._draw_from(labels)
        return other

    def _draw_from(self, labels: list[int]) -> None:
        cumulative = np.cumsum(self._profile.weights[labels])
        self._labels, self._cumulative = labels, (cumulative / cumulative[-1]).tolist()

    def propose(
        self, image_id: str, compositor: Compositor, region: PixelBox, rng: np.random.Generator
    ) -> Iterator[Paste | PasteFailure]:
        profile, wanted = self._profile, self._settings.max_pastes
        for draw in range(_DRAWS * wanted):
            which_class, which_size = rng.random(2).tolist()
            label = self._labels[bisect.bisect(self._cumulative, which_class)]
            size = profile.sizes.item(label, int(which_size * profile.sizes.shape[1]))
            limit = SHRINK_LIMIT * profile.median_sizes.item(label)
            if draw >= wanted:  # Small sizes fit most often, so more chances would favour them.
                size = max(size, limit)
            objects = len(compositor.boxes)
            for shrink, overshoot in _TRIES:
                smaller = size - shrink * max(size - limit, 0)
                yield self._try(label, smaller, overshoot, compositor, region, rng)
                if len(compositor.boxes) > objects:
                    break

    def _try(
        self,
        label: int,
        size: float,
        overshoot: float,
        compositor: Compositor,
        region: PixelBox,
        rng: np.random.Generator,
    ) -> Paste | PasteFailure:
        which_cutout, *draws = rng.random(1 + 2 * _PLACES).tolist()
        height, width = region[3] - region[1], region[2] - region[0]
        least, most = self._settings.pixel_areas(
            (height, width), self._profile.min_sizes.item(label)
        )
        low, high = self._settings.scale
        target = min(max(size**2 * height * width, least), most)
        areas = self._areas[label]
        first = min(bisect.bisect(areas, target * (SHRINK_LIMIT / high) ** 2), len(areas) - 1)
        index = self._members[label].item(first + int(which_cutout * (len(areas) - first)))
        _, rows, columns, _, cut, *_ = self._entries.item(index)
        smallest = max(low, math.sqrt(least / (rows * columns)))
        largest = min(high, math.sqrt(most / (rows * columns)), height / rows, width / columns)
        if smallest > largest:
            return PasteFailure.NO_FIT
        scale = min(max(math.sqrt(target / (rows * columns)), smallest), largest)
        shape = (max(round(rows * scale), 1), max(round(columns * scale), 1))

        places = []
        for x, y in zip(draws[::2], draws[1::2], strict=True):
            left = region[0] + (x + overshoot * (2 * x - 1)) * (width - shape[1])
            top = region[1] + (y + overshoot * (2 * y - 1)) * (height - shape[0])
            box = position(left, top, shape, cut, region)
            if not (crowding := compositor.crowding(box)):
                return Paste(index, box)
            places.append((crowding, box))
        crowding, box = min(places)
        # Past this a box is seldom accepted, and finding out is the slow part.
        return Paste(index, box) if crowding <= 1 else PasteFailure.OCCLUDES
