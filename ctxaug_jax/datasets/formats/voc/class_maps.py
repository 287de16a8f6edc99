"""VOC's class PNGs on their way out: upright, and with the pasted objects painted in."""

import io
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from threading import Lock

import numpy as np
import PIL.Image

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.core.sample import Record
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.datasets.formats.instance_maps import PALETTE, VOID, open_mask
from ctxaug_jax.datasets.images.orientation import turn_pixels

# A pixel's channels: an index, or a colour.
_Value = tuple[int, ...]

_VOTERS = 20
_BLANK = ((0,), (VOID,), (0, 0, 0), (255, 255, 255), tuple(PALETTE[VOID].tolist()))


class ClassMaps:
    """The PNGs of one folder. No file says which value a class has, so its objects tell."""

    def __init__(self, folder: str, like: Dataset) -> None:
        self.folder, self.like = folder, like
        self._mapped = [one for one in like.records if one.extras and folder in one.extras.image]
        self._values: dict[int, list[_Value]] = {}
        self._lock = Lock()

    def encode(self, record: Record, path: Path, orientation: int) -> bytes:
        if orientation == 1 and not record.pasted.any():
            return path.read_bytes()
        pixels, palette = _read(record, path, orientation)
        for index in np.flatnonzero(record.pasted):
            if (mask := record.masks[index]) is not None:
                bitmap, values = mask.decode(), self._class_values(pixels.shape[2])
                pixels[bitmap.window][bitmap.pixels] = values[record.labels[index]]
        image = PIL.Image.fromarray(pixels if pixels.shape[2] > 1 else pixels[..., 0])
        if palette:
            image.putpalette(palette + PALETTE.ravel().tolist()[len(palette) :])
        content = io.BytesIO()
        image.save(content, "PNG", compress_level=3)
        return content.getvalue()

    def _class_values(self, channels: int) -> list[_Value]:
        """Each class's value. One that no map shows gets a value that no other class has."""
        with self._lock:
            if channels not in self._values:
                known = [
                    self._sync_flags(label, channels) for label in range(len(self.like.classes))
                ]
                table = PALETTE.tolist() if channels > 1 else [[n] for n in range(256)]
                usual = [tuple(value) for value in table[1:VOID]]
                places = [usual.index(one) + 1 for one in known if one in usual]
                spare = iter(usual[max(places, default=0) :])
                self._values[channels] = [one or next(spare, _BLANK[0]) for one in known]
            return self._values[channels]

    def _sync_flags(self, label: int, channels: int) -> _Value | None:
        """The value that most of a class's objects mostly have."""
        votes: Counter[_Value] = Counter()
        for record in [one for one in self._mapped if label in one.labels][:_VOTERS]:
            for pixels in self._pixels_of(record, label):
                values, counts = np.unique(pixels, axis=0, return_counts=True)
                shares = zip(map(tuple, values.tolist()), counts / len(pixels), strict=True)
                votes.update({v: n for v, n in shares if v not in _BLANK and len(v) == channels})
        return votes.most_common(1)[0][0] if votes else None

    def _pixels_of(self, record: Record, label: int) -> Iterator[np.ndarray]:
        """Some of the pixels of each object of a class: in its mask, or else in its box."""
        assert record.extras is not None
        pixels, _ = _read(record, record.extras.image[self.folder], record.extras.orientation)
        for index in np.flatnonzero(record.labels == label):
            if mask := record.masks[index]:
                bitmap = mask.decode()
                inside = pixels[bitmap.window][bitmap.pixels]
            else:
                left, top, right, bottom = record.boxes[index].astype(int)
                inside = pixels[top : bottom + 1, left : right + 1].reshape(-1, pixels.shape[2])
            yield inside[:: len(inside) // 997 + 1]


def _read(record: Record, path: Path, orientation: int) -> tuple[np.ndarray, list[int] | None]:
    """The upright pixels, with an axis of channels, and the palette."""
    image = open_mask(path)
    pixels, palette = turn_pixels(np.atleast_3d(np.array(image)), orientation), image.getpalette()
    if pixels.shape[:2] != record.size:
        raise CtxaugError(
            f"The mask {path} has the size {pixels.shape[:2]}, but its image {record.size}."
        )
    return pixels, palette
