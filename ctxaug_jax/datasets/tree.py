"""The files under a data set's folder, and finding the images that annotation files name."""

import json
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from ctxaug_jax.datasets.images import IMAGE_SUFFIXES
from ctxaug_jax.datasets.splits import is_plain, role
from ctxaug_jax.errors import CtxaugError
from ctxaug_jax.limits import MAX_DEPTH, check_size, read_limited
from ctxaug_jax.output import MANIFEST

_NOT_DATA = {"__MACOSX", "__pycache__", "node_modules", "site-packages"}
_MASK_FOLDERS = {"segmentationobject", "segmentationclass", "segmentationclassaug"}
_IMAGE_FOLDERS = {"images", "jpegimages"}


def fold(name: str) -> str:
    """A path as Windows or macOS compares it: whatever its case, accents' form or slashes."""
    return unicodedata.normalize("NFC", name).casefold().replace("\\", "/")


def base_name(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2]


def folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def suffix_of(path: str) -> str:
    """The suffix, in lower case."""
    _, dot, suffix = base_name(path).rpartition(".")
    return f".{suffix.lower()}" if dot else ""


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


def read_text(path: Path, kind: str = "text") -> str:
    check_size(path.stat().st_size, kind, path)
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise CtxaugError(f"Can't read {path}: its encoding is not UTF-8. Save it as UTF-8.")
    return text


def read_json(path: Path, object_hook: Callable[[dict[str, Any]], Any] | None = None) -> Any:
    try:
        return json.loads(read_limited(path, "JSON"), object_hook=object_hook)
    except UnicodeDecodeError as error:
        raise CtxaugError(f"Can't read {path}: its encoding is not UTF-8.") from error
    except RecursionError:
        raise CtxaugError(f"{path} is nested too deeply to be read.") from None
    except ValueError as error:
        raise CtxaugError(f"{path} is not valid JSON, or is incomplete: {error}.") from error


