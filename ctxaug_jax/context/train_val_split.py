"""A context model's training and validation images, and early stopping on the latter."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Bool

from ctxaug_jax.context.examples import BoxSampler
from ctxaug_jax.context.settings import ContextSettings
from ctxaug_jax.core.errors import CtxaugError, listed
from ctxaug_jax.core.sample import Record
from ctxaug_jax.datasets.dataset import Dataset, match_classes
from ctxaug_jax.datasets.images.files import fingerprint
from ctxaug_jax.training.loop import EarlyStopping
from ctxaug_jax.training.mesh import make_mesh, shard
from ctxaug_jax.training.step import Batch, TrainState, Variables

_MEASUREMENTS, _PATIENCE = 12, 5


@dataclass(frozen=True, eq=False)
class TrainValSplit:
    """Records, the examples drawn from them, and which are held out.

    Attributes:
        classes: The classes to learn.
        labels: Their labels in the records.
        held_out: For each member of an ensemble, the records that it is measured on and never
            learns from.
    """

    records: Sequence[Record]
    classes: tuple[str, ...]
    labels: list[int]
    examples: BoxSampler
    held_out: Bool[np.ndarray, "members records"]

    @property
    def in_train(self) -> Bool[np.ndarray, " records"]:
        return self.held_out.sum(0) < len(self.held_out)

    @property
    def in_val(self) -> Bool[np.ndarray, " records"]:
        return self.held_out.sum(0) > 0


def make_train_val_split(
    data: Dataset, validation: Dataset | None, settings: ContextSettings, members: int
) -> TrainValSplit:
    """Hold out the validation data, or with none a different part of `data` for each member."""
    only = settings.only_class
    classes = data.classes if only is None else (only,)
    labels = [label for label in match_classes(classes, data.classes) if label is not None]
    if len(labels) < len(classes):
        raise CtxaugError(f"There is no class {only!r}. There are {listed(data.classes)}.")
    records = [*data.records, *(_unseen(validation, data) if validation is not None else ())]
    examples = BoxSampler(records, labels, settings.seed)
    held_out = np.tile(np.arange(len(records)) >= len(data), (members, 1))
    if validation is None:
        rng = np.random.default_rng(settings.seed)
        # Apart, so that both sides get objects however rare they are.
        for kind in (np.flatnonzero(examples.counts), np.flatnonzero(examples.counts == 0)):
            count = int(settings.held_out * len(kind))
            parts = np.resize(rng.permutation(kind), (members, count))
            np.put_along_axis(held_out, parts, True, axis=1)
    split = TrainValSplit(records, classes, labels, examples, held_out)
    if not examples.counts[split.in_train].any():
        raise CtxaugError("The training images have no object to learn context from.")
    if validation is not None and not examples.counts[split.in_val].any():
        raise CtxaugError("The validation split has no object outside the training images.")
    return split


def _unseen(validation: Dataset, data: Dataset) -> list[Record]:
    if validation.classes != data.classes:
        raise CtxaugError("The validation data has other classes than the training data.")
    seen = {fingerprint(record.file) for record in data.records}
    return [record for record in validation.records if fingerprint(record.file) not in seen]


def make_early_stopping(
    loss: Callable[[Variables, Batch], Array], batches: Sequence[Batch], steps: int
) -> EarlyStopping:
    """Stop by the mean of `loss` over this host's part of some fixed batches."""
    mesh, compiled = make_mesh(), jax.jit(loss)

    def measure(state: TrainState) -> float:
        losses: Any = [compiled(state.variables, shard(batch, mesh)) for batch in batches]
        return float(np.mean(jax.device_get(losses)))

    return EarlyStopping(measure, max(steps // _MEASUREMENTS, 1), _PATIENCE)
