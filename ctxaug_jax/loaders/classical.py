"""Colour, zoom-out, crop and flip. A `View` is drawn first, then rendered in one resampling."""

from dataclasses import dataclass
from typing import Annotated

import cv2
import numpy as np
from jaxtyping import Float, Float32, UInt8
from pydantic import Field

from ctxaug_jax.core import boxes as geometry
from ctxaug_jax.core.sample import Image
from ctxaug_jax.core.settings import settings

#: An object counts as being in a view if at least this share of its box is.
MIN_VISIBLE = 0.5

_FILL = (124, 116, 104)  # ImageNet's mean colour, which the networks map to zero
_CROP_TRIES = 32
_TO_YIQ = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]])
_FROM_YIQ = np.linalg.inv(_TO_YIQ)


@settings
class ClassicalSettings:
    """The augmentations of SSD. Its own, stronger zoom-out and crop are 4 and 0.3."""

    colour: Annotated[float, Field(ge=0, le=1.5)] = 1.0
    """Strength of the changes to brightness, contrast, saturation and hue. 1 is SSD's."""
    zoom_out: Annotated[float, Field(ge=1)] = 2.0
    """Half the images are put on a plain canvas up to this many times as wide and high."""
    min_crop: Annotated[float, Field(gt=0, le=1)] = 0.4
    """The least share of the width and of the height that a crop keeps."""
    flip: bool = True
    """Mirror half the images. Turn it off if a class depends on left and right."""


@dataclass(frozen=True, eq=False)
class View:
    """One way to look at an image.

    Attributes:
        window: The part shown, in fractions of the image. It may reach outside the image.
        flip: Whether left and right are swapped.
        colour: An affine map of RGB values.
    """

    window: Float[np.ndarray, "4"]
    flip: bool
    colour: Float[np.ndarray, "3 4"]


def choose_view(
    boxes: Float[np.ndarray, "n 4"], options: ClassicalSettings, rng: np.random.Generator
) -> View:
    """Draw a view that shows at least one of the fractional `boxes`, if there are any."""
    colour = _choose_colour(options.colour, rng)
    flip = bool(rng.random() < 0.5) and options.flip
    zoom = rng.uniform(1, options.zoom_out) if rng.random() < 0.5 else 1.0
    canvas_corner = rng.random(2) * (1 - zoom)
    sizes = zoom * rng.uniform(options.min_crop, 1, (_CROP_TRIES, 2))
    sizes[-1] = zoom  # the whole canvas, which always qualifies
    corners = canvas_corner + rng.random((_CROP_TRIES, 2)) * (zoom - sizes)
    windows = np.concatenate([corners, corners + sizes], axis=1)
    if len(boxes):
        shown = geometry.intersection(windows, boxes) >= MIN_VISIBLE * geometry.area(boxes)
    else:
        image = np.array([[0.0, 0, 1, 1]])
        shown = geometry.intersection(windows, image) >= MIN_VISIBLE * options.min_crop**2
    undistorted = sizes.max(axis=1) <= 2 * sizes.min(axis=1)
    return View(windows[np.argmax(shown.any(axis=1) & undistorted)], flip, colour)


def _choose_colour(strength: float, rng: np.random.Generator) -> Float[np.ndarray, "3 4"]:
    # Each change is made half the time. All four are linear in YIQ, so they make one matrix.
    amounts = strength * rng.uniform(-1, 1, 4) * (rng.random(4) < 0.5)
    brightness, contrast, saturation, hue = amounts * (32, 0.5, 0.5, np.radians(18))
    cos, sin = (1 + saturation) * np.cos(hue), (1 + saturation) * np.sin(hue)
    chroma = np.array([[1, 0, 0], [0, cos, -sin], [0, sin, cos]])
    linear = (1 + contrast) * _FROM_YIQ @ chroma @ _TO_YIQ
    return np.column_stack([linear, np.full(3, brightness - 128 * contrast)])


def render_view(
    image: Image, boxes: Float[np.ndarray, "n 4"], view: View, size: int
) -> tuple[UInt8[np.ndarray, "size size 3"], Float32[np.ndarray, "n 4"]]:
    """The view as a square image, and the pixel `boxes` in fractions of it, not yet clipped."""
    extent = geometry.extent((image.shape[0], image.shape[1]))
    corner, span = np.tile(view.window[:2], 2), np.tile(geometry.sizes(view.window), 2)
    shown = view.window.clip(0, 1)
    # Boxes follow these two rectangles of whole pixels, so rounding puts no label out of place.
    source = _whole_pixels(shown * extent, extent)
    target = _whole_pixels((shown - corner) / span * size, geometry.extent((size, size)))

    left, top, right, bottom = source.astype(int)
    width, height = geometry.sizes(target).astype(int).tolist()
    patch = cv2.transform(resize(image[top:bottom, left:right], (height, width)), view.colour)
    scale = np.tile(geometry.sizes(target) / geometry.sizes(source), 2)
    moved = ((boxes - np.tile(source[:2], 2)) * scale + np.tile(target[:2], 2)) / size

    left, top, right, bottom = target.astype(int)
    canvas = cv2.copyMakeBorder(
        patch, top, size - bottom, left, size - right, cv2.BORDER_CONSTANT, value=_FILL
    )
    if view.flip:
        canvas = cv2.flip(canvas, 1)
        moved = geometry.mirror(moved)
    return canvas, moved.astype(np.float32)


def _whole_pixels(
    box: Float[np.ndarray, "4"], extent: Float[np.ndarray, "4"]
) -> Float[np.ndarray, "4"]:
    start = np.minimum(box[:2].round(), extent[:2] - 1)
    return np.concatenate([start, np.maximum(box[2:].round(), start + 1)])


def resize(image: Image, size: tuple[int, int]) -> UInt8[np.ndarray, "rows columns 3"]:
    """Stretch to `(height, width)`, skipping no source pixel, which would alias."""
    height, width = size
    # Bilinear up to a whole multiple of the size, then a box filter: OpenCV's area filter is
    # several times slower at any other ratio.
    multiple = int(np.ceil(max(image.shape[0] / height, image.shape[1] / width) / 2))
    larger = cv2.resize(image, (width * multiple, height * multiple))
    if multiple == 1:
        return larger
    return cv2.resize(larger, (width, height), interpolation=cv2.INTER_AREA)