class Tree:
    """One listing of a folder, as sorted relative paths with `/`, without hidden files.

    Attributes:
        root: The folder.
        scope: The file or folder under `root` that annotations are taken from; "" for all of it.
            Images and lists of classes are found anywhere under `root`.
    """

    def __init__(self, root: Path, scope: str = "") -> None:
        self.root, self.scope = root, scope
        self.is_one_file = (root / scope).is_file()
        self._by_suffix = defaultdict(list)
        for path in sorted(self._walk(str(root), "", ())):
            self._by_suffix[suffix_of(path)].append(path)

    def files(self, *suffixes: str) -> list[str]:
        return sorted(path for suffix in suffixes for path in self._by_suffix.get(suffix, ()))

    def annotations(self, *suffixes: str) -> list[str]:
        """The files in scope."""
        inside = f"{self.scope}/" if self.scope else ""
        return [p for p in self.files(*suffixes) if p == self.scope or p.startswith(inside)]

    def mentions(self, path: str, pattern: bytes) -> bool:
        """Whether a regular expression is found near the start of a file."""
        with (self.root / path).open("rb") as file:
            # Without its zero bytes, UTF-16 reads as ASCII.
            return re.search(pattern, file.read(1 << 16).replace(b"\0", b"")) is not None

    @cached_property
    def images(self) -> list[str]:
        return [
            path
            for path in self.files(*IMAGE_SUFFIXES)
            if _MASK_FOLDERS.isdisjoint(path.lower().split("/"))
        ]

    def images_named(self, name: str) -> list[str]:
        """The images that have the stem of a name."""
        return self._by_stem.get(fold(stem_of(name)), [])

    def find_images(self, names: Sequence[str], near: str, split: str | None) -> list[str | None]:
        """Find the images that the annotation file `near` names, or `None` where there is none.

        Tools write paths from anywhere, so a name is matched from its end. Among images of one
        name, those in the folder of the annotations' split or nearest to the annotations win.
        """
        places: dict[str, tuple[int, ...]] = {}

        def place(path: str) -> tuple[int, ...]:
            if (folder := folder_of(path)) not in places:
                places[folder] = _closeness(folder, near, split)
            return places[folder]

        found = [self._best(name, near, place) for name in names]
        # An image that its own split's folder lacks is missing, though another split has the name.
        if any(path and place(path)[0] > 0 for path in found):
            return [
                path if path and (place(path)[0] >= 0 or _shared_end(name, path) > 1) else None
                for name, path in zip(names, found, strict=True)
            ]
        return found

    def find_partner(self, path: str, stated: str) -> tuple[str | None, str]:
        """Find the one image that an annotation file is for. Return it, if found, and its name.

        The name that the file states goes stale on renaming, so its own stem comes first.
        """
        same = stem_of(stated) == stem_of(path) and suffix_of(stated) in IMAGE_SUFFIXES
        name, split = base_name(stated) if same else f"{stem_of(path)}.jpg", split_of_folder(path)
        for wanted in (name, stated):
            found = self.find_images([wanted], path, split)[0]
            if found and _closeness(folder_of(found), path, split)[0] >= 0:
                own = f"{path.removesuffix(base_name(path))}{stem_of(found)}{suffix_of(path)}"
                if wanted == name or not (self.root / own).exists():
                    return found, name
        return None, name

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        for path in self.images:
            index[fold(stem_of(path))].append(path)
        return index

    def _best(self, name: str, near: str, place: Callable[[str], tuple[int, ...]]) -> str | None:
        candidates = self.images_named(name)
        if len(candidates) < 2:
            return candidates[0] if candidates else None
        wanted = base_name(name)
        ranks = {
            path: (
                max(_shared_end(name, path), 1),
                place(path)[:2],
                fold(base_name(path)) == fold(wanted),
                place(path),
                base_name(path) == wanted,
                stem_of(path) == stem_of(wanted),
            )
            for path in candidates
        }
        first, second = sorted(candidates, key=ranks.__getitem__, reverse=True)[:2]
        if ranks[first] == ranks[second]:
            raise CtxaugError(
                f"{self.root / near} is ambiguous: {name!r} could be {first!r} or {second!r}."
            )
        return first

    def _walk(self, folder: str, prefix: str, above: tuple[str, ...]) -> Iterator[str]:
        real = os.path.realpath(folder)
        if real in above:  # a link to a folder that holds it
            return
        if len(above) > MAX_DEPTH:
            raise CtxaugError(f"{self.root} has folders nested over the limit of {MAX_DEPTH} deep.")
        try:
            entries = list(os.scandir(folder))
        except PermissionError:
            if self.scope or prefix == "lost+found/":
                return
            raise
        # Earlier output beside the annotations that were named has copies of their images.
        beside = self.scope and not f"{self.scope}/".startswith(prefix)
        if beside and any(entry.name == MANIFEST for entry in entries):
            return
        for entry in entries:
            if entry.name.startswith(".") or entry.name in _NOT_DATA:
                continue
            if entry.is_dir():
                yield from self._walk(entry.path, f"{prefix}{entry.name}/", (*above, real))
            elif entry.is_file() or entry.is_symlink():
                yield prefix + entry.name


def shared_start(a: Sequence[str], b: Sequence[str]) -> int:
    pairs = zip(a, b, strict=False)
    return next((n for n, (x, y) in enumerate(pairs) if x != y), min(len(a), len(b)))


def _shared_end(name: str, path: str) -> int:
    """How many of their last parts two paths share, whatever the files' suffixes."""
    a, b = (fold(one).split("/")[-2::-1] for one in (name, path))
    return 1 + shared_start(a, b)


def _closeness(folder: str, near: str, split: str | None) -> tuple[int, ...]:
    """How well an image folder suits an annotation file. It starts below 0 for another split's."""
    parts, home = fold(folder).split("/"), fold(near).split("/")[:-1]
    shared = shared_start(parts, home)
    if split is None:
        fit = 0
    elif fold(split) in parts:
        fit = 2
    elif role(split) and role(split) in map(role, parts):
        fit = 1
    else:
        fit = -any(map(role, parts[shared:]))
    return (
        fit,
        shared,
        shared_start(parts[::-1], home[::-1]),
        not _IMAGE_FOLDERS.isdisjoint(parts),
        -len(parts) if folder else 0,
    )
