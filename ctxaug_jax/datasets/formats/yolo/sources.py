"""Finding the folders and lists that a YOLO data set's splits name.

A path is first tried as it is written, by Ultralytics' rule. Only one that leads nowhere, as from
another machine, is matched from its end.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from collections.abc import Set as AbstractSet
from itertools import chain
from pathlib import Path

from ctxaug_jax.core.errors import CtxaugError, listed
from ctxaug_jax.datasets.dataset import Skipped
from ctxaug_jax.datasets.file_tree import FileTree
from ctxaug_jax.datasets.formats.yolo.config import YoloConfig, read_names
from ctxaug_jax.datasets.images.files import IMAGE_SUFFIXES
from ctxaug_jax.datasets.paths import (
    base_name,
    fold,
    folder_of,
    split_of_folder,
    stem_of,
    suffix_of,
)
from ctxaug_jax.datasets.splits.names import role


def data_tree(tree: FileTree, config: YoloConfig | None) -> FileTree:
    """The listing that has the config's images and labels, wherever it says that they are."""
    sources = [source for paths in config.sources.values() for source in paths] if config else []
    if not config or not (found := [p for one in sources if (p := _as_written(config, one))]):
        return tree
    root = _root(config)
    found += [image for one in found if one.is_file() for image in _lines_as_written(one).values()]
    if root.resolve().is_relative_to(tree.root.resolve()):
        home, places = tree.root, [root]
    else:  # It may hold much else, so only what is named is listed.
        home, places = root, [*root.glob("*.txt"), *root.glob("*.names")]
    inside = f"{tree.name_of(root)}/".removeprefix("./") if home is tree.root else None
    for path in found:
        name = tree.name_of(path)
        if inside is None or name.startswith(("../", "/")) or not name.startswith(inside):
            places += _with_labels(path)
    if places == [root] and not inside:
        return tree
    return FileTree(home, "", tree.image_folder, places)


def read_splits(
    tree: FileTree, config: YoloConfig | None, skipped: list[Skipped]
) -> dict[str, set[str]]:
    """The images of each split that the config names or, without one, that has a list file."""
    if config is None or not config.sources:
        lists = [path for path in tree.files(".txt") if _is_list(tree, path)]
        splits: dict[str, set[str]] = {stem_of(path): set() for path in lists}
        for path in lists:
            splits[stem_of(path)].update(_listed_images(tree, path, skipped))
        return splits
    splits = {split: set() for split in config.sources}
    written = {
        source: _listed_as(tree, config, source)
        for sources in config.sources.values()
        for source in sources
    }
    for split, sources in config.sources.items():
        for source in sources:
            if (place := written[source]) is None:
                place = _by_ending(tree, config, source)
                # A folder that is gone must not turn into one that another path names.
                place = None if place in written.values() else place
            images = [] if place is None else _images_in(tree, place, skipped)
            splits[split].update(images)
            # Roboflow names a test split whether or not there is one.
            if not images and role(split) != "test" and not tree.image_folder:
                skipped.append(Skipped(str(config.path), repr(source), "it holds no images"))
    return splits


def splits_of(image: str, labels: str, splits: Mapping[str, AbstractSet[str]]) -> list[str]:
    """The splits that list an image or, if none lists any, that of its folder or its labels'."""
    if any(splits.values()):
        return [name for name, images in splits.items() if image in images]
    return list(filter(None, [split_of_folder(image) or split_of_folder(labels)]))


def _root(config: YoloConfig) -> Path:
    """The config's `path`, from its own folder or the working one; or else its own folder.

    A `path` from another machine may end in a folder beside the config that has the sources.
    """
    given = Path(config.root).expanduser()
    home, sources = config.path.parent, [one for paths in config.sources.values() for one in paths]
    endings = (home.joinpath(*given.parts[start:]) for start in range(1, len(given.parts)))
    moved = (place for place in endings if any((place / one).exists() for one in sources))
    return next(place for place in chain([home / given, given], moved, [home]) if place.is_dir())


def _as_written(config: YoloConfig, source: str) -> Path | None:
    root = _root(config)
    # Roboflow's paths start with a `../` too many, which Ultralytics forgives.
    places = (root / Path(source).expanduser(), root / source.removeprefix("../"))
    return next((place for place in places if place.exists()), None)


