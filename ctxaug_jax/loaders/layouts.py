"""Layouts, which say what a generator is to draw and where, and images paired with theirs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Float32, Int, Int32, UInt8

from ctxaug_jax.core.boxes import area, extent
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.loaders.batches import ExampleIndex
from ctxaug_jax.loaders.classical import ClassicalSettings, choose_view, render_view

#: An object with fewer pixels than a square of this side can be neither drawn nor found.
MIN_SIDE = 4


class Layout(NamedTuple):
    """The objects of one square image, or of a batch of them.

    Attributes:
        boxes: `xyxy` in fractions of the image.
        labels: Indices into the classes.
        valid: The slots that hold an object.
    """

    boxes: Float32[Any, "*batch slots 4"]
    labels: Int32[Any, "*batch slots"]
    valid: Bool[Any, "*batch slots"]


class LayoutBatch(NamedTuple):
    """Real images and their layouts, or one such example."""

    images: UInt8[Any, "*batch size size 3"]
    layout: Layout


def drawable(boxes: Float[np.ndarray, "n 4"], size: int) -> Bool[np.ndarray, " n"]:
    """Which of the fractional boxes are large enough in an image of this side."""
    return area(boxes) * size**2 >= MIN_SIDE**2


def make_layout(
    boxes: Float[np.ndarray, "n 4"], labels: Int[np.ndarray, " n"], slots: int
) -> Layout:
    """Fill the slots with the largest of the fractional boxes, in their own order."""
    kept = np.sort(np.argsort(-area(boxes), kind="stable")[:slots])
    layout = Layout(
        np.zeros((slots, 4), np.float32), np.zeros(slots, np.int32), np.zeros(slots, bool)
    )
    for column, values in zip(layout, (boxes[kept], labels[kept], True), strict=True):
        column[: len(kept)] = values
    return layout


def stack_layouts(layouts: Sequence[Layout]) -> Layout:
    return Layout(*map(np.stack, zip(*layouts, strict=True)))


@dataclass(frozen=True)
class LayoutExamples:
    """Turns an `ExampleIndex` into an example for the GAN, for `load_batches`.

    An object that the crop cuts stays in the layout, or the generator would learn to draw objects
    that nobody asked for. With `windows`, the data is from `gan_images`, and a crop is a square of
    at least `size` pixels that holds the first object.
    """

    data: Dataset
    size: int
    slots: int
    classical: ClassicalSettings
    windows: bool = False

    def __call__(self, item: ExampleIndex) -> LayoutBatch:
        sample = self.data[item.index]
        boxes, labels = sample.boxes[~sample.crowd], sample.labels[~sample.crowd]
        view = choose_view(boxes / extent(sample.size), self.classical, item.rng("classical"))
        if self.windows:
            view = replace(view, window=self._window(boxes[0], sample.size, item.rng("window")))
        image, moved = render_view(sample.image, boxes, view, self.size)
        shown = moved.clip(0, 1)
        kept = drawable(shown, self.size)
        return LayoutBatch(image, make_layout(shown[kept], labels[kept], self.slots))

    def _window(
        self, box: Float[np.ndarray, "4"], size: tuple[int, int], rng: np.random.Generator
    ) -> Float[np.ndarray, "4"]:
        frame = extent(size)
        span = np.minimum(rng.uniform(self.size, max(*size, self.size)), frame[:2])
        first, last = np.maximum(box[2:] - span, 0), np.minimum(box[:2], frame[:2] - span)
        corner = first + rng.random(2) * (last - first)
        return np.concatenate([corner, corner + span]) / frame
