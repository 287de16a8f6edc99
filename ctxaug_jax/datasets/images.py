"""Encoded images, in files or in memory: their headers, their pixels and their identity."""

import hashlib
import io
import struct
import warnings
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import IO, cast

import cv2
import numpy as np
import PIL.Image

from ctxaug_jax.datasets.orientation import turn_pixels, turn_size
from ctxaug_jax.errors import CtxaugError
from ctxaug_jax.limits import check_size
from ctxaug_jax.sample import Image, ImageSource, Record, Sample

#: The usual suffix of each encoding that can be read, by Pillow's name for it.
ENCODINGS = {"JPEG": ".jpg", "PNG": ".png", "BMP": ".bmp", "WEBP": ".webp", "TIFF": ".tif"}
JPEG_SUFFIXES = (".jpg", ".jpeg", ".jfif")
IMAGE_SUFFIXES = frozenset({*ENCODINGS.values(), *JPEG_SUFFIXES, ".tiff"})
JPEG_QUALITY = 95

_EXIF_ORIENTATION = 0x0112
_JPEG_START, _JPEG_END = b"\xff\xd8", b"\xff\xd9"
_JPEG_FRAMES = {0xFFC0, 0xFFC1, 0xFFC2}
# What may come before the frame: tables, a restart interval, a comment and applications' data.
_JPEG_SEGMENTS = {0xFFC4, 0xFFDB, 0xFFDD, 0xFFFE, *range(0xFFE0, 0xFFF0)}
# Anything larger goes to Pillow, which refuses what is too large to decode safely.
_ORDINARY_PIXELS = 50_000_000


@dataclass(frozen=True, slots=True)
class Header:
    """What an encoded image says of itself. `size` is `(height, width)` before EXIF turns it."""

    size: tuple[int, int]
    orientation: int
    encoding: str
    rgb: bool

    @property
    def portable(self) -> bool:
        """Whether every program reads the bytes as the upright RGB image."""
        return self.rgb and self.orientation == 1


class StoredImage(ImageSource):
    """An image whose encoded bytes are at hand, so it can be copied without loss."""

    header: Header

    def __str__(self) -> str:
        return self.name

    @abstractmethod
    def read_bytes(self, start: int = 0) -> bytes:
        """The encoded image, from an offset on."""

    @abstractmethod
    def count_bytes(self) -> int: ...

    def decode(self) -> Image:
        return turn_pixels(self._decode_stored(self.read_bytes()), self.header.orientation)

    def portable_bytes(self) -> bytes | None:
        """The bytes, checked to be whole, if they are fit to be copied as they are."""
        if not self.header.portable:
            return None
        content = self.read_bytes()
        if not (self.header.encoding == "JPEG" and content.endswith(_JPEG_END)):
            self._decode_stored(content)
        return content

    def _decode_stored(self, content: bytes) -> Image:
        flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
        pixels = cv2.imdecode(np.frombuffer(content, np.uint8), flags) if content else None
        if pixels is None:
            raise CtxaugError(f"Can't decode the image {self}: it is truncated or corrupt.")
        if pixels.shape[:2] != self.header.size:
            raise CtxaugError(f"The image {self} has changed since its labels were read.")
        return pixels


class ImageFile(StoredImage):
    """An image on disk. Only its header is read until the pixels are asked for."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).absolute()
        self.name = self.path.name
        self.header = _read_header(self.path, str(path))
        self.size = turn_size(self.header.size, self.header.orientation)

    def __str__(self) -> str:
        return str(self.path)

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
        self.header = _read_header(content, name)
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
    return hashlib.sha256(content).hexdigest()[:32]


def _read_header(source: Path | bytes, name: str) -> Header:
    try:
        with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file:
            return _plain_jpeg_header(file) or _any_header(file)
    except PIL.Image.DecompressionBombError as error:
        raise CtxaugError(f"The image {name} is too large. {error}") from error
    except (OSError, ValueError, SyntaxError, struct.error) as error:
        cause = getattr(error, "strerror", None) or "it is corrupt, or not a known kind of image"
        raise CtxaugError(f"Can't read the image {name}: {cause}.") from error


def _plain_jpeg_header(file: io.BufferedIOBase) -> Header | None:
    """Skip to the size of an ordinary JPEG. With Pillow, this is most of opening a large set."""
    if file.read(2) != _JPEG_START:
        return None
    while True:
        marker, length, body = struct.unpack(">HH6s", file.read(10))
        if marker in _JPEG_FRAMES:
            bits, height, width, channels = struct.unpack(">BHHB", body)
            ordinary = bits == 8 and 0 < height * width < _ORDINARY_PIXELS
            return Header((height, width), 1, "JPEG", channels == 3) if ordinary else None
        if marker not in _JPEG_SEGMENTS or length < 2 or body.startswith(b"Exif"):
            return None
        file.seek(length - 8, io.SEEK_CUR)


def _any_header(file: io.BufferedIOBase) -> Header:
    with (
        warnings.catch_warnings(action="ignore"),  # about large images and odd metadata
        PIL.Image.open(cast(IO[bytes], file), formats=list(ENCODINGS)) as image,
    ):
        # For a PNG, asking for EXIF data that isn't in the header would decode the pixels.
        turn = image.getexif().get(_EXIF_ORIENTATION, 1) if "exif" in image.info else 1
        return Header(
            size=(image.height, image.width),
            orientation=int(turn) if turn in range(1, 9) else 1,
            encoding="JPEG" if image.format == "MPO" else str(image.format),
            rgb=image.mode == "RGB" and image.format != "TIFF",
        )
