"""What a context model learns from: the boxes of objects, and three background boxes for each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Float32, Int, Int32

from ctxaug_jax.core import boxes as geometry
from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.core.sample import Record
from ctxaug_jax.paste.candidates import ShapeHistogram

#: The boxes in a group: one object and three backgrounds, on average.
GROUP = 4
#: The label of a box that the loss ignores.
IGNORED = -1

MAX_BACKGROUND_IOU = 0.3
# A larger object leaves too little context.
_MAX_AREA = 0.7
_MAX_GROWTH = 1.3
_BACKGROUNDS = 128


class BoxGroups(NamedTuple):
    """Boxes to learn from, by image: fractional, with the background as the last label."""

    images: Int[np.ndarray, " groups"]
    boxes: Float32[np.ndarray, "groups 4 4"]
    labels: Int32[np.ndarray, "groups 4"]


class BoxSampler:
    """Draws training boxes for some records.

    Attributes:
        counts: The number of objects that each record offers.
    """

    def __init__(self, records: Sequence[Record], labels: Sequence[int], seed: int) -> None:
        """Learn the classes with these `labels`, which are numbered anew in the order given."""
        everything = [record.boxes / geometry.extent(record.size) for record in records]
        objects, classes = [], []
        for record, boxes in zip(records, everything, strict=True):
            usable = ~record.crowd & (geometry.area(boxes) <= _MAX_AREA)
            rows, renumbered = np.nonzero(record.labels[usable, None] == np.array(labels))
            objects.append(boxes[usable][rows])
            classes.append(renumbered)
        self.counts = np.array([len(boxes) for boxes in objects], int)
        if not self.counts.any():
            raise CtxaugError(
                "There is no object to learn context from. "
                f"Crowds, and boxes over {_MAX_AREA:.0%} of their image, don't count."
            )
        self._objects, self._classes = np.concatenate(objects), np.concatenate(classes)
        self._starts = np.cumsum(self.counts) - self.counts
        self._background_label = len(labels)
        shapes, rng = ShapeHistogram.fit(self._objects), np.random.default_rng(seed)
        pools = [_backgrounds(boxes, shapes, rng) for boxes in everything]
        self._has_room = np.array([len(pool) > 0 for pool in pools])
        self._backgrounds = np.stack([np.resize(pool, (_BACKGROUNDS, 4)) for pool in pools])
        self._backgrounds[~self._has_room] = [0, 0, 1, 1]

    def draw(
        self, rng: np.random.Generator, count: int, among: Bool[np.ndarray, " n"]
    ) -> BoxGroups:
        """Draw groups from the records that `among` marks, of which one must have an object.

        An image's chance grows with the root of its objects, since crowded images would otherwise
        be overfitted. Images without objects give only backgrounds, and the others make up
        for them with a second object.
        """
        full, empty = np.sqrt(self.counts) * among, among & (self.counts == 0)
        empty_share = min(empty.sum() / (empty.sum() + full.sum()), 0.5)
        chances = (1 - empty_share) * full / full.sum() + empty_share * empty / max(empty.sum(), 1)
        images = rng.choice(len(chances), count, p=chances)
        image = images[:, None]

        object_chances = np.array([[1, empty_share / (1 - empty_share), 0, 0]])
        is_object = (rng.random((count, GROUP)) < object_chances) & ~empty[image]
        objects = self._starts[image] + rng.random((count, GROUP)) * self.counts[image]
        objects = np.where(is_object, objects, 0).astype(int)
        backgrounds = self._backgrounds[image, rng.integers(_BACKGROUNDS, size=(count, GROUP))]
        boxes = np.where(is_object[..., None], self._objects[objects], backgrounds)
        otherwise = np.where(self._has_room[image], self._background_label, IGNORED)
        labels = np.where(is_object, self._classes[objects], otherwise)
        return BoxGroups(images, _loosen(boxes, rng), labels.astype(np.int32))


def _backgrounds(
    objects: Float[np.ndarray, "n 4"], shapes: ShapeHistogram, rng: np.random.Generator
) -> Float32[np.ndarray, "free 4"]:
    """Boxes that match no object. The number of tries is fixed, since there may be none."""
    boxes = shapes.sample(rng, 2 * _BACKGROUNDS)
    return boxes[geometry.iou(boxes, objects).max(1, initial=0) <= MAX_BACKGROUND_IOU]


def _loosen(
    boxes: Float[np.ndarray, "*n 4"], rng: np.random.Generator
) -> Float32[np.ndarray, "*n 4"]:
    """Grow boxes and shift them within that growth, so that a tight fit gives no object away."""
    size = geometry.sizes(boxes)
    slack = size * rng.uniform(0, _MAX_GROWTH - 1, (*size.shape[:-1], 1))
    centre = geometry.centres(boxes) + slack * rng.uniform(-0.5, 0.5, size.shape)
    return geometry.from_centres(centre, size + slack).clip(0, 1).astype(np.float32)
