"""Contact sheets of small square images."""

from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

from ctxaug_jax.core.sample import Image
from ctxaug_jax.datasets.images.files import encode_pixels
from ctxaug_jax.reports.drawing import class_colour, draw_boxes
from ctxaug_jax.storage.buckets import AnyPath
from ctxaug_jax.storage.output import write_atomically

Cell = UInt8[np.ndarray, "_ _ 3"]

_SMALLEST_CELL, _GAP = 128, 2


def _enlarged(image: Image) -> UInt8[np.ndarray, "side side 3"]:
    side = max(len(image), _SMALLEST_CELL)
    return cv2.resize(image, (side, side), interpolation=cv2.INTER_NEAREST)


def with_boxes(
    image: Image,
    boxes: Float[np.ndarray, "n 4"],
    labels: Int[np.ndarray, " n"],
    shown: Bool[np.ndarray, " n"],
    *,
    classes: Sequence[str],
) -> UInt8[np.ndarray, "side side 3"]:
    """An image at a readable size, with those of its fractional boxes that are to be `shown`."""
    large, names = _enlarged(image), [classes[label] for label in labels[shown]]
    colours = [class_colour(label) for label in labels[shown].tolist()]
    return draw_boxes(large, boxes[shown] * len(large), names, colours)


def contact_sheet(images: Sequence[Cell], columns: int) -> Image:
    """Images of one size, or their enlargements by `with_boxes`, in rows on white."""
    cells = np.stack([_enlarged(image) for image in images])
    margins = [(0, -len(cells) % columns), (0, _GAP), (0, _GAP), (0, 0)]
    cells = np.pad(cells, margins, constant_values=255)
    side = cells.shape[1]
    return cells.reshape(-1, columns, side, side, 3).swapaxes(1, 2).reshape(-1, columns * side, 3)


def save_sheet(images: Sequence[Cell], columns: int, path: AnyPath) -> None:
    write_atomically(path, encode_pixels(contact_sheet(images, columns), path.name).content)
