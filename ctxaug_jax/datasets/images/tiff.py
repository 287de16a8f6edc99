"""The TIFFs of microscopes and satellites: deep samples, extra bands, and pages."""

import io
from typing import IO, Any, cast

import numpy as np
import tifffile
from jaxtyping import Shaped

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.datasets.images.orientation import turn_pixels, turn_size

_ORIENTATION = 0x0112


def describe(file: io.BufferedIOBase, name: str) -> tuple[tuple[int, int], bool]:
    """The upright `(height, width)`, and whether the samples need mapping to 8 bits."""
    with tifffile.TiffFile(cast(IO[bytes], file)) as tiff:
        page: Any = tiff.pages.first
        # A GeoTIFF's overviews and its mask are further pages of the same picture.
        pages = sum(not one.aspage().subfiletype & 0b101 for one in tiff.pages)
        if pages > 1 or page.imagedepth > 1:
            raise CtxaugError(
                f"The image {name} has {max(pages, page.imagedepth)} pages, and nothing says which "
                "are labelled. Save it as one page, grey or RGB."
            )
        if page.samplesperpixel > 4 and page.photometric != tifffile.PHOTOMETRIC.RGB:
            raise CtxaugError(
                f"The image {name} has {page.samplesperpixel} bands, and nothing says which are "
                "red, green and blue. Save it with those three, or with one."
            )
        if page.dtype is None or page.dtype.kind == "c":
            raise CtxaugError(f"The image {name} has samples that are not real numbers.")
        size = turn_size((page.imagelength, page.imagewidth), _orientation(page))
        return size, _is_deep(page)


def decode_bands(content: bytes) -> Shaped[np.ndarray, "height width 3"] | None:
    """The first three bands, or the first thrice, as stored. `None` if OpenCV gets the file right.

    OpenCV takes a fourth band for opacity and multiplies by it, and mixes up deep planar bands.
    """
    with tifffile.TiffFile(io.BytesIO(content)) as tiff:
        page: Any = tiff.pages.first
        if not (_is_deep(page) or page.extrasamples):
            return None
        planes = page.asarray(squeeze=False)[:, 0]  # separate bands, rows, columns, joined bands
        bands = np.moveaxis(planes, 0, -1).reshape(*planes.shape[1:3], -1)
        if page.photometric == tifffile.PHOTOMETRIC.MINISWHITE:  # as in some X-rays
            bands = -bands if bands.dtype.kind == "f" else ~bands
        chosen = [0, 1, 2] if bands.shape[2] > 2 else [0, 0, 0]
        return turn_pixels(bands[..., chosen], _orientation(page))


def _is_deep(page: Any) -> bool:
    return page.bitspersample > 8 or page.dtype.kind == "i"


def _orientation(page: Any) -> int:
    return int(page.tags.valueof(_ORIENTATION, 1))
