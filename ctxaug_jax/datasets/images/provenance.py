"""What an augmented image was made from, kept in a comment in the image's own file.

There it survives in every format, and wherever the user moves the file when splitting again.
"""

import json
import struct
import zlib
from typing import NamedTuple

_PREFIX = "ctxaug "
_JPEG_START, _JPEG_COMMENT, _JPEG_SEGMENT_BYTES = b"\xff\xd8", b"\xff\xfe", 0xFFFF
_PNG_START, _PNG_HEADER_END = b"\x89PNG", 33


class Provenance(NamedTuple):
    """The stems of the original and of the donors, and how many of the last objects are pasted."""

    source: str
    donors: tuple[str, ...]
    pasted: int


def with_provenance(content: bytes, provenance: Provenance) -> bytes:
    """An encoded JPEG or PNG with the comment. The pixels are untouched."""
    text = (_PREFIX + json.dumps(provenance._asdict())).encode()
    if content.startswith(_PNG_START):
        chunk, place = b"tEXtcomment\0" + text, _PNG_HEADER_END
        added = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    elif content.startswith(_JPEG_START) and len(text) + 2 <= _JPEG_SEGMENT_BYTES:
        place = 4 + int.from_bytes(content[4:6])  # JFIF's or EXIF's segment must stay the first
        added = _JPEG_COMMENT + struct.pack(">H", len(text) + 2) + text
    else:
        return content
    return content[:place] + added + content[place:]


def has_provenance(content: bytes) -> bool:
    return f'{_PREFIX}{{"source"'.encode() in content[: 2 * _JPEG_SEGMENT_BYTES]


def read_provenance(comment: bytes | str) -> Provenance | None:
    text = comment if isinstance(comment, str) else comment.decode("latin-1")
    if not text.startswith(_PREFIX):
        return None
    try:
        facts = json.loads(text.removeprefix(_PREFIX))
        donors = tuple(map(str, facts["donors"]))
        return Provenance(str(facts["source"]), donors, int(facts["pasted"]))
    except ValueError, LookupError, TypeError, OverflowError, RecursionError:
        return None
