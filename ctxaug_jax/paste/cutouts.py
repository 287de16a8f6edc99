"""Cut-outs: objects with transparent surroundings, from labelled images or the user's PNGs."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Int, UInt8
from PIL import Image, ImageOps

from ctxaug_jax.core.bitmaps import Bitmap
from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.core.sample import Record
from ctxaug_jax.paste.blending import OPAQUE, Rgba
from ctxaug_jax.paste.keypoints import Keypoints, relative_to
from ctxaug_jax.paste.selection import RejectReason, Truncation, select_objects

# Background removers leave a haze of alphas this low all over the canvas.
_HAZE = 8
_RIM = 0.015  # of the object's size


class CutoutSource(NamedTuple):
    """Where a cut-out is from: an image's id and the object's index, or the name of a PNG file."""

    image: str
    object_index: int | None = None

    @property
    def name(self) -> str:
        """What the report shows and `exclude` takes. Objects count from 1."""
        return self.image if self.object_index is None else f"{self.image}#{self.object_index + 1}"


@dataclass(frozen=True, eq=False)
class Cutout:
    """One object.

    Attributes:
        pixels: Transparent around it.
        label: Its class.
        source: Where it is from.
        cut: The sides that the frame cut off.
        estimated: Whether its mask was estimated from its box.
        fallback: Whether it is occluded or truncated, and serves a class that has nothing better.
        keypoints: Its own, if it has any, with x and y in fractions of `pixels`.
    """

    pixels: Rgba
    label: int
    source: CutoutSource
    cut: Truncation = Truncation.NONE
    estimated: bool = False
    fallback: bool = False
    keypoints: Keypoints | None = None


def cut_out(
    record: Record, indices: list[int], min_sizes: Int[np.ndarray, " classes"]
) -> list[Cutout | tuple[int, RejectReason]]:
    """Cut out some of an image's objects, or give their labels and reject reasons.

    The image is decoded only if one is any good.
    """
    image = None
    results: list[Cutout | tuple[int, RejectReason]] = []
    for index, result in zip(indices, select_objects(record, indices, min_sizes), strict=True):
        if isinstance(result, RejectReason):
            results.append((int(record.labels[index]), result))
        else:
            image = record.file.decode() if image is None else image
            results.append(cut_object(record, image, index, *result))
    return results


def cut_object(
    record: Record,
    image: UInt8[np.ndarray, "height width 3"],
    index: int,
    mask: Bitmap,
    cut: Truncation,
) -> Cutout:
    mask = _shaved(mask, cut) if mask.estimated else mask
    label, source = int(record.labels[index]), CutoutSource(record.id, index)
    points = record.keypoints[index]
    points = None if points is None else relative_to(points, mask.box.tolist())
    return Cutout(extract_rgba(image, mask), label, source, cut, mask.estimated, keypoints=points)


def extract_rgba(image: UInt8[np.ndarray, "height width 3"], mask: Bitmap) -> Rgba:
    """A mask's window of an image, transparent outside the mask."""
    pixels = cv2.cvtColor(image[mask.window], cv2.COLOR_RGB2RGBA)
    pixels[..., 3] = mask.pixels * np.uint8(255)
    return pixels


def _shaved(mask: Bitmap, cut: Truncation) -> Bitmap:
    """An estimate less its rim, where a fringe of the old background would show."""
    reach = round(_RIM * math.sqrt(mask.area))
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * reach + 1, 2 * reach + 1))
    core = cv2.erode(mask.pixels.view(np.uint8), disc, borderValue=int(cut != Truncation.NONE))
    shaved = Bitmap.from_window(core.view(bool), mask.left, mask.top, mask.frame, estimated=True)
    # A thin object is all rim.
    return shaved if shaved.area > 0.85 * mask.area else mask


def read_cutout(path: Path, label: int, name: str) -> Cutout:
    """Read a PNG with transparency, and trim it to the object."""
    try:
        with Image.open(path) as file:
            transparent = file.has_transparency_data
            pixels = np.array(ImageOps.exif_transpose(file).convert("RGBA"))
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise CtxaugError(f"Can't read the cut-out {path}: {error}") from error
    if not transparent:
        raise CtxaugError(f"{path} has no transparency, so its background would be pasted too.")
    if pixels[..., 3].max() < OPAQUE:
        raise CtxaugError(f"{path} is transparent all over.")
    pixels = pixels[Bitmap.from_array(pixels[..., 3] > _HAZE).window]
    return Cutout(_spread_colours(pixels), label, CutoutSource(name))


def _spread_colours(pixels: Rgba) -> Rgba:
    """Give each clear pixel the nearest colour, or resizing would mix what it hid into the edge."""
    clear = pixels[..., 3] <= _HAZE
    _, nearest = cv2.distanceTransformWithLabels(
        clear.view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    spread = pixels[~clear][nearest.astype(int) - 1]
    spread[clear, 3] = 0
    return spread