def _lines_as_written(path: Path) -> dict[str, Path]:
    """The lines of a list that lead to a file, from the list's folder or from anywhere."""
    lines = read_names(path) if path.suffix.lower() == ".txt" else []
    places = {line: path.parent / line.replace("\\", "/") for line in lines}
    return {line: place for line, place in places.items() if os.path.isfile(place)}  # noqa: PTH113


def _with_labels(path: Path) -> list[Path]:
    """A folder or a file of images, and where its labels or masks may be."""
    text = path.absolute().as_posix()
    mirrors = [Path(re.sub(r"(.*)/images(?=/|$)", rf"\1/{n}", text)) for n in ("labels", "masks")]
    if path.is_dir():
        return [path, *mirrors]
    return [path, path.with_suffix(".txt"), mirrors[0].with_suffix(".txt")]


def _listed_as(tree: FileTree, config: YoloConfig, source: str) -> str | None:
    """The list file, or image folder with a closing slash, that a path leads to as written."""
    written = _as_written(config, source)
    if written is None or (tree.image_folder and written.is_dir()):
        return None
    return f"{tree.name_of(written)}{'/' * written.is_dir()}".removeprefix("./")


def _images_in(tree: FileTree, found: str, skipped: list[Skipped]) -> list[str]:
    if suffix_of(found) == ".txt":
        return list(_listed_images(tree, found, skipped))
    outside = () if found.startswith("../") else ("../",)
    return [one for one in tree.images if one.startswith(found) and not one.startswith(outside)]


def _by_ending(tree: FileTree, config: YoloConfig, source: str) -> str | None:
    """The list file, or image folder with a closing slash, that a path from anywhere ends in."""
    own, above = (
        [part for part in fold(path).split("/") if part not in ("", ".", "..")]
        for path in (source, config.root)
    )
    if not own:
        return ""
    parts, home = above + own, folder_of(f"/{tree.name_of(config.path)}")
    folders = {folder_of(image) for image in tree.images}
    places = tree.files(".txt") if suffix_of(source) == ".txt" else _with_parents(folders)
    for start in range(len(parts)):
        # `valid/images` must not shrink to the `images` of another split.
        if start > len(above) and role(parts[start - 1]) and not any(map(role, parts[start:])):
            break
        ending = "/" + "/".join(parts[start:])
        ranks = {
            place: (place.count("/"), base_name(source) not in place)
            for place in places
            if f"/{fold(place)}".rstrip("/").endswith(ending)
        }
        best = [place for place, rank in ranks.items() if rank == min(ranks.values())]
        # With `path: v2`, the `images` in `v1` are other data.
        elsewhere = 0 < len(above) <= start and any(
            f"/{fold(place)}".rstrip("/") != fold(home) + ending for place in best
        )
        if len(best) > 1 or (elsewhere and not tree.image_folder):
            raise CtxaugError(
                f"{config.path} is ambiguous: {source!r} is not where it says, in "
                f"{config.root!r}, but could be {listed(best)}. Correct its `path`."
            )
        if best:
            return best[0]
    return None


def _with_parents(folders: set[str]) -> Sequence[str]:
    paths = [folder.split("/") for folder in folders if folder]
    return sorted({"/".join(path[: n + 1]) + "/" for path in paths for n in range(len(path))})


def _is_list(tree: FileTree, path: str) -> bool:
    if not role(stem_of(path)) or tree.images_named(path):
        return False
    first = read_names(tree.root / path)[:1]
    return any(suffix_of(line) in IMAGE_SUFFIXES or tree.images_named(line) for line in first)


def _listed_images(tree: FileTree, path: str, skipped: list[Skipped]) -> Iterator[str]:
    known = set(tree.images)
    names = {line: tree.name_of(one) for line, one in _lines_as_written(tree.root / path).items()}
    yield from known.intersection(names.values())
    lines = [line for line in read_names(tree.root / path) if names.get(line) not in known]
    for line, found in zip(lines, tree.find_images(lines, path, stem_of(path)), strict=True):
        if found:
            yield found
        else:
            skipped.append(Skipped(str(tree.root / path), repr(line), "the image is missing"))
