"""What an arm does to a training image: pasting, or one of the controls that explain its effect."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import Float

from ctxaug_jax.core.boxes import centres
from ctxaug_jax.core.errors import CtxaugError, listed
from ctxaug_jax.core.sample import Record, Sample
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.experiments.data import only_class
from ctxaug_jax.experiments.settings import Arm, Distractors
from ctxaug_jax.paste.blending import blend_into, make_layer
from ctxaug_jax.paste.copy_paste import CopyPaste, Window
from ctxaug_jax.paste.cutouts import extract_rgba
from ctxaug_jax.workflows.paste_sources import make_copy_paste

_GROWTH = (1.2, 1.5)


@dataclass(frozen=True)
class ArmAugmenter:
    """An `Augmenter` for one run.

    Attributes:
        arm: What to do.
        data: The run's images, with the labels that its detector learns.
        only: The class, if it learns just one.
        paste: Pastes objects, if the arm does. Its labels are those of the data with all classes.
        distract: Pastes distractors, if the arm does.
    """

    arm: Arm
    data: Dataset
    only: str | None
    paste: CopyPaste | None
    distract: CopyPaste | None

    @classmethod
    def fit(
        cls,
        arm: Arm,
        data: Dataset,
        name: str | None,
        seed: int,
        cache: Path | None = None,
        test: Sequence[Record] = (),
    ) -> "ArmAugmenter":
        """Learn from `data`, for a detector of the class `name`, or of all for `None`.

        Runs with one `cache` folder share the work of context placement. No `test` image gives a
        cut-out.
        """
        options = arm
        if name is not None:  # The other classes' labels still tell which objects are occluded.
            paste = replace(arm.paste, classes=(name,))
            model = replace(arm.context_model, only_class=name)
            options = replace(arm, placement=arm.chosen_placement, paste=paste, context_model=model)
        task = only_class(data, name)
        distract = _distractors(arm.distractors, task) if arm.distractors else None
        if (arm.negatives_only or arm.control in ("oversample", "remove_context")) and all(
            len(record.labels) for record in task.records
        ):
            raise CtxaugError("This arm needs training images with no object, and there are none.")
        return cls(arm, task, name, make_copy_paste(data, options, seed, cache, test), distract)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.paste.classes if self.paste and self.only is None else self.data.classes

    @property
    def max_pastes(self) -> int:
        return self.paste.max_pastes if self.paste else 0

    def repeat_factors(self, data: Dataset) -> Float[np.ndarray, " images"]:
        if self.paste is None or self.only is not None:  # A class alone is never the rare one.
            return np.ones(len(data))
        return self.paste.repeat_factors(data)

    def __call__(self, sample: Sample, rng: np.random.Generator, window: Window = None) -> Sample:
        positive = len(sample.labels) > 0
        if self.arm.control == "enlarge":
            return enlarge_and_reblend(sample, self.arm, rng)
        if self.arm.control == "oversample":
            return sample if positive else self._draw(True, rng)
        if self.arm.control == "remove_context":
            return self._pasted(self._draw(False, rng), rng, window) if positive else sample
        if positive and self.arm.negatives_only:
            return sample
        return self._pasted(sample, rng, window)

    def _pasted(self, sample: Sample, rng: np.random.Generator, window: Window) -> Sample:
        sample = self.paste(sample, rng, window) if self.paste else sample
        if self.only is not None:
            sample = replace(sample, labels=np.zeros_like(sample.labels))
        if self.distract:
            cluttered = self.distract(sample, rng, window)
            sample = cluttered.select(np.arange(len(cluttered.labels)) < len(sample.labels))
        return sample

    def _draw(self, positive: bool, rng: np.random.Generator) -> Sample:
        records = self._by_presence[positive]
        return records[rng.integers(len(records))].load()

    @cached_property
    def _by_presence(self) -> dict[bool, list[Record]]:
        records = self.data.records
        return {
            has: [one for one in records if bool(len(one.labels)) == has] for has in (False, True)
        }


def _distractors(options: Distractors, task: Dataset) -> CopyPaste:
    ours = {name.casefold() for name in task.classes}
    if both := [name for name in options.paste.classes if name.casefold() in ours]:
        raise CtxaugError(f"{listed(both)} can't be a distractor and an object to find as well.")
    return CopyPaste.fit(options.load(), settings=options.paste)


def enlarge_and_reblend(sample: Sample, arm: Arm, rng: np.random.Generator) -> Sample:
    """Paste each masked object over itself, a little larger: a pasted edge in the right context."""
    image, boxes = sample.image.copy(), sample.boxes.copy()
    blends = [blend for blend in arm.paste.blends if blend != "motion"] or ["none"]
    blend, (height, width) = blends[rng.integers(len(blends))], sample.size
    for index in np.argsort(sample.boxes[:, 3]):  # from far to near
        stored = sample.masks[index]
        if stored is None or sample.crowd[index] or not (mask := stored.decode()).area:
            continue
        growth, centre = rng.uniform(*_GROWTH), np.tile(centres(mask.box), 2)
        x0, y0, x1, y1 = (centre + growth * (mask.box - centre)).round().astype(int).tolist()
        left, top, right, bottom = max(x0, 0), max(y0, 0), min(x1, width), min(y1, height)
        grown = cv2.resize(extract_rgba(sample.image, mask), (x1 - x0, y1 - y0))
        shown = grown[top - y0 : bottom - y0, left - x0 : right - x0]
        blend_into(image, make_layer(shown, (left, top, right, bottom), sample.size), blend)
        boxes[index] = (centre + growth * (boxes[index] - centre)).clip(0, [width, height] * 2)
    return replace(sample, image=image, boxes=boxes, masks=())
