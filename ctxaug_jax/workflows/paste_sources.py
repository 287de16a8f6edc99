"""From settings to a `CopyPaste`: what `augment` and `train-detector` share.

JAX is imported only if masks must be estimated or a context model is needed.
"""

import logging
import shutil
from collections.abc import Callable, Sequence
from dataclasses import field, replace
from pathlib import Path
from typing import Literal

import filelock
import numpy as np

from ctxaug_jax.context.settings import ContextSettings
from ctxaug_jax.core.errors import listed
from ctxaug_jax.core.sample import Record
from ctxaug_jax.core.settings import settings, to_plain
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.datasets.digests import describe_data, describe_masks, digest_of
from ctxaug_jax.datasets.pseudo import split_pseudo
from ctxaug_jax.masks.estimate import fill_masks
from ctxaug_jax.paste.collecting import with_classes
from ctxaug_jax.paste.copy_paste import CopyPaste
from ctxaug_jax.paste.cutout_sources import Donors, open_cutouts
from ctxaug_jax.paste.placements import Placements
from ctxaug_jax.paste.scoring import ContextScorer, score_placements
from ctxaug_jax.paste.settings import PasteSettings
from ctxaug_jax.storage.buckets import ModelFolder

logger = logging.getLogger(__name__)

Placement = Literal["none", "random", "context"]

# The settings of `PasteSettings` that only context placement reads.
_FOR_CONTEXT = ("min_fill", "candidates", "min_score", "top_share", "random_share")
# Those that `score_placements` reads.
_FOR_SCORING = ("candidates", "min_score", "area", "min_size", "max_hidden")


@settings
class PasteSourceSettings:
    """Where cut-outs and their places come from."""

    placement: Placement | None = None
    """Where objects go: anywhere, or where a context model says that they belong. The default is
    `random`, unless a setting for context placement is given."""
    context: ModelFolder | None = None
    """A model from `train-context`. Without one, context placement fits its own."""
    placements: Path | None = None
    """A placement table that `augment` wrote for these images, to use in place of a model."""
    masks: Literal["auto", "sam", "none"] = "auto"
    """How to estimate masks for objects that have only a box, so that they can be cut out."""
    mask_weights: str | None = None
    """The model for that: a Hugging Face name or a local copy. The default suits the method."""
    cutouts: Path | None = None
    """What to paste instead of the data's objects: a folder of CLASS/NAME.png with transparency, or
    any labelled data set, such as one from `generate`."""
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
        return [Path(folder) for folder in (self.context, self.cutouts) if folder]


def make_copy_paste(
    data: Dataset,
    options: PasteSourceSettings,
    seed: int,
    cache: Path | None = None,
    held_out: Sequence[Record] = (),
) -> CopyPaste | None:
    """Learn all that pasting needs from the training split. None if the placement is `none`.

    The slow steps of context placement keep their work in the folder `cache`, under digests of what
    decides it. A later call takes up whatever it has in common with this one. Images that are
    `held_out`, like those of held-out splits, give no cut-outs.
    """
    if options.chosen_placement == "none":
        return None
    whole, (data, _) = data, split_pseudo(data.training_split())
    # Quick steps come first, so that a mistake is reported before the long ones.
    table = Placements.load(options.placements) if options.placements else None
    model = _load_model(options.context) if options.context else None

    def with_masks(images: Dataset) -> Dataset:
        if options.masks == "none":
            return images
        return fill_masks(images, options.masks, options.mask_weights)

    cutouts: Path | Donors | None = options.cutouts
    if cutouts:
        source = open_cutouts(cutouts, whole, options.paste.asked_for, held_out)
        cutouts = Donors(with_masks(source.data)) if isinstance(source, Donors) else cutouts
    masked = data if cutouts else with_masks(data)
    paste = CopyPaste.fit(masked, settings=options.paste, placements=table, cutouts=cutouts)
    if options.chosen_placement == "random" or paste.placements is not None:
        return paste
    unlearned = paste.novel_labels if model is None else []
    if unlearned:
        logger.warning(
            "The data has no labelled object of %s to learn context from, so those cut-outs are "
            "placed at random.",
            listed(paste.classes[label] for label in unlearned),
        )
    if np.isin(paste.bank.entries["label"], unlearned).all():
        return paste
    recipe = replace(options.context_model, seed=(options.context_model.seed + seed) % 2**32)

    def score(folder: Path | None) -> Placements:
        scorer = model or _fit_model(data, recipe, folder)
        scored = with_classes(data, paste.classes)
        return score_placements(scored, scorer, paste.settings, seed, unlearned, folder)

    if cache is None:
        return paste.with_placements(score(None))
    path = cache / f"placements-{_digest(data, paste, recipe, seed)}.safetensors"
    return paste.with_placements(_stored_table(path, score))


def _stored_table(path: Path, score: Callable[[Path], Placements]) -> Placements:
    """The table at `path`, which `score` first makes if need be, in a folder that it can resume."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(path.with_suffix(".lock")):  # Machines may share the folder.
        if not path.exists():
            score(work := path.with_suffix("")).save(path)
            shutil.rmtree(work)
    return Placements.load(path)


def _digest(data: Dataset, paste: CopyPaste, recipe: ContextSettings, seed: int) -> str:
    """Of all that decides a fitted model's table."""
    scoring = [getattr(paste.settings, name) for name in _FOR_SCORING]
    images = describe_data(data), describe_masks(data), [record.id for record in data.records]
    return digest_of(images, to_plain(recipe), scoring, seed, paste.classes, paste.novel_labels)


def _load_model(folder: ModelFolder) -> ContextScorer:
    from ctxaug_jax.context.load import load_context_model

    return load_context_model(folder)


def _fit_model(data: Dataset, options: ContextSettings, folder: Path | None) -> ContextScorer:
    from ctxaug_jax.context.fit import fit_context_model
    from ctxaug_jax.runs.folder import Run

    if folder is None:
        return fit_context_model(data, options)
    folder.mkdir(exist_ok=True)
    # The tile model's time is in its features, which are kept either way.
    run = Run(folder, checkpoints=options.model == "crop")
    return fit_context_model(data, options, run=run, cache=folder.parent)
