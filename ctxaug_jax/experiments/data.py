"""An experiment's training and test images, and the part of them that one run gets."""

import logging
import math
from dataclasses import dataclass, replace

import numpy as np

from ctxaug_jax.core.errors import CtxaugError, listed
from ctxaug_jax.datasets.dataset import Dataset, match_classes
from ctxaug_jax.datasets.load import load_dataset
from ctxaug_jax.datasets.splits.names import best_name, held_out_roles, role
from ctxaug_jax.datasets.splits.versions import families, versions_among
from ctxaug_jax.evaluation.metrics import refuse_pseudo_labels
from ctxaug_jax.experiments.settings import Experiment

logger = logging.getLogger(__name__)

_HELD_OUT = 0.25


@dataclass(frozen=True)
class ExperimentData:
    """What is learned from and what is scored on.

    Attributes:
        training: All the training images.
        test: The test images, less any that is a training image too.
        test_name: Where they are from, in words.
        dropped: How many were left out for that reason.
    """

    training: Dataset
    test: Dataset
    test_name: str
    dropped: int


def load_images_of(experiment: Experiment) -> ExperimentData:
    if experiment.data is None:
        raise CtxaugError("The experiment names no data. Give it with --data.")
    data = load_dataset(experiment.data, images=experiment.images)
    training = data.split(experiment.split) if experiment.split else data.training_split()
    source = load_dataset(experiment.test_data) if experiment.test_data else data
    others = list(source.splits)
    if source is data:
        for learned in training.splits:
            roles = held_out_roles(learned)
            others = [name for name in others if name != learned and role(name) in roles]
    if name := experiment.test_split or best_name(others, "val") or best_name(others, "test"):
        test, test_name = source.split(name), f"the split {name}"
    elif experiment.test_data:
        test, test_name = source, "the test data"
    else:
        (training, test), test_name = _hold_out(training), "a quarter of the data, held out"
    refuse_pseudo_labels(test.records, test_name)
    seen = versions_among(test.records, training.records)
    if len(seen) == len(test):
        raise CtxaugError(f"No image of {test_name} is left: all are training images too.")
    if seen:
        logger.warning("Dropped %d test images that are training images too.", len(seen))
    test = test.with_records(record for record in test.records if record.id not in seen)
    if any(record.pasted.any() for record in test.records):
        raise CtxaugError(
            f"There are pasted objects in {test_name}, which would favour pasting. "
            "Run the experiment on the data as it was before `augment`."
        )
    return ExperimentData(training, test, test_name, len(seen))


def _hold_out(data: Dataset) -> tuple[Dataset, Dataset]:
    groups = families([record for record in data.records if not record.has_pseudo_labels])
    if len(groups) < 1 / _HELD_OUT:
        raise CtxaugError(f"{len(groups)} images are too few to hold a quarter out for testing.")
    chosen = np.random.default_rng(0).permutation(len(groups))[: round(_HELD_OUT * len(groups))]
    held = {record.id for index in chosen for record in groups[index]}
    return (
        data.with_records(record for record in data.records if record.id not in held),
        data.with_records(record for record in data.records if record.id in held),
    )


def scored_classes(images: ExperimentData, wanted: tuple[str, ...] | str) -> list[str]:
    """The wanted classes, or all, that have objects to learn from and objects to find."""
    known = _present(images.training)
    usable = [name for name in _present(images.test) if name in known]
    if not usable:
        raise CtxaugError(
            f"The training images have objects of {listed(known) or 'no class'}, and "
            f"{images.test_name} has none of those to score on."
        )
    if isinstance(wanted, str) or not wanted:
        return usable
    if unusable := [name for name in wanted if name not in usable]:
        raise CtxaugError(
            f"There are no training objects, or no test objects, of {listed(unusable)}. "
            f"There are of {listed(usable)}."
        )
    return list(wanted)


def _present(data: Dataset) -> list[str]:
    labels = {k for one in data.records for k in one.scored_labels.tolist()}
    return [data.classes[label] for label in sorted(labels)]


def only_class(data: Dataset, name: str | None) -> Dataset:
    """Every image, with the objects of one class, or of all for `None`. The rest is background."""
    if name is None:
        return data
    [label] = match_classes([name], data.classes)
    assert label is not None
    kept = (record.select(record.labels == label) for record in data.records)
    records = [replace(record, labels=np.zeros_like(record.labels)) for record in kept]
    ids = (data.category_ids[label],)
    return replace(data, records=records, classes=(name,), category_ids=ids, areas={})


def take_fraction(data: Dataset, fraction: float, seed: int, name: str | None) -> Dataset:
    """That share of the images that have an object of the class, and of those that have none."""
    order = np.random.default_rng(seed).permutation(len(data))
    positive = np.array([len(record.labels) > 0 for record in only_class(data, name).records])
    groups = order[positive[order]], order[~positive[order]]
    chosen = [group[: math.ceil(fraction * len(group))] for group in groups]
    return data.subset(np.sort(np.concatenate(chosen)))
