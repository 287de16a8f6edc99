"""From settings to a `CopyPaste`: what `augment` and `train-detector` share.

JAX is imported only if masks must be estimated or a context model is needed.
"""

import logging
from dataclasses import field, replace
from pathlib import Path
from typing import Literal

import numpy as np

from ctxaug_jax.context.settings import ContextSettings
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.datasets.digests import digest_of
from ctxaug_jax.datasets.splits import listed
from ctxaug_jax.masks.estimate import fill_masks
from ctxaug_jax.paste.collecting import with_classes
from ctxaug_jax.paste.copy_paste import CopyPaste
from ctxaug_jax.paste.placements import Placements
from ctxaug_jax.paste.scoring import ContextModel, score_placements
from ctxaug_jax.paste.settings import PasteSettings
from ctxaug_jax.settings import settings

logger = logging.getLogger(__name__)

Placement = Literal["none", "random", "context"]

# The settings of `PasteSettings` that only context placement reads.
_FOR_CONTEXT = ("min_fill", "candidates", "min_score", "top_share")


@settings
class PastingSettings:
    """Where cut-outs and their places come from."""

    placement: Placement | None = None
    """Where objects go: anywhere, or where a context model says that they belong. The default is
    `random`, unless a setting for context placement is given."""
    context: Path | None = None
    """A model from `train-context`. Without one, context placement fits its own."""
    placements: Path | None = None
    """A placement table that `augment` wrote for these images, to use in place of a model."""
    masks: Literal["auto", "sam", "none"] = "auto"
    """How to estimate masks for objects that have only a box, so that they can be cut out."""
    mask_weights: str | None = None
    """The model for that: a Hugging Face name or a local copy. The default suits the method."""
    cutouts: Path | None = None
    """A folder of CLASS/NAME.png with transparency, to paste instead of the data's objects."""
    paste: PasteSettings = field(default_factory=PasteSettings)
    context_model: ContextSettings = field(default_factory=ContextSettings)
    """The model that is fitted when none is given. Its seed is added to the run's."""

    def __post_init__(self) -> None:
        if self.context and self.placements:
            raise ValueError("give a context model or a placement table, not both")
        if (self.context or self.placements) and self.chosen_placement != "context":
            raise ValueError(f"placement {self.placement} has no use for a context model or table")

    @property
    def chosen_placement(self) -> Placement:
        """`placement`, or what the other settings imply."""
        usual = PasteSettings()
        tuned = any(getattr(self.paste, name) != getattr(usual, name) for name in _FOR_CONTEXT)
        implied = (
            tuned or self.context or self.placements or self.context_model != ContextSettings()
        )
        return self.placement or ("context" if implied else "random")

    @property
    def inputs(self) -> list[Path]:
        """The folders that are read, which output must keep out of."""
        return [folder for folder in (self.context, self.cutouts) if folder]


def make_copy_paste(
    data: Dataset, options: PastingSettings, seed: int, notes: Path | None = None
) -> CopyPaste | None:
    """Learn all that pasting needs from the training split. None if the placement is `none`.

    The slow steps keep their work in the folder `notes`, and a second call takes it up.
    """
    if options.chosen_placement == "none":
        return None
    data = data.training_split()
    # Quick steps come first, so that a mistake is reported before the long ones.
    table = Placements.load(options.placements) if options.placements else None
    model = _load_model(options.context) if options.context else None
    masked = data
    if options.masks != "none" and not options.cutouts:
        masked = fill_masks(data, options.masks, options.mask_weights)
    paste = CopyPaste.fit(masked, settings=options.paste, placements=table, cutouts=options.cutouts)
    if options.chosen_placement == "random" or paste.placements is not None:
        return paste
    unlearned = paste.unlabelled if model is None else []
    if unlearned:
        logger.warning(
            "The data has no labelled object of %s to learn context from, so those cut-outs are "
            "placed at random.",
            listed(paste.classes[label] for label in unlearned),
        )
    if np.isin(paste.bank.entries["label"], unlearned).all():
        return paste
    if model is None:
        recipe = replace(options.context_model, seed=(options.context_model.seed + seed) % 2**32)
        model = _fit_model(data, recipe, notes and notes / "context")
    data = with_classes(data, paste.classes)
    scores = notes and notes / f"scores-{digest_of(paste.classes, unlearned)}"
    return paste.with_placements(
        score_placements(data, model, paste.settings, seed, unlearned, scores)
    )


def _load_model(folder: Path) -> ContextModel:
    from ctxaug_jax.context.load import load_context_model

    return load_context_model(folder)


def _fit_model(data: Dataset, options: ContextSettings, folder: Path | None) -> ContextModel:
    from ctxaug_jax.context.fit import fit_context_model
    from ctxaug_jax.training.run import Run

    if folder is None:
        return fit_context_model(data, options)
    folder.mkdir(exist_ok=True)
    # The tile model's time is in its features, which are kept either way.
    return fit_context_model(data, options, run=Run(folder, checkpoints=options.model == "crop"))
