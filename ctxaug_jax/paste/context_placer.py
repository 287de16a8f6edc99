"""Proposing pastes from the placement table."""

import logging
from collections.abc import Iterator

import numpy as np
from jaxtyping import Float

from ctxaug_jax.boxes import area, extent, intersection
from ctxaug_jax.datasets.dataset import match_classes
from ctxaug_jax.datasets.splits import listed
from ctxaug_jax.errors import CtxaugError
from ctxaug_jax.paste.bank import Bank
from ctxaug_jax.paste.placements import Placements
from ctxaug_jax.paste.placer import Placer, position
from ctxaug_jax.paste.plan import Paste, Refusal
from ctxaug_jax.paste.random_placer import RandomPlacer
from ctxaug_jax.paste.settings import LOWEST_FLOOR, USUAL_FLOOR, PasteSettings
from ctxaug_jax.paste.stage import Stage
from ctxaug_jax.paste.vetting import Cut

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

    def __init__(
        self,
        bank: Bank,
        settings: PasteSettings,
        classes: tuple[str, ...],
        table: Placements,
        random: RandomPlacer,
    ) -> None:
        super().__init__(bank, settings)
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
        if lost := [classes[label] for label in unplaced if label not in random.unlabelled]:
            logger.warning(
                "The context model doesn't know %s, so none is pasted. "
                "Random placement needs no model.",
                listed(lost),
            )
        weights = settings.weights(classes)
        pasted = [weights[label] if label in self._members else 0 for label in self._labels]
        strays = [label for label in unplaced if label in random.unlabelled]
        self._random = random.only(strays) if strays else None
        self._random_share = weights[strays].sum() / (weights[strays].sum() + sum(pasted))
        floor = settings.min_score
        if floor is None:
            # A model of only some classes is right to find no place in most images.
            partial = len(table.classes) + len(strays) < len(classes)
            floor = USUAL_FLOOR if partial else _reachable_floor(table)
        self._priorities = _priorities(table, np.array(pasted, float), floor, settings.top_share)

    def propose(
        self, image_id: str, stage: Stage, rng: np.random.Generator
    ) -> Iterator[Paste | Refusal]:
        table = self._table
        rows = table.rows(image_id)
        if self._random and rng.random() < self._random_share:
            yield from self._random.propose(image_id, stage, rng)
            return
        height, width = table.sizes[table.position(image_id)].tolist()
        boxes = table.boxes[rows] * extent(stage.size)
        # Taking the largest after Gumbel noise draws in proportion to exp(priority).
        keys = self._priorities[rows] + rng.gumbel(size=len(boxes))
        count = min(int(np.count_nonzero(keys > -np.inf)), self._attempts)
        if not count:
            yield Refusal.NO_PLACE
        known, last = 0, -1
        for _ in range(count):
            if new := stage.boxes[known:]:
                known += len(new)
                shared = intersection(boxes, np.array(new)).sum(1) / np.maximum(area(boxes), 1)
                keys -= self._CROWDING * np.minimum(shared, 1)
            best = int(keys.argmax())
            keys[best] = -np.inf
            proposal = self._match(rows.start + best, (height, width), stage.size, last, rng)
            yield proposal
            if isinstance(proposal, Paste) and len(stage.boxes) > known:
                last = proposal.cutout

    def _match(
        self,
        row: int,
        size: tuple[int, int],
        frame: tuple[int, int],
        last: int,
        rng: np.random.Generator,
    ) -> Paste | Refusal:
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
        least, most = settings.pixel_areas(size)
        gaps = {
            Cut.NONE: 0,
            Cut.LEFT: left / width,
            Cut.RIGHT: (size[1] - right) / width,
            Cut.BOTTOM: (size[0] - bottom) / height,
        }
        fits = np.array([gaps[cut] <= self._SNAP for cut in sorted(gaps)])[entries["cut"]]
        fits &= (areas >= max(settings.min_fill * width * height, least)) & (areas <= most)
        fits &= scales >= settings.scale[0]
        # Large cut-outs suit every box and small ones only small boxes, so those go first there.
        chances = np.cumsum(fits * np.minimum(scales, 1) * np.where(members == last, 1e-3, 1))
        if not chances[-1]:
            return Refusal.NO_FIT
        pick = chances.searchsorted(rng.random() * chances[-1], side="right")
        _, rows, columns, _, cut, _ = entries[pick].item()
        down, across, scale = frame[0] / size[0], frame[1] / size[1], float(scales[pick])
        pasted = (max(round(rows * scale * down), 1), max(round(columns * scale * across), 1))
        x, y = (left + right) / 2 * across - pasted[1] / 2, bottom * down - pasted[0]
        placed = position(x, y, pasted, cut, frame)
        return Paste(int(members[pick]), placed, float(table.scores[row]))


def _reachable_floor(table: Placements) -> float:
    """A floor that nine images in ten reach: where objects fill the frame, all scores are low."""
    best = [scores.max(initial=0) for scores in np.split(table.scores, table.ends[:-1])]
    return float(np.clip(np.quantile(best, 0.1, method="lower"), LOWEST_FLOOR, USUAL_FLOOR))


def _priorities(
    table: Placements, weights: Float[np.ndarray, " classes"], floor: float, top_share: float | None
) -> Float[np.ndarray, " rows"]:
    """The logarithm of each row's chance. It falls with the number of better rows of its class."""
    usable = np.flatnonzero((table.scores >= floor) & (weights[table.labels] > 0))
    usable = usable[np.lexsort((-table.scores[usable], table.labels[usable]))]
    labels = table.labels[usable]
    priorities = np.full(len(table.scores), -np.inf, np.float32)
    priorities[usable] = np.log(weights[labels])
    if top_share is not None and len(usable):
        better = np.arange(len(labels)) - labels.searchsorted(labels)
        priorities[usable] -= better / (top_share * len(labels) / len(np.unique(labels)))
    return priorities
