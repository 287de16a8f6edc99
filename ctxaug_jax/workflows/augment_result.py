"""What a run of `augment` did, counted from its plans."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np
from jaxtyping import Int

from ctxaug_jax.core.sample import Record
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.paste.balance import is_rare
from ctxaug_jax.paste.copy_paste import CopyPaste
from ctxaug_jax.paste.plan import Paste, PasteFailure, Plan
from ctxaug_jax.workflows.quota import Quota
from ctxaug_jax.workflows.unlabelled import PseudoLabels


@dataclass(frozen=True, eq=False)
class AugmentResult:
    """The plans of a run. `paste.draw(training[i], plans[i][n])` redraws any of its copies.

    Attributes:
        training: The images that were pasted into.
        paste: What pasted.
        plans: For each image, the plan of each copy, including those with no paste.
        quota: How many copies were planned, and the limit on each cut-out.
        photos: What became of the unlabelled photos, if there were any.
    """

    training: Dataset
    paste: CopyPaste
    plans: list[list[Plan]]
    quota: Quota
    photos: PseudoLabels | None = None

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
        return int(self.quota.copies.sum()) - len(self._unwritten)

    @property
    def repeated_classes(self) -> list[str]:
        """The rare classes, if their images got more copies than others."""
        rare = is_rare(self.paste.profile.repeat_factors) & self.quota.repeated.any()
        return list(compress(self.paste.classes, rare))

    @property
    def pasted_into(self) -> list[int]:
        """The indices of the training images that have a copy."""
        return [i for i, plans in enumerate(self.plans) if any(plan.pastes for plan in plans)]

    @property
    def per_class(self) -> Int[np.ndarray, " classes"]:
        """How many objects of each class were pasted."""
        labels = np.array([label for _, label, _ in self.pastes], int)
        return np.bincount(labels, minlength=len(self.paste.classes))

    def refusals(self) -> list[tuple[PasteFailure, int]]:
        """Why attempts failed, and how often, commonest first."""
        plans = (plan for plans in self.plans for plan in plans)
        return Counter(why for plan in plans for why in plan.refusals).most_common()

    def failures(self) -> list[tuple[PasteFailure, int]]:
        """The copies that were left out for want of a paste, by each one's commonest refusal."""
        reasons = (max(plan.refusals, key=plan.refusals.count) for plan in self._unwritten)
        return Counter(reasons).most_common()

    @property
    def _unwritten(self) -> list[Plan]:
        ordinary = compress(self.plans, ~self.quota.repeated)
        return [plan for plans in ordinary for plan in plans if not plan.pastes]
