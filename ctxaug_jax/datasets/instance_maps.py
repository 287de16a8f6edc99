"""VOC's instance PNGs, where a pixel is 0, its object's place in the XML from 1, or void."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import PIL.Image
from jaxtyping import Integer, UInt8

from ctxaug_jax.bitmaps import Bitmap, Mask
from ctxaug_jax.errors import CtxaugError

_VOID = 255


def _palette() -> UInt8[np.ndarray, "256 3"]:
    """VOC's colours: an index's bits are dealt to red, green and blue, from their top bit down."""
    index, colours = np.arange(256)[:, None], np.zeros((256, 3), int)
    for place in range(3):
        colours |= (index >> (3 * place + np.arange(3)) & 1) << (7 - place)
    return colours.astype(np.uint8)


@dataclass(frozen=True, eq=False, slots=True)
class InstanceMask(Mask):
    """One object of an instance PNG."""

    path: Path
    number: int
    frame: tuple[int, int]
    estimated: bool = False

    def decode(self) -> Bitmap:
        ids = read_instance_map(self.path)
        return Bitmap.from_window(ids == self.number, 0, 0, ids.shape, self.estimated)


def read_instance_map(path: Path) -> Integer[np.ndarray, "height width"]:
    """Each pixel's object, with void as 0. The array is shared, and read-only."""
    try:
        return _read(path, path.stat().st_mtime_ns)
    except (OSError, ValueError, SyntaxError, PIL.Image.DecompressionBombError) as error:
        raise CtxaugError(f"Can't read the mask {path}: it is missing or corrupt.") from error


@lru_cache(maxsize=2)  # An image's objects are decoded one after another.
def _read(path: Path, _modified: int) -> Integer[np.ndarray, "height width"]:
    with PIL.Image.open(path, formats=["PNG"]) as image:
        ids = np.array(image.convert("RGB") if len(image.getbands()) > 1 else image)
    if ids.ndim == 3:
        ids = _from_colours(ids, path)
    if ids.dtype == bool:
        ids = ids.astype(np.uint8)
    if ids.dtype == np.uint8:
        ids[ids == _VOID] = 0
    ids.flags.writeable = False
    return ids


def _from_colours(
    pixels: UInt8[np.ndarray, "height width 3"], path: Path
) -> UInt8[np.ndarray, "height width"]:
    """The ids of a PNG that was saved without its palette, as CVAT and image editors do."""
    if (pixels == pixels[..., :1]).all() and not np.isin(pixels, (64, 128, 192)).any():
        return pixels[..., 0].copy()
    weights = np.array([1 << 16, 1 << 8, 1])
    colours, codes = pixels @ weights, _palette() @ weights
    if not np.isin(colours, codes).all():
        raise CtxaugError(f"Can't read the mask {path}: its colours are not VOC's palette.")
    order = np.argsort(codes)
    return order[np.searchsorted(codes, colours, sorter=order)].astype(np.uint8)


def encode_instance_map(
    masks: Sequence[Mask | None], frame: tuple[int, int]
) -> tuple[bytes, dict[int, Bitmap]]:
    """Draw masks as a PNG: with a palette or, for more objects than that holds, with 16 bits.

    Also return, by their number, the masks that lost pixels to another.
    """
    ids = np.zeros(frame, np.uint8 if len(masks) < _VOID else np.uint16)
    bitmaps = {number: mask.decode() for number, mask in enumerate(masks, 1) if mask is not None}
    # A pixel has one owner. Where masks overlap, the smaller is mostly in front: a cup on a table.
    for number, bitmap in sorted(bitmaps.items(), key=lambda item: -item[1].area):
        ids[bitmap.window][bitmap.pixels] = number
    image = PIL.Image.fromarray(ids)
    if ids.dtype == np.uint8:
        image.putpalette(_palette().tobytes())
    content = io.BytesIO()
    image.save(content, "PNG", compress_level=3)
    overlapped = {n: one for n, one in bitmaps.items() if (ids[one.window][one.pixels] != n).any()}
    return content.getvalue(), overlapped
