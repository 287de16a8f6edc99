"""What an encoded image says of itself, read without decoding its pixels."""

import io
import struct
import warnings
from dataclasses import dataclass
from typing import IO, cast

import PIL.Image

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.core.limits import MAX_PIXELS

#: The usual suffix of each encoding that can be read, by Pillow's name for it.
ENCODINGS = {
    "JPEG": ".jpg",
    "PNG": ".png",
    "BMP": ".bmp",
    "WEBP": ".webp",
    "TIFF": ".tif",
    "AVIF": ".avif",
    "JPEG2000": ".jp2",
}

_WIDELY_READ = ("JPEG", "PNG", "BMP", "WEBP")
_EXIF_ORIENTATION = 0x0112
_USUAL_HEADER_BYTES = 1024
_JPEG_START, _TIFF_STARTS = b"\xff\xd8", (b"II", b"MM")
_JPEG_FRAMES, _JPEG_COMMENT = {0xFFC0, 0xFFC1, 0xFFC2}, 0xFFFE
# What may come before the frame: tables, a restart interval, a comment and applications' data.
_JPEG_SEGMENTS = {0xFFC4, 0xFFDB, 0xFFDD, _JPEG_COMMENT, *range(0xFFE0, 0xFFF0)}
_JPEG2000_SIZE_SEGMENT = b"\xff\x4f\xff\x51"


@dataclass(frozen=True, slots=True)
class Header:
    """An encoded image's facts.

    Attributes:
        size: `(height, width)` before EXIF turns it.
        orientation: EXIF's, from 1 to 8.
        encoding: A key of `ENCODINGS`.
        rgb: Whether it is 8-bit RGB, in an encoding that every program reads.
        deep: Whether its samples have more than 8 bits.
        comment: A JPEG's or a PNG's.
    """

    size: tuple[int, int]
    orientation: int
    encoding: str
    rgb: bool
    deep: bool = False
    comment: bytes | str = b""

    @property
    def portable(self) -> bool:
        """Whether every program reads the bytes as the upright RGB image."""
        return self.rgb and self.orientation == 1


def read_header(source: str | bytes, name: str) -> Header:
    """The header of the file at a path, or of encoded bytes."""
    try:
        with _open(source) as file:
            if (start := file.read(2)) in _TIFF_STARTS:
                header = _tiff_header(file, name)
            else:
                header = (start == _JPEG_START and _plain_jpeg_header(file)) or _any_header(file)
    except PIL.Image.DecompressionBombError as error:
        raise CtxaugError(f"The image {name} is too large. {error}") from error
    except (OSError, ValueError, LookupError, TypeError, SyntaxError, struct.error) as error:
        cause = getattr(error, "strerror", None) or "it is corrupt, or not a known kind of image"
        raise CtxaugError(f"Can't read the image {name}: {cause}.") from error
    if header.size[0] * header.size[1] > MAX_PIXELS:
        raise CtxaugError(f"The image {name} is too large: the limit is {MAX_PIXELS:,} pixels.")
    return header


def _open(source: str | bytes) -> io.BufferedIOBase:
    if isinstance(source, bytes):
        return io.BytesIO(source)
    return io.BufferedReader(io.FileIO(source), _USUAL_HEADER_BYTES)


def _plain_jpeg_header(file: io.BufferedIOBase) -> Header | None:
    """Skip to the size of an ordinary JPEG. With Pillow, this is most of opening a large set."""
    comment = b""
    while True:
        marker, length, body = struct.unpack(">HH6s", file.read(10))
        if marker in _JPEG_FRAMES:
            bits, height, width, channels = struct.unpack(">BHHB", body)
            if bits != 8 or not height * width:
                return None
            return Header((height, width), 1, "JPEG", channels == 3, False, comment)
        if marker not in _JPEG_SEGMENTS or length < 2 or body.startswith(b"Exif"):
            return None
        if marker == _JPEG_COMMENT and length > 8:
            comment = body + file.read(length - 8)
        else:
            file.seek(length - 8, io.SEEK_CUR)


def _tiff_header(file: io.BufferedIOBase, name: str) -> Header:
    from ctxaug_jax.datasets.images import tiff  # slow to import, and seldom needed

    file.seek(0)
    size, deep = tiff.describe(file, name)
    return Header(size, 1, "TIFF", rgb=False, deep=deep)


def _any_header(file: io.BufferedIOBase) -> Header:
    with (
        warnings.catch_warnings(action="ignore"),  # about large images and odd metadata
        PIL.Image.open(cast(IO[bytes], file), formats=list(ENCODINGS)) as image,
    ):
        # For a PNG, asking for EXIF data that isn't in the header would decode the pixels.
        turn = image.getexif().get(_EXIF_ORIENTATION, 1) if "exif" in image.info else 1
        encoding = "JPEG" if image.format == "MPO" else str(image.format)
        deep = _bits(file, encoding) > 8
        return Header(
            size=(image.height, image.width),
            orientation=int(turn) if turn in range(1, 9) else 1,
            encoding=encoding,
            rgb=image.mode == "RGB" and encoding in _WIDELY_READ and not deep,
            deep=deep,
            comment=image.info.get("comment", b""),
        )


def _bits(file: io.BufferedIOBase, encoding: str) -> int:
    """The bits of a sample. Pillow reports deep colour as plain RGB."""
    file.seek(0)
    if encoding == "JPEG2000":
        start = file.read(1 << 20)
        return (start[start.index(_JPEG2000_SIZE_SEGMENT) + 42] & 0x7F) + 1
    return file.read(25)[24] if encoding == "PNG" else 8
