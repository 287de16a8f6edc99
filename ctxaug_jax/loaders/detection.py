"""Training examples for a detector: decoded, pasted on, augmented and padded to one shape."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from jaxtyping import Bool, Float, Float32, Int32, UInt8

from ctxaug_jax.core.boxes import area, extent
from ctxaug_jax.core.sample import Sample
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.datasets.pseudo import split_pseudo
from ctxaug_jax.loaders.batches import ExampleIndex
from ctxaug_jax.loaders.classical import MIN_VISIBLE, ClassicalSettings, choose_view, render_view
from ctxaug_jax.paste.balance import class_balanced_weights, class_repeat_factors, is_rare

GENERATED_SHARE = 0.25
# However many pseudo-labelled images there are, true labels keep the rest of the examples.
_MAX_PSEUDO_SHARE = 0.75


@runtime_checkable
class Augmenter(Protocol):
    """What changes a sample before the classical augmentations, as `CopyPaste` does."""

    @property
    def classes(self) -> tuple[str, ...]:
        """The names that the labels of its results index."""

    @property
    def max_pastes(self) -> int:
        """The most objects that it adds."""

    def repeat_factors(self, data: Dataset) -> Float[np.ndarray, " images"]:
        """How often to show each image, from 1 up."""

    def __call__(
        self, sample: Sample, rng: np.random.Generator, window: Float[np.ndarray, "4"]
    ) -> Sample:
        """The changed sample, of which only the fractional `window` will be shown."""


class DetectionBatch(NamedTuple):
    """Square images and their objects, or one such example.

    Attributes:
        images: RGB.
        boxes: `xyxy` in fractions of the image.
        labels: Indices into the data set's classes.
        valid: The slots that hold an object to find.
        ignored: The slots that hold a region which is neither an object nor background: a crowd,
            an object that the crop has cut most of away, or one that is repeated with a rare one.
    """

    images: UInt8[Any, "*batch size size 3"]
    boxes: Float32[Any, "*batch slots 4"]
    labels: Int32[Any, "*batch slots"]
    valid: Bool[Any, "*batch slots"]
    ignored: Bool[Any, "*batch slots"]


@dataclass(frozen=True)
class DetectionExamples:
    """Turns an `ExampleIndex` into an example, for `load_batches`.

    Runs that differ only in pasting see the same images, colours, crops and flips, except where a
    repeat of a rare class's image takes another's place.

    Attributes:
        data: The training images. Those with pseudo-labels are at most three quarters of the
            examples, are sampled so that their classes come about equally, and get no pastes.
        size: The side of an example, in pixels.
        classical: The augmentations that follow pasting.
        paste: What adds objects and says which images to repeat, if anything does.
        paste_schedule: The chance of pasting on an example, in each of some equal phases of a run.
        steps: The length of that run. Later steps stay in the last phase.
        generated: Images with the same classes, which now and then take a training image's place.
        generated_share: How often they do. Nothing is pasted on them.
    """

    data: Dataset
    size: int
    classical: ClassicalSettings = field(default_factory=ClassicalSettings)
    paste: Augmenter | None = None
    paste_schedule: Sequence[float] = (0.5,)
    steps: int = 1
    generated: Dataset | None = None
    generated_share: float = GENERATED_SHARE

    @cached_property
    def slots(self) -> int:
        """Room for the most crowded image and all that may be pasted on it."""
        most = max(len(record.labels) for record in self.data.records)
        most += self.paste.max_pastes if self.paste else 0
        others = self.generated.records if self.generated else ()
        return max([1, most, *(len(record.labels) for record in others)])

    def __call__(self, item: ExampleIndex) -> DetectionBatch:
        sample, paste = self._pick(item)
        real = sample.boxes[~sample.crowd] / extent(sample.size)
        view = choose_view(real, self.classical, item.rng("classical"))
        if paste:
            rng = item.rng("paste")
            phase = min(item.step, self.steps - 1) * len(self.paste_schedule) // self.steps
            if rng.random() < self.paste_schedule[phase]:
                sample = paste(sample, rng, view.window)
        image, whole = render_view(sample.image, sample.boxes, view, self.size)
        boxes = whole.clip(0, 1)
        shown = area(boxes) > 0
        valid = shown & ~sample.crowd & (area(boxes) >= MIN_VISIBLE * area(whole))
        columns = boxes, sample.labels, valid, shown & ~valid
        return DetectionBatch(image, *(self._padded(column) for column in columns))

    def _pick(self, item: ExampleIndex) -> tuple[Sample, Augmenter | None]:
        if self.generated and (rng := item.rng("generated")).random() < self.generated_share:
            return self.generated[rng.integers(len(self.generated))], None
        labelled, pseudo = self._parts
        if pseudo:
            rng, share = item.rng("pseudo"), len(pseudo) / len(self.data)
            if not labelled or rng.random() < min(share, _MAX_PSEUDO_SHARE):
                return pseudo[self._pseudo_shares.searchsorted(rng.random())], None
            item = replace(item, index=int(rng.integers(len(labelled))))
        if (index := self._repeated(item)) is None:
            return labelled[item.index], self.paste
        sample = labelled[index]
        # Its other objects are ignored, or they too would outweigh the rest of their classes.
        if (rare := self._rare[sample.labels] & ~sample.crowd).any():
            sample = replace(sample, crowd=~rare)
        return sample, self.paste

    def _repeated(self, item: ExampleIndex) -> int | None:
        """An image in place of the drawn one, so that each is shown by its repeat factor."""
        repeats = self._cumulative_repeats
        if not repeats[-1]:
            return None
        place = item.rng("repeat").random() * (repeats[-1] + len(repeats))
        return int(repeats.searchsorted(place, "right")) if place < repeats[-1] else None

    @cached_property
    def _parts(self) -> tuple[Dataset, Dataset]:
        return split_pseudo(self.data)

    @cached_property
    def _pseudo_shares(self) -> Float[np.ndarray, " photos"]:
        totals = np.cumsum(class_balanced_weights(self._parts[1]))
        return totals / totals[-1]

    @cached_property
    def _rare(self) -> Bool[np.ndarray, " classes"]:
        return is_rare(class_repeat_factors(self._parts[0]))

    @cached_property
    def _cumulative_repeats(self) -> Float[np.ndarray, " images"]:
        labelled, _ = self._parts
        return np.cumsum(self.paste.repeat_factors(labelled) - 1) if self.paste else np.zeros(1)

    def _padded(self, column: np.ndarray) -> np.ndarray:
        spare = np.zeros((self.slots - len(column), *column.shape[1:]), column.dtype)
        return np.concatenate([column, spare])
