"""Giving all the deep images of a data set one range, fitted on those that are learned from."""

import logging
from collections.abc import Iterable
from dataclasses import replace

from ctxaug_jax.core.sample import ImageSource, Record
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.datasets.images.files import is_deep, with_range
from ctxaug_jax.datasets.images.pixel_range import PixelRange, fit_range
from ctxaug_jax.runtime.parallel import thread_map

logger = logging.getLogger(__name__)

_MOST_IMAGES = 128


def range_of(images: Iterable[ImageSource]) -> PixelRange | None:
    """The range of the deep ones, from an even spread of them."""
    deep = [image for image in images if is_deep(image)]
    if not deep:
        return None
    chosen = deep[:: -(-len(deep) // _MOST_IMAGES)]
    return fit_range(thread_map(lambda image: image.decode_stored(image.read_bytes()), chosen))


def with_pixel_range(data: Dataset, pixel_range: PixelRange | None) -> Dataset:
    """The data with every deep image mapped by one range."""

    def mapped(records: Iterable[Record]) -> list[Record]:
        return [replace(one, file=with_range(one.file, pixel_range)) for one in records]

    if pixel_range is None:
        return data
    if not (deep := sum(is_deep(record.file) for record in data.records)):
        return replace(data, pixel_range=pixel_range)
    logger.info("%d images have over 8 bits. Their values %s become 0 to 255.", deep, pixel_range)
    held_out = {name: mapped(part) for name, part in data.held_out.items()}
    return replace(data, records=mapped(data.records), held_out=held_out, pixel_range=pixel_range)
