"""The parts of a path that an annotation file or a listing gives, and the split that it names."""

import re
import unicodedata
from collections.abc import Sequence
from urllib.parse import unquote

from ctxaug_jax.datasets.images.files import IMAGE_SUFFIXES
from ctxaug_jax.datasets.splits.names import is_plain, role


def fold(name: str) -> str:
    """A path whatever its case, slashes, form of accents, or a web address's percent signs."""
    if "%" in name or not name.isascii():
        name = unicodedata.normalize("NFC", unquote(name))
    return name.casefold().replace("\\", "/")


def base_name(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2]


def folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def suffix_of(path: str) -> str:
    """The suffix, in lower case."""
    _, dot, suffix = path.rpartition(".")
    return f".{suffix.lower()}" if dot and "/" not in suffix and "\\" not in suffix else ""


def stem_of(path: str) -> str:
    """The file's name without an image's or an annotation's suffix. Other dots stay."""
    name, suffix = base_name(path), suffix_of(path)
    known = suffix in IMAGE_SUFFIXES or suffix in (".xml", ".json", ".txt")
    return name[: -len(suffix)] if known else name


def split_of_folder(path: str) -> str | None:
    """The innermost folder of a file's path that is named like a split."""
    folders = path.split("/")[-2::-1]
    named = [folder for folder in folders if role(folder)]
    return next(filter(is_plain, named), named[0] if named else None)


def split_of_file(path: str) -> str | None:
    """The split in an annotation file's name, as in `via_train.json`, or else its folder's."""
    words = [word for word in re.split(r"[\W_]+", stem_of(path)) if role(word)]
    return "".join(words) if role(stem_of(path)) else split_of_folder(path)


def split_of_image(path: str) -> list[str]:
    """The split of an image whose annotations name none, if its folder is plainly one."""
    folder = split_of_folder(path)
    return [folder] if folder and is_plain(folder) else []


def shared_start(a: Sequence[str], b: Sequence[str]) -> int:
    pairs = zip(a, b, strict=False)
    return next((n for n, (x, y) in enumerate(pairs) if x != y), min(len(a), len(b)))
