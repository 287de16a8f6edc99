"""What a GAN learns from: a window around each object, or whole images, of the chosen classes."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from jaxtyping import Bool, Float, Int

from ctxaug_jax.core.boxes import area, centres, intersection, sizes
from ctxaug_jax.core.errors import CtxaugError, listed
from ctxaug_jax.core.sample import Image, ImageSource, Record
from ctxaug_jax.datasets.dataset import Dataset, label_map
from ctxaug_jax.datasets.pseudo import split_pseudo
from ctxaug_jax.loaders.classical import resize
from ctxaug_jax.loaders.layouts import MIN_SIDE

logger = logging.getLogger(__name__)

# Decoding a photo for each small window would starve training, so this many are kept in memory.
_CACHED_BYTES = 2**29
# Where an object may lie in its window, from the middle to the corners, and the sizes to try.
_PLACES = np.array([*product((0.5, 0, 1), repeat=2)])
_ZOOMS = 4


@dataclass(eq=False)
class _Crop(ImageSource):
    """A part of another image, shrunk to `size`."""

    name: str
    size: tuple[int, int]
    parent: ImageSource
    box: Sequence[int]
    cached: bool
    _pixels: Image | None = None

    def decode(self) -> Image:
        if (pixels := self._pixels) is None:
            left, top, right, bottom = self.box
            pixels = resize(self.parent.decode()[top:bottom, left:right], self.size)
            self._pixels = pixels if self.cached else None
        return pixels.copy()


def gan_images(
    data: Dataset, size: int, window: tuple[float, float] | None, classes: Sequence[str] = ()
) -> Dataset:
    """The training split's windows, or its whole images, that show no object of another class.

    Each window is the largest that `LayoutExamples` may crop for its first object, scaled so that
    the smallest has `size` pixels. No pixels are read here. Pseudo-labelled images are left out.

    Args:
        data: Labelled images.
        size: The side of the generator's images.
        window: The least and the most that a window's side is of its object's longer side.
        classes: The classes of the result. Empty means all.
    """
    data, _ = split_pseudo(data.training_split())
    if unknown := [name for name in classes if name not in data.classes]:
        raise CtxaugError(f"There is no class {listed(unknown)}. There are {listed(data.classes)}.")
    names = [name for name in dict.fromkeys(data.classes) if name in classes] or data.classes
    labels = label_map(data.classes, names)
    records: list[Record] = []
    skipped = 0
    for record in data.records:
        record = replace(record, labels=labels[record.labels])
        if window:
            cached = len(records) * 3 * (size * window[1] / window[0]) ** 2 < _CACHED_BYTES
            found = list(_windows_of(record, size, window, cached))
        else:
            found = [record if (record.labels >= 0).all() else None]
        records += filter(None, found)
        skipped += found.count(None)
    if skipped:
        logger.info(
            "Skipped %d of %d %s, as they show a crowd or an object of another class.",
            *(skipped, skipped + len(records), "windows" if window else "images"),
        )
    if not records:
        raise CtxaugError(
            f"The data has no object of {listed(names)} that is {MIN_SIDE} x {MIN_SIDE} pixels, "
            "is not marked difficult, and can be shown without a crowd or another class's object."
        )
    ids = dict(zip(labels.tolist(), data.category_ids, strict=True))
    return Dataset(
        records=records,
        classes=tuple(names),
        category_ids=tuple(ids[label] for label in range(len(names))),
        format=data.format,
        pixel_range=data.pixel_range,
    )


def _windows_of(
    record: Record, size: int, window: tuple[float, float], cached: bool
) -> Iterator[Record | None]:
    """A window for each object whose label is not -1, or `None` where there is no clear one."""
    unwanted = record.crowd | (record.labels < 0)
    large = area(record.boxes) >= MIN_SIDE**2
    anchors = np.flatnonzero(large & ~unwanted & ~record.difficult).tolist()
    # An image that is no larger than the generator's is the one window of all its objects.
    for index in anchors[:1] if max(record.size) <= size else anchors:
        longer = float(sizes(record.boxes[index]).max())
        sides = np.maximum(np.linspace(*window[::-1], _ZOOMS) * longer, size)
        candidates = _candidates(record.boxes[index], sides, record.size)
        shown = intersection(candidates, record.boxes) > 0
        clear = np.flatnonzero(~shown[:, unwanted].any(axis=1))
        if not len(clear):
            yield None
            continue
        box = candidates[clear[0]]
        scale = min(size / min(sides[-1], max(record.size)), 1)
        width, height = np.maximum(np.round(sizes(box) * scale), 1).astype(int).tolist()
        name = f"{record.id}#{index + 1}"
        file = _Crop(name, (height, width), record.file, box.astype(int).tolist(), cached)
        kept = _anchor_first(shown[clear[0]], index)
        boxes = (record.boxes[kept] - np.tile(box[:2], 2)) / np.tile(sizes(box), 2)
        boxes = boxes.clip(0, 1) * [width, height, width, height]
        yield Record(id=name, file=file, boxes=boxes, labels=record.labels[kept])


def _candidates(
    box: Float[np.ndarray, "4"], sides: Float[np.ndarray, " zooms"], size: tuple[int, int]
) -> Float[np.ndarray, "candidates 4"]:
    """Squares of whole pixels around a box, moved and cut to fit the image. The best come first."""
    frame = np.array(size[::-1])
    spans = np.minimum(np.ceil(sides)[:, None, None], frame)
    corners = centres(box) - spans / 2 + 0.8 * (_PLACES - 0.5) * (spans - sizes(box))
    corners = corners.round().clip(0, frame - spans)
    return np.concatenate([corners, corners + spans], axis=-1).reshape(-1, 4)


def _anchor_first(shown: Bool[np.ndarray, " objects"], anchor: int) -> Int[np.ndarray, " shown"]:
    return np.array([anchor, *(index for index in np.flatnonzero(shown) if index != anchor)])
