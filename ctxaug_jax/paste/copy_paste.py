"""`CopyPaste`: adds objects to a sample and keeps its labels true."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.errors import CtxaugError
from ctxaug_jax.paste.bank import Bank
from ctxaug_jax.paste.blending import blend_into, make_layer, motion_blur
from ctxaug_jax.paste.collecting import collect, with_classes
from ctxaug_jax.paste.context_placer import ContextPlacer
from ctxaug_jax.paste.cutouts import find_cutouts
from ctxaug_jax.paste.intake import admit
from ctxaug_jax.paste.placements import Placements
from ctxaug_jax.paste.placer import Placer
from ctxaug_jax.paste.plan import Paste, Plan, Refusal
from ctxaug_jax.paste.random_placer import RandomPlacer
from ctxaug_jax.paste.scoring import ContextModel, score_placements
from ctxaug_jax.paste.settings import PasteSettings
from ctxaug_jax.paste.stage import Stage
from ctxaug_jax.paste.vetting import Cut
from ctxaug_jax.sample import Record, Sample

# Half of each motion blur: lines of 3 to 7 pixels, level, upright and slanting.
_MOTIONS = ((1, 0), (2, 0), (3, 0), (0, 1), (0, 2), (0, 3), (1, 1), (1, -1), (2, 1), (2, -1))


@dataclass(frozen=True, eq=False, repr=False)
class CopyPaste:
    """Call it with a sample and a NumPy generator to get an augmented sample. Make one with `fit`.

    It holds no model and no pixels, so it is cheap to send to worker processes.

    Attributes:
        classes: The data's classes, then any new ones among the user's own cut-outs.
        settings: How objects are chosen, placed and blended.
        bank: The cut-outs.
        placements: The table that places them, or None for random placement.
    """

    classes: tuple[str, ...]
    settings: PasteSettings
    bank: Bank
    placements: Placements | None
    _random: RandomPlacer
    _placer: Placer

    @classmethod
    def fit(
        cls,
        data: Dataset,
        context: ContextModel | None = None,
        settings: PasteSettings = PasteSettings(),
        placements: Placements | None = None,
        seed: int = 0,
        cutouts: str | Path | None = None,
    ) -> "CopyPaste":
        """Collect cut-outs and places from the training split of `data`.

        Args:
            data: The images to paste into, and by default the source of the cut-outs.
            context: A model that scores places. With neither this nor `placements`, objects are
                placed at random, and any sample can be pasted into.
            settings: How objects are chosen, placed and blended.
            placements: A table that was scored before, in place of `context`.
            seed: For the candidate boxes that `context` scores.
            cutouts: A folder of `CLASS/NAME.png` with transparency, to paste instead of the
                data's objects.
        """
        if context is not None and placements is not None:
            raise CtxaugError("Give a context model or a placement table, not both.")
        data = data.training_split()
        if not len(data):
            raise CtxaugError("There are no images to paste into.")
        files = None if cutouts is None else find_cutouts(Path(cutouts), data.classes)
        data = with_classes(data, files or ())
        settings = settings.suited_to(data)
        bank = collect(data, settings, files)
        random = RandomPlacer(bank, settings, data)
        paste = cls(data.classes, settings, bank, None, random, random)
        if context is not None:
            placements = score_placements(data, context, settings, seed)
        elif placements is not None:
            placements.check_covers(data)
        return paste if placements is None else paste.with_placements(placements)

    @property
    def max_pastes(self) -> int:
        return self.settings.max_pastes

    @property
    def unlabelled(self) -> list[int]:
        """The labels of the user's own cut-outs that the data has no object of."""
        return self._random.unlabelled

    def with_placements(self, table: Placements) -> "CopyPaste":
        """The same cut-outs, placed by a table."""
        placer = ContextPlacer(self.bank, self.settings, self.classes, table, self._random)
        return replace(self, placements=table, _placer=placer)

    def __call__(self, sample: Sample, rng: np.random.Generator) -> Sample:
        """`draw(sample, plan(sample, rng))`, without doing their common work twice."""
        return self.apply(sample, rng)[0]

    def apply(self, sample: Sample, rng: np.random.Generator) -> tuple[Sample, Plan]:
        """The augmented sample, and the plan that it followed."""
        sample = admit(sample)
        plan, stage = self._choose(sample, rng)
        return _compose(sample, stage, plan), plan

    def plan(self, target: Sample | Record, rng: np.random.Generator) -> Plan:
        """Make every random choice for one image, without reading its pixels."""
        return self._choose(admit(target), rng)[0]

    def preview(self, record: Record, rng: np.random.Generator) -> tuple[Record, Plan]:
        """`apply` for the labels alone: the result still has the original's pixels."""
        plan, stage = self._choose(record := admit(record), rng)
        return stage.label(record), plan

    def draw(self, sample: Sample, plan: Plan) -> Sample:
        """Carry out a plan that was made for this sample."""
        sample = admit(sample)
        stage = Stage(sample, self.settings.max_hidden)
        for paste in plan.pastes:
            left, top, right, bottom = paste.box
            if not (0 <= left < right <= sample.size[1] and 0 <= top < bottom <= sample.size[0]):
                raise CtxaugError(f"{sample.id}: the plan's box {paste.box} is not in the image.")
            if refusal := self._add(stage, paste):
                raise CtxaugError(f"{sample.id}: can't paste at {paste.box}: {refusal}.")
        return _compose(sample, stage, plan)

    def _choose(self, target: Sample | Record, rng: np.random.Generator) -> tuple[Plan, Stage]:
        if not isinstance(rng, np.random.Generator):
            raise CtxaugError(f"rng must be a np.random.default_rng(seed), not {type(rng)}.")
        settings = self.settings
        stage = Stage(target, settings.max_hidden)
        pastes: list[Paste] = []
        refusals = []
        for proposal in self._placer.propose(target.id, stage, rng):
            if isinstance(proposal, Refusal):
                refusals.append(proposal)
            elif refusal := self._add(stage, proposal):
                refusals.append(refusal)
            else:
                pastes.append(proposal)
                if len(pastes) == settings.max_pastes:
                    break
        blend = settings.blends[rng.integers(len(settings.blends))]
        motion = _MOTIONS[rng.integers(len(_MOTIONS))] if blend == "motion" else (0, 0)
        return Plan(tuple(pastes), blend, motion, tuple(refusals)), stage

    def _add(self, stage: Stage, paste: Paste) -> Refusal | None:
        *_, label, cut, estimated = self.bank.entries.item(paste.cutout)
        left, top, right, bottom = paste.box
        pixels = self.bank.pixels(paste.cutout, (bottom - top, right - left))
        layer = make_layer(pixels, paste.box, stage.size)
        return stage.add(layer, label, cut != Cut.NONE, estimated)


def _compose(sample: Sample, stage: Stage, plan: Plan) -> Sample:
    if not plan.pastes:
        return sample
    image = sample.image.copy()
    for layer in stage.layers:
        blend_into(image, layer, plan.blend)
    if plan.blend == "motion":
        image = motion_blur(image, plan.motion)
    return stage.label(sample, image=image)
