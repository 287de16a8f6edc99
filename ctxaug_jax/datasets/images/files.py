"""Encoded images, in files or in memory: their pixels and their identity."""

import copy
import hashlib
import io
import os
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any, TypeGuard

import cv2
import numpy as np
import PIL.Image
from jaxtyping import Shaped

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.core.limits import check_size
from ctxaug_jax.core.sample import Image, ImageSource, Record, Sample
from ctxaug_jax.datasets.images.headers import ENCODINGS, Header, read_header
from ctxaug_jax.datasets.images.orientation import turn_pixels, turn_size
from ctxaug_jax.datasets.images.pixel_range import PixelRange, fit_range

JPEG_SUFFIXES = (".jpg", ".jpeg", ".jfif")
IMAGE_SUFFIXES = frozenset({*ENCODINGS.values(), *JPEG_SUFFIXES, ".tiff", ".j2k", ".jpeg2000"})
JPEG_QUALITY = 95


_JPEG_END = b"\xff\xd9"
# How version 0.1.0 read deep images. With this range they keep their hashes, so its runs resume.
_ALL_16_BITS = PixelRange(0, 65535)


class StoredImage(ImageSource):
    """An image whose encoded bytes are at hand, so it can be copied without loss."""

    header: Header
    #: How a deep image is mapped to 8 bits. Outside a data set, it is fitted to the image alone.
    pixel_range: PixelRange | None = None

    def __str__(self) -> str:
        return self.name

    @abstractmethod
    def read_bytes(self, start: int = 0) -> bytes:
        """The encoded image, from an offset on."""

    @abstractmethod
    def count_bytes(self) -> int: ...

    def decode(self) -> Image:
        pixels = self.decode_stored(self.read_bytes())
        if self.header.deep:
            pixels = (self.pixel_range or fit_range([pixels])).apply(pixels)
        return turn_pixels(pixels, self.header.orientation)

    def portable_bytes(self) -> bytes | None:
        """The bytes, checked to be whole, if they are fit to be copied as they are."""
        if not self.header.portable:
            return None
        content = self.read_bytes()
        if not (self.header.encoding == "JPEG" and content.endswith(_JPEG_END)):
            self.decode_stored(content)
        return content

    def decode_stored(self, content: bytes) -> Shaped[np.ndarray, "rows columns 3"]:
        """The RGB values as they are stored: not turned, and as deep as they came."""
        try:
            pixels = _decode(content, self.header)
        except OSError, ValueError, RuntimeError, SyntaxError, cv2.error:
            pixels = None
        if pixels is None:
            raise CtxaugError(f"Can't decode the image {self}: it is truncated or corrupt.")
        if pixels.shape[:2] != self.header.size:
            raise CtxaugError(f"The image {self} has changed since its labels were read.")
        return pixels


def _decode(content: bytes, header: Header) -> np.ndarray | None:
    if header.encoding == "AVIF":  # Only some builds of OpenCV have it.
        return np.array(PIL.Image.open(io.BytesIO(content), formats=["AVIF"]).convert("RGB"))
    if header.encoding == "TIFF":
        from ctxaug_jax.datasets.images import tiff  # slow to import, and seldom needed

        if (bands := tiff.decode_bands(content)) is not None:
            return bands
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
    return cv2.imdecode(np.frombuffer(content, np.uint8), flags | cv2.IMREAD_ANYDEPTH * header.deep)


def is_deep(image: ImageSource) -> TypeGuard[StoredImage]:
    return isinstance(image, StoredImage) and image.header.deep


def with_range[SourceT: ImageSource](image: SourceT, pixel_range: PixelRange | None) -> SourceT:
    """The image as it is decoded by a range, which changes only a deep one."""
    if pixel_range is None or not is_deep(image):
        return image
    mapped: Any = copy.copy(image)
    mapped.pixel_range = pixel_range
    return mapped


class ImageFile(StoredImage):
    """An image on disk. Only its header is read until the pixels are asked for."""

    def __init__(self, path: str | Path) -> None:
        # As text, since making a `Path` takes as long as reading a header.
        self._path = str(path if os.path.isabs(path) else Path(path).absolute())  # noqa: PTH117
        self.name = os.path.basename(self._path)  # noqa: PTH119
        self.header = read_header(self._path, str(path))
        self.size = turn_size(self.header.size, self.header.orientation)

    @property
    def path(self) -> Path:
        return Path(self._path)

    def __str__(self) -> str:
        return self._path

    def read_bytes(self, start: int = 0) -> bytes:
        try:
            with self.path.open("rb", buffering=0) as file:
                check_size(file.seek(0, io.SEEK_END), "image", self.path)
                file.seek(start)
                return file.readall()
        except OSError as error:
            raise CtxaugError(f"Can't read the image {self}: {error.strerror}.") from error

    def count_bytes(self) -> int:
        return self.path.stat().st_size


class EncodedImage(StoredImage):
    """An encoded image in memory."""

    def __init__(self, content: bytes, name: str) -> None:
        self.content = content
        self.name = name
        self.header = read_header(content, name)
        self.size = turn_size(self.header.size, self.header.orientation)

    def read_bytes(self, start: int = 0) -> bytes:
        return self.content[start:]

    def count_bytes(self) -> int:
        return len(self.content)


@dataclass(frozen=True)
class AbsentImage(ImageSource):
    """An image that is known only from its labels."""

    name: str = field()
    size: tuple[int, int] = field()

    def decode(self) -> Image:
        raise CtxaugError(f"The image {self.name} is missing.")


class DeferredImage(StoredImage):
    """What `encode_pixels` would give for pixels that are drawn only if they are asked for."""

    def __init__(self, draw: Callable[[], Image], name: str, size: tuple[int, int]) -> None:
        self._draw, self.size = draw, size
        self.name, encoding = _encoded_as(name)
        self.header = Header(size, 1, encoding, rgb=True)

    def read_bytes(self, start: int = 0) -> bytes:
        return encode_pixels(self._draw(), self.name).read_bytes(start)

    def count_bytes(self) -> int:
        return len(self.read_bytes())


def _encoded_as(name: str) -> tuple[str, str]:
    """The name and the encoding of new pixels: JPEG if `name` has such a suffix, or else PNG."""
    path = PurePath(name)
    if path.suffix.lower() in JPEG_SUFFIXES:
        return name, "JPEG"
    return f"{path.stem if path.suffix.lower() in IMAGE_SUFFIXES else name}.png", "PNG"


def encode_pixels(pixels: Image, name: str) -> EncodedImage:
    name, encoding = _encoded_as(name)
    suffix = ENCODINGS[encoding]
    options = [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY] if encoding == "JPEG" else []
    _, content = cv2.imencode(suffix, cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), options)
    return EncodedImage(content.tobytes(), name)


def encode(sample: Sample, name: str) -> Record:
    """Turn a sample into a record whose image is held in memory, under the file name `name`."""
    return Record(file=encode_pixels(sample.image, name), **sample.annotation_fields())


def fingerprint(image: ImageSource) -> str:
    """A hash of an image's content, for cache keys. It costs a read, and no decoding."""
    content = image.read_bytes() if isinstance(image, StoredImage) else image.decode().tobytes()
    if is_deep(image) and image.pixel_range != _ALL_16_BITS:
        content += repr(image.pixel_range).encode()
    return hashlib.sha256(content).hexdigest()[:32]
