"""Mask images, and VOC's among them: a pixel is 0, its object's place in the XML, or void."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
from jaxtyping import Bool, Integer, UInt8

from ctxaug_jax.core.bitmaps import Bitmap, Mask
from ctxaug_jax.core.errors import CtxaugError

VOID = 255


def _palette() -> UInt8[np.ndarray, "256 3"]:
    """VOC's colours: an index's bits are dealt to red, green and blue, from their top bit down."""
    index, colours = np.arange(256)[:, None], np.zeros((256, 3), int)
    for place in range(3):
        colours |= (index >> (3 * place + np.arange(3)) & 1) << (7 - place)
    return colours.astype(np.uint8)


PALETTE = _palette()


@dataclass(frozen=True, eq=False, slots=True)
class InstanceMask(Mask):
    """One object of an instance PNG."""

    path: Path
    number: int
    frame: tuple[int, int]
    estimated: bool = False

    def decode(self) -> Bitmap:
        ids = read_mask_values(self.path)
        return Bitmap.from_window(ids == self.number, 0, 0, ids.shape, self.estimated)


def colour_value(red: Any, green: Any, blue: Any) -> Any:
    """Colours as numbers that no index has. Black is 0."""
    packed = red << 16 | green << 8 | blue
    return packed + (1 << 24) * (packed > 0)


def open_mask(path: Path) -> PIL.Image.Image:
    """A mask's pixels, with one band or as RGB."""
    try:
        with PIL.Image.open(path) as image:
            if image.mode == "1":
                return PIL.Image.fromarray(np.array(image, np.uint8).clip(0, 1))
            return image.convert("RGB") if len(image.getbands()) > 1 else image.copy()
    except (OSError, ValueError, SyntaxError, PIL.Image.DecompressionBombError) as error:
        raise CtxaugError(f"Can't read the mask {path}: it is missing or corrupt.") from error


def read_mask_values(path: Path, in_colour: bool = False) -> Integer[np.ndarray, "height width"]:
    """Each pixel's index, or its `colour_value` if it has none or `in_colour` asks for that.

    The array is shared, and read-only.
    """
    return _read(path, path.stat().st_mtime_ns if path.exists() else 0, in_colour)


def read_instance_map(path: Path) -> Integer[np.ndarray, "height width"]:
    """Each pixel's object, with void as 0."""
    ids = read_mask_values(path)
    if ids.dtype == np.int64:
        raise CtxaugError(f"Can't read the mask {path}: its colours are not VOC's palette.")
    return ids * (ids != VOID) if ids.dtype == np.uint8 else ids


def read_void(path: Path) -> Bool[np.ndarray, "height width"]:
    ids = read_mask_values(path)
    return (ids == VOID) & (ids.dtype == np.uint8)


@lru_cache(maxsize=2)  # An image's objects are decoded one after another.
def _read(path: Path, _modified: int, in_colour: bool) -> Integer[np.ndarray, "height width"]:
    image = open_mask(path)
    if image.mode == "RGB" or (in_colour and image.mode == "P"):
        values = _from_colours(np.array(image.convert("RGB")), in_colour)
    else:
        values = np.array(image.convert("I") if image.mode == "F" else image)
    values.flags.writeable = False
    return values


def _from_colours(
    pixels: UInt8[np.ndarray, "height width 3"], in_colour: bool
) -> Integer[np.ndarray, "height width"]:
    """The indices of a mask that was saved without its palette, as CVAT and image editors do."""
    grey = not in_colour and (pixels == pixels[..., :1]).all()
    if grey and (pixels.max() == VOID or not np.isin(pixels, (64, 128, 192)).any()):
        return pixels[..., 0].copy()
    colours = colour_value(*np.moveaxis(pixels.astype(np.int64), 2, 0))
    codes = colour_value(*PALETTE.T.astype(np.int64))
    if in_colour or not np.isin(colours, codes).all():
        return pixels[..., 0].copy() if grey else colours
    order = np.argsort(codes)
    return order[np.searchsorted(codes, colours, sorter=order)].astype(np.uint8)


def encode_instance_map(
    masks: Sequence[Mask | None], frame: tuple[int, int], void: np.ndarray | None = None
) -> tuple[bytes, dict[int, Bitmap]]:
    """Draw masks as a PNG: with a palette or, for more objects than that holds, with 16 bits.

    Pixels that are `void` and in no mask stay so. Also return, by their number, the masks that
    lost pixels to another.
    """
    ids = np.zeros(frame, np.uint8 if len(masks) < VOID else np.uint16)
    if void is not None and ids.dtype == np.uint8:
        ids[void] = VOID
    bitmaps = {number: mask.decode() for number, mask in enumerate(masks, 1) if mask is not None}
    # A pixel has one owner. Where masks overlap, the smaller is mostly in front: a cup on a table.
    for number, bitmap in sorted(bitmaps.items(), key=lambda item: -item[1].area):
        ids[bitmap.window][bitmap.pixels] = number
    image = PIL.Image.fromarray(ids)
    if ids.dtype == np.uint8:
        image.putpalette(PALETTE.tobytes())
    content = io.BytesIO()
    image.save(content, "PNG", compress_level=3)
    overlapped = {n: one for n, one in bitmaps.items() if (ids[one.window][one.pixels] != n).any()}
    return content.getvalue(), overlapped
