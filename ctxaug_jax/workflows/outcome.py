"""What a run of `augment` did, counted from its plans."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Int

from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.paste.copy_paste import CopyPaste
from ctxaug_jax.paste.plan import Paste, Plan, Refusal
from ctxaug_jax.sample import Record


@dataclass(frozen=True, eq=False)
class Outcome:
    """The plans of a run. `paste.draw(training[i], plans[i][n])` redraws any of its copies.

    Attributes:
        training: The images that were pasted into.
        paste: What pasted.
        plans: For each image, the plan of each copy, including those with no paste.
    """

    training: Dataset
    paste: CopyPaste
    plans: list[list[Plan]]

    @cached_property
    def pastes(self) -> list[tuple[Record, int, Paste]]:
        """Every paste, with the image that it went into and its label."""
        labels = self.paste.bank.entries["label"]
        return [
            (record, int(labels[paste.cutout]), paste)
            for record, plans in zip(self.training.records, self.plans, strict=True)
            for plan in plans
            for paste in plan.pastes
        ]

    @property
    def copies(self) -> int:
        """How many augmented images were written."""
        return sum(bool(plan.pastes) for plans in self.plans for plan in plans)

    @property
    def pasted_into(self) -> list[int]:
        """The indices of the training images that have a copy."""
        return [i for i, plans in enumerate(self.plans) if any(plan.pastes for plan in plans)]

    @property
    def per_class(self) -> Int[np.ndarray, " classes"]:
        """How many objects of each class were pasted."""
        labels = np.array([label for _, label, _ in self.pastes], int)
        return np.bincount(labels, minlength=len(self.paste.classes))

    def refusals(self) -> list[tuple[Refusal, int]]:
        """Why attempts failed, and how often, commonest first."""
        plans = (plan for plans in self.plans for plan in plans)
        return Counter(why for plan in plans for why in plan.refusals).most_common()

    def failures(self) -> list[tuple[Refusal, int]]:
        """The copies that got no paste, counted by each one's commonest refusal."""
        empty = (plan for plans in self.plans for plan in plans if not plan.pastes)
        return Counter(max(plan.refusals, key=plan.refusals.count) for plan in empty).most_common()
