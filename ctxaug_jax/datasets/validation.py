"""Checks on labels that would otherwise be silently wrong, wherever the labels come from."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from ctxaug_jax.core.boxes import extent, sizes
from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.core.sample import Sample, check_image

#: Tools let a box hang over the edge, but nothing this far out is a fraction of the image.
MAX_FRACTION = 2


def check_pixels(shapes: Iterable[Any], size: tuple[int, int], where: str) -> None:
    """Refuse the boxes or polygons of one image if they are all fractions of it."""
    fractional = False
    for shape in shapes:
        for value in shape:
            if not value <= MAX_FRACTION:
                return
            fractional = fractional or value % 1 != 0
    if fractional and min(size) > MAX_FRACTION:
        raise CtxaugError(
            f"{where}: the coordinates are normalised to fractions between 0 and 1, but must be "
            "pixels. Multiply them by the image's width and height."
        )


def validate_sample(sample: Sample, classes: int) -> Sample:
    """A sample from a user's own code, with its boxes clipped to the image."""
    check_image(sample.image, f"The image of {sample.id}")
    check_pixels(sample.boxes.tolist(), sample.size, sample.id)
    boxes = np.minimum(sample.boxes.clip(0), extent(sample.size)[None])
    if (empty := ~(sizes(boxes) > 0).all(1)).any():
        raise CtxaugError(
            f"{sample.id}: the box {sample.boxes[empty][0].tolist()} has no area inside the image. "
            "Boxes are [left, top, right, bottom] in pixels."
        )
    if (unknown := (sample.labels < 0) | (sample.labels >= classes)).any():
        raise CtxaugError(
            f"{sample.id}: the label {sample.labels[unknown][0]} is not among the {classes} "
            "classes. Labels count from 0."
        )
    for mask in sample.masks:
        if (frame := getattr(mask, "frame", sample.size)) != sample.size:
            raise CtxaugError(f"{sample.id}: a mask has the shape {frame}, not {sample.size}.")
    return replace(sample, boxes=boxes)
