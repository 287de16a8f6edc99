"""`CopyPaste`: adds objects to a sample and keeps its labels true."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any, overload

import numpy as np
from jaxtyping import Float, Int

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.core.sample import Record, Sample
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.paste.balance import image_repeat_factors
from ctxaug_jax.paste.bank import Bank
from ctxaug_jax.paste.blending import blend_into, make_layer, motion_blur
from ctxaug_jax.paste.collecting import collect, with_classes
from ctxaug_jax.paste.compositor import Compositor
from ctxaug_jax.paste.context_placer import ContextPlacer
from ctxaug_jax.paste.cutout_sources import Donors, open_cutouts
from ctxaug_jax.paste.keypoints import placed_in
from ctxaug_jax.paste.placements import Placements
from ctxaug_jax.paste.placer import Placer
from ctxaug_jax.paste.plan import Budget, Paste, PasteFailure, PixelBox, Plan
from ctxaug_jax.paste.prepare import prepare_sample
from ctxaug_jax.paste.profile import ClassProfile
from ctxaug_jax.paste.random_placer import RandomPlacer
from ctxaug_jax.paste.scoring import ContextScorer, score_placements
from ctxaug_jax.paste.settings import PasteSettings
from ctxaug_jax.paste.targets import transform_targets

# Half of each motion blur: lines of 3 to 7 pixels, level, upright and slanting.
_MOTIONS = ((1, 0), (2, 0), (3, 0), (0, 1), (0, 2), (0, 3), (1, 1), (1, -1), (2, 1), (2, -1))

#: The part of an image that a later crop keeps, as `xyxy` in fractions. It may reach outside.
Window = Sequence[float] | Float[np.ndarray, "4"] | None


@dataclass(frozen=True, eq=False, repr=False)
class CopyPaste:
    """Call it with a sample and a NumPy generator to get an augmented sample. Make one with `fit`.

    It holds no model and no pixels, so it is cheap to send to worker processes.

    Attributes:
        classes: The data's classes, then any new ones among the user's own cut-outs.
        settings: How objects are chosen, placed and blended.
        profile: Each class's chance, sizes and repeat factor.
        bank: The cut-outs.
        placements: The table that places them, or None for random placement.
    """

    classes: tuple[str, ...]
    settings: PasteSettings
    profile: ClassProfile
    bank: Bank
    placements: Placements | None
    _random: RandomPlacer
    _placer: Placer

    @classmethod
    def fit(
        cls,
        data: Dataset,
        context: ContextScorer | None = None,
        settings: PasteSettings = PasteSettings(),
        placements: Placements | None = None,
        seed: int = 0,
        cutouts: str | Path | Dataset | Donors | None = None,
    ) -> "CopyPaste":
        """Collect cut-outs and places from the training split of `data`.

        Args:
            data: The images to paste into, and by default the source of the cut-outs.
            context: A model that scores places. With neither this nor `placements`, objects are
                placed at random, and any sample can be pasted into.
            settings: How objects are chosen, placed and blended.
            placements: A table that was scored before, in place of `context`.
            seed: For the candidate boxes that `context` scores.
            cutouts: What to paste instead of the data's objects: a folder of `CLASS/NAME.png`
                with transparency, or another data set with masks, or its path.
        """
        if context is not None and placements is not None:
            raise CtxaugError("Give a context model or a placement table, not both.")
        source = None if cutouts is None else open_cutouts(cutouts, data, settings.asked_for)
        data = data.training_split()
        if not len(data):
            raise CtxaugError("There are no images to paste into.")
        brought = source.data.classes if isinstance(source, Donors) else source
        data = with_classes(data, brought or ())
        profile = ClassProfile.fit(data, settings)
        bank = collect(data, settings, profile, source)
        random = RandomPlacer(bank, settings, profile)
        paste = cls(data.classes, settings, profile, bank, None, random, random)
        if context is not None:
            placements = score_placements(data, context, settings, seed)
        elif placements is not None:
            placements.check_covers(data)
        return paste if placements is None else paste.with_placements(placements)

    @property
    def max_pastes(self) -> int:
        return self.settings.max_pastes

    @property
    def novel_labels(self) -> list[int]:
        """The labels of the user's own cut-outs that the data has no object of."""
        labels = np.unique(self.bank.entries["label"])
        return labels[self.profile.objects[labels] == 0].tolist()

    @property
    def cutouts_per_class(self) -> Int[np.ndarray, " classes"]:
        return np.bincount(self.bank.entries["label"], minlength=len(self.classes))

    def shortages(self) -> dict[str, list[str]]:
        """The classes that are short of cut-outs, under a phrase for what each lacks."""
        entries, counts = self.bank.entries, self.cutouts_per_class
        fallback = np.bincount(entries["label"], entries["fallback"], len(counts)) > 0
        wanted = (self.profile.weights > 0) & (self.profile.objects > 0)
        kinds = {
            "No cut-out, so not pasted": counts == 0,
            "Only one occluded or truncated cut-out": fallback,
            "Only one cut-out": (counts == 1) & ~fallback,
        }
        named = {kind: list(compress(self.classes, wanted & own)) for kind, own in kinds.items()}
        return {kind: names for kind, names in named.items() if names}

    def repeat_factors(self, data: Dataset) -> Float[np.ndarray, " images"]:
        """How often to show each image: 1, or more if it has a rare class. For a sampler."""
        return image_repeat_factors(data.records, self.profile.repeat_factors)

    def with_placements(self, table: Placements) -> "CopyPaste":
        """The same cut-outs, placed by a table."""
        placer = ContextPlacer(
            self.bank, self.settings, self.profile, self.classes, table, self._random
        )
        return replace(self, placements=table, _placer=placer)

    def with_weights(self, weights: Float[np.ndarray, " classes"]) -> "CopyPaste":
        """The same cut-outs and places, with other chances for the classes that have cut-outs."""
        has_cutouts = np.isin(np.arange(len(weights)), self.bank.entries["label"])
        profile = replace(
            self.profile, weights=np.where(has_cutouts, weights, self.profile.weights)
        )
        random = RandomPlacer(self.bank, self.settings, profile)
        paste = replace(self, profile=profile, _random=random, _placer=random)
        return paste if self.placements is None else paste.with_placements(self.placements)

    @overload
    def __call__(
        self, sample: Sample, rng: np.random.Generator, window: Window = None
    ) -> Sample: ...

    @overload
    def __call__(self, *, image: np.ndarray, bboxes: Any, **targets: Any) -> dict[str, Any]: ...

    def __call__(
        self, sample: Any = None, rng: Any = None, window: Window = None, **targets: Any
    ) -> Sample | dict[str, Any]:
        """`draw(sample, plan(sample, rng, window))`, without doing their common work twice.

        In place of a sample it takes Albumentations' keywords, and then returns a dictionary:
        `image`, `bboxes`, `labels` or `class_labels`, and perhaps `masks`, a `bbox_format` and an
        `id`. With those, `rng` may be left out, and each call then draws afresh.
        """
        if sample is None:
            rng = np.random.default_rng(rng)
            return transform_targets(lambda one: self(one, rng, window), self.classes, targets)
        if targets or not isinstance(sample, Sample):
            raise CtxaugError("Give a Sample, or else keywords alone: image=..., bboxes=....")
        return self.apply(sample, rng, window)[0]

    def apply(
        self,
        sample: Sample,
        rng: np.random.Generator,
        window: Window = None,
        budget: Budget | None = None,
    ) -> tuple[Sample, Plan]:
        """The augmented sample, and the plan that it followed."""
        sample = prepare_sample(sample)
        plan, compositor = self._choose(sample, rng, window, budget)
        return _compose(sample, compositor, plan), plan

    def plan(
        self, target: Sample | Record, rng: np.random.Generator, window: Window = None
    ) -> Plan:
        """Make every random choice for one image, without reading its pixels.

        If the image is to be cropped, give the crop as `window`, and pastes go inside it.
        """
        return self._choose(prepare_sample(target), rng, window, None)[0]

    def preview(
        self, record: Record, rng: np.random.Generator, budget: Budget | None = None
    ) -> tuple[Record, Plan]:
        """`apply` for the labels alone: the result still has the original's pixels."""
        plan, compositor = self._choose(record := prepare_sample(record), rng, None, budget)
        return compositor.label(record), plan

    def draw(self, sample: Sample, plan: Plan) -> Sample:
        """Carry out a plan that was made for this sample."""
        sample = prepare_sample(sample)
        compositor = Compositor(sample, self.settings.max_hidden)
        for paste in plan.pastes:
            left, top, right, bottom = paste.box
            if not (0 <= left < right <= sample.size[1] and 0 <= top < bottom <= sample.size[0]):
                raise CtxaugError(f"{sample.id}: the plan's box {paste.box} is not in the image.")
            if failure := self._add(compositor, paste):
                raise CtxaugError(f"{sample.id}: can't paste at {paste.box}: {failure}.")
        return _compose(sample, compositor, plan)

    def _choose(
        self,
        target: Sample | Record,
        rng: np.random.Generator,
        window: Window,
        budget: Budget | None,
    ) -> tuple[Plan, Compositor]:
        if not isinstance(rng, np.random.Generator):
            raise CtxaugError(f"rng must be a np.random.default_rng(seed), not {type(rng)}.")
        settings = self.settings
        compositor = Compositor(target, settings.max_hidden)
        pastes: list[Paste] = []
        refusals, wanted = [], budget.pastes if budget else settings.max_pastes
        if not wanted:
            return Plan((), refusals=(PasteFailure.OVERUSED,)), compositor
        for proposal in self._placer.propose(
            target.id, compositor, _region(window, target.size), rng
        ):
            if isinstance(proposal, PasteFailure):
                refusals.append(proposal)
            elif budget and budget.uses_left(proposal.cutout) <= _uses(proposal.cutout, pastes):
                refusals.append(PasteFailure.OVERUSED)
            elif failure := self._add(compositor, proposal):
                refusals.append(failure)
            else:
                pastes.append(proposal)
                label = self.bank.entries["label"][proposal.cutout]
                if len(pastes) == wanted or (not budget and self.profile.last[label]):
                    break
        blend = settings.blends[rng.integers(len(settings.blends))]
        motion = _MOTIONS[rng.integers(len(_MOTIONS))] if blend == "motion" else (0, 0)
        return Plan(tuple(pastes), blend, motion, tuple(refusals)), compositor

    def _add(self, compositor: Compositor, paste: Paste) -> PasteFailure | None:
        *_, label, cut, estimated, fallback = self.bank.entries.item(paste.cutout)
        left, top, right, bottom = paste.box
        pixels = self.bank.pixels(paste.cutout, (bottom - top, right - left))
        layer = make_layer(pixels, paste.box, compositor.size)
        points, source = self.bank.keypoints.get(paste.cutout), self.bank.sources[paste.cutout]
        points = None if points is None else placed_in(points, paste.box, compositor.size)
        donor = None if source.object_index is None else source.image
        return compositor.add(layer, label, bool(cut or fallback), estimated, points, donor)


def _uses(cutout: int, pastes: list[Paste]) -> int:
    return sum(paste.cutout == cutout for paste in pastes)


def _region(window: Window, size: tuple[int, int]) -> PixelBox:
    """The pixels of an image that a window touches."""
    height, width = size
    if window is None:
        return 0, 0, width, height
    x0, y0, x1, y1 = map(float, window)
    if not (max(x0, 0) < min(x1, 1) and max(y0, 0) < min(y1, 1)):
        raise CtxaugError(f"The window {(x0, y0, x1, y1)} is no part of the image, in fractions.")
    left, top = max(math.floor(x0 * width), 0), max(math.floor(y0 * height), 0)
    return left, top, min(math.ceil(x1 * width), width), min(math.ceil(y1 * height), height)


def _compose(sample: Sample, compositor: Compositor, plan: Plan) -> Sample:
    if not plan.pastes:
        return sample
    image = sample.image.copy()
    for layer in compositor.layers:
        blend_into(image, layer, plan.blend)
    if plan.blend == "motion":
        image = motion_blur(image, plan.motion)
    return compositor.label(sample, image=image)
