"""The files under a data set's folder, and finding the images that annotation files name."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.core.limits import MAX_DEPTH, check_size, read_limited
from ctxaug_jax.datasets.images.files import IMAGE_SUFFIXES, ImageFile
from ctxaug_jax.datasets.mask_files import find_masks
from ctxaug_jax.datasets.paths import (
    base_name,
    fold,
    folder_of,
    shared_start,
    split_of_folder,
    stem_of,
    suffix_of,
)
from ctxaug_jax.datasets.splits.names import is_plain, role
from ctxaug_jax.storage.output import MANIFEST

_NOT_DATA = {"__MACOSX", "__pycache__", "node_modules", "site-packages"}
_VOC_MASKS = re.compile(r"(?i)(^|/)Segmentation(Object|Class|ClassAug)/")
_IMAGE_FOLDERS = {"images", "jpegimages"}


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


class FileTree:
    """One listing of a folder, as sorted relative paths with `/`, without hidden files.

    Attributes:
        root: The folder.
        scope: The file or folder under `root` that annotations are taken from; "" for all of it.
            Images and lists of classes are found anywhere under `root`.
        image_folder: Where the images are instead, if they are apart. They are listed as if that
            folder were `images` in `root`.
    """

    def __init__(
        self,
        root: Path,
        scope: str = "",
        image_folder: Path | None = None,
        places: Iterable[Path] | None = None,
    ) -> None:
        """List `root` or, if they are given, the files and folders `places`, inside it or not."""
        self.root, self.scope, self.image_folder = root, scope, image_folder
        self.is_one_file = (root / scope).is_file()
        self._prefix = os.path.abspath(root).rstrip(os.sep) + os.sep  # noqa: PTH100
        self._home = str(root.absolute())
        paths: set[str] = set()
        for place in [root] if places is None else places:
            name = self.name_of(place)
            if place.is_dir():
                paths.update(self._walk(str(place), f"{name}/".removeprefix("./"), ()))
            elif place.is_file():
                paths.add(name)
        self.by_suffix = defaultdict(list)
        for path in sorted(paths):
            self.by_suffix[suffix_of(path)].append(path)
        self._apart: dict[str, Path] = {}
        if image_folder is not None:
            own = image_folder.resolve().name
            home = f"images/{own}" if is_plain(own) else "images"
            names = FileTree(image_folder).files(*IMAGE_SUFFIXES)
            self._apart = {f"{home}/{name}": image_folder / name for name in names}

    def name_of(self, path: Path) -> str:
        """What a file or a folder is listed as. One outside `root` starts with `..`."""
        plain = os.path.abspath(path)  # noqa: PTH100 (links inside the data set keep their names)
        if (plain + os.sep).startswith(self._prefix):
            return plain[len(self._prefix) :].replace(os.sep, "/") or "."
        root, real = self.root.resolve(), path.resolve()
        return Path(os.path.relpath(real, root) if real.drive == root.drive else real).as_posix()

    def locate(self, image: str) -> Path:
        return self._apart.get(image) or self.root / image

    def opener(self, image: str | None) -> Callable[[], ImageFile] | None:
        """What opens an image that was found."""
        if not image:
            return None
        return partial(ImageFile, self._apart.get(image) or os.path.join(self._home, image))  # noqa: PTH118

    def files(self, *suffixes: str) -> list[str]:
        return sorted(path for suffix in suffixes for path in self.by_suffix.get(suffix, ()))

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
    def masks(self) -> list[str]:
        """The image files that label others."""
        photos, others = self._image_files
        found = find_masks(photos, self.locate, others)
        return sorted(found.union(filter(_VOC_MASKS.search, photos + others)))

    @cached_property
    def images(self) -> list[str]:
        masks = set(self.masks)
        return [path for path in self._image_files[0] if path not in masks]

    @cached_property
    def _image_files(self) -> tuple[list[str], list[str]]:
        """Those where the images are, and those that are only with the labels."""
        own = self.files(*IMAGE_SUFFIXES)
        if self.image_folder is None:
            return own, []
        inside = f"{self.name_of(self.image_folder)}/".removeprefix("./")
        return list(self._apart), [one for one in own if not one.startswith((inside, "images/"))]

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
