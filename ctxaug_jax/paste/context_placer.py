"""Proposing pastes from the placement table."""

import logging
from collections.abc import Iterator

import numpy as np

from ctxaug_jax.core.boxes import area, extent, intersection
from ctxaug_jax.core.errors import CtxaugError, listed
from ctxaug_jax.datasets.dataset import match_classes
from ctxaug_jax.paste.bank import Bank
from ctxaug_jax.paste.compositor import Compositor
from ctxaug_jax.paste.placements import Placements
from ctxaug_jax.paste.placer import Placer, position
from ctxaug_jax.paste.plan import Paste, PasteFailure, PixelBox
from ctxaug_jax.paste.priorities import row_priorities
from ctxaug_jax.paste.profile import ClassProfile
from ctxaug_jax.paste.random_placer import RandomPlacer
from ctxaug_jax.paste.selection import Truncation
from ctxaug_jax.paste.settings import PasteSettings

logger = logging.getLogger(__name__)


class ContextPlacer(Placer):
    """Places from the table, by their rank within their class, each with a cut-out that fits.

    Ranks make classes comparable: a model is never as sure of a rare class as of a common one.
    A class that the table lacks is not pasted, unless the data has no object of it either. Then
    nothing could have been learned about it, and it gets its share of the images at random.
    """

    # A truncated cut-out is moved to the image's edge by up to this share of its box.
    _SNAP = 0.25
    # The most cut-outs compared with one box, so that a large bank is no slower.
    _COMPARED = 256
    # Models score the places next to an object highest, and pastes would huddle there. A box loses
    # this much priority if it lies wholly on other boxes.
    _CROWDING = 8
    # Proposals made for each paste that is wanted, before an image is given up on.
    _ATTEMPTS = 12
    # The least of a place that must lie in the region.
    _MIN_INSIDE = 0.7

    def __init__(
        self,
        bank: Bank,
        settings: PasteSettings,
        profile: ClassProfile,
        classes: tuple[str, ...],
        table: Placements,
        random: RandomPlacer,
    ) -> None:
        super().__init__(bank, settings, profile)
        matches = match_classes(table.classes, classes)
        if unknown := [name for name, at in zip(table.classes, matches, strict=True) if at is None]:
            raise CtxaugError(
                f"The placements are for other classes: the data has no {listed(unknown)}."
            )
        self._table = table
        self._labels = [label for label in matches if label is not None]
        unplaced = [label for label in self._members if label not in self._labels]
        if len(unplaced) == len(self._members):
            raise CtxaugError(
                f"The context model doesn't know {listed(classes[label] for label in unplaced)}, "
                "and there is nothing else to paste."
            )
        lost = [classes[label] for label in unplaced if profile.objects[label]]
        if asked := [name for name in lost if name in settings.asked_for]:
            raise CtxaugError(f"Can't paste {listed(asked)}: the context model doesn't know it.")
        if lost:
            logger.warning(
                "The context model doesn't know %s, so none is pasted. "
                "Random placement needs no model.",
                listed(lost),
            )
        weights = profile.weights[self._labels] * np.isin(self._labels, list(self._members))
        strays = [label for label in unplaced if not profile.objects[label]]
        self._random, self._strays = random, random.only(strays) if strays else None
        stray_weight = profile.weights[strays].sum()
        self._stray_share = stray_weight / (stray_weight + weights.sum())
        # A model of only some classes is right to find no place in most images.
        partial = len(table.classes) + len(strays) < len(classes)
        self._priorities = row_priorities(table, self._labels, weights, profile, settings, partial)

    def propose(
        self, image_id: str, compositor: Compositor, region: PixelBox, rng: np.random.Generator
    ) -> Iterator[Paste | PasteFailure]:
        table, settings = self._table, self._settings
        rows = table.rows(image_id)
        if settings.random_share and rng.random() < settings.random_share:
            yield from self._random.propose(image_id, compositor, region, rng)
            return
        if self._strays and rng.random() < self._stray_share:
            yield from self._strays.propose(image_id, compositor, region, rng)
            return
        height, width = table.sizes[table.position(image_id)].tolist()
        boxes = table.boxes[rows] * extent(compositor.size)
        # Taking the largest after Gumbel noise draws in proportion to exp(priority).
        keys = self._priorities[rows] + rng.gumbel(size=len(boxes))
        inside = intersection(boxes, np.array([region], float))[:, 0]
        keys[inside < self._MIN_INSIDE * area(boxes)] = -np.inf
        count = min(int(np.count_nonzero(keys > -np.inf)), self._ATTEMPTS * settings.max_pastes)
        if not count:
            yield PasteFailure.NO_PLACE
        known, last = 0, -1
        for _ in range(count):
            if new := compositor.boxes[known:]:
                known += len(new)
                shared = intersection(boxes, np.array(new)).sum(1) / np.maximum(area(boxes), 1)
                keys -= self._CROWDING * np.minimum(shared, 1)
            best = int(keys.argmax())
            keys[best] = -np.inf
            proposal = self._match(rows.start + best, (height, width), compositor.size, last, rng)
            yield proposal
            if isinstance(proposal, Paste) and len(compositor.boxes) > known:
                last = proposal.cutout

    def _match(
        self,
        row: int,
        size: tuple[int, int],
        frame: tuple[int, int],
        last: int,
        rng: np.random.Generator,
    ) -> Paste | PasteFailure:
        """Draw a cut-out that fits inside a row's box and fills it, and stand it on the box's base.

        Matching is done at the `size` that was scored, so in a sample that has since been resized
        to `frame`, the paste is stretched like everything else. The cut-out that was pasted `last`
        is taken again only if hardly any other fits.
        """
        table = self._table
        label = self._labels[table.labels[row]]
        box = table.boxes[row] * extent(size)
        settings, members = self._settings, self._members[label]
        if len(members) > self._COMPARED:
            members = members[rng.integers(len(members), size=self._COMPARED)]
        entries = self._entries[members]
        left, top, right, bottom = box.tolist()
        width, height = right - left, bottom - top
        scales = np.minimum(width / entries["width"], height / entries["height"])
        scales = np.minimum(scales, settings.scale[1])
        areas = scales**2 * entries["width"] * entries["height"]
        least, most = settings.pixel_areas(size, self._profile.min_sizes.item(label))
        gaps = {
            Truncation.LEFT: left / width,
            Truncation.RIGHT: (size[1] - right) / width,
            Truncation.BOTTOM: (size[0] - bottom) / height,
            Truncation.TOP: top / height,
        }
        fits = entries["cut"] & sum(int(cut) for cut, gap in gaps.items() if gap > self._SNAP) == 0
        fits &= (areas >= max(settings.min_fill * width * height, least)) & (areas <= most)
        fits &= scales >= settings.scale[0]
        # Large cut-outs suit every box and small ones only small boxes, so those go first there.
        chances = np.cumsum(fits * np.minimum(scales, 1) * np.where(members == last, 1e-3, 1))
        if not chances[-1]:
            return PasteFailure.NO_FIT
        pick = chances.searchsorted(rng.random() * chances[-1], side="right")
        _, rows, columns, _, cut, *_ = entries[pick].item()
        down, across, scale = frame[0] / size[0], frame[1] / size[1], float(scales[pick])
        pasted = (max(round(rows * scale * down), 1), max(round(columns * scale * across), 1))
        x, y = (left + right) / 2 * across - pasted[1] / 2, bottom * down - pasted[0]
        placed = position(x, y, pasted, cut, (0, 0, frame[1], frame[0]))
        return Paste(int(members[pick]), placed, float(table.scores[row]))
