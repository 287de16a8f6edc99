"""The files around YOLO's labels: class names, and which images are in which split."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from ctxaug_jax.datasets.dataset import Skipped
from ctxaug_jax.datasets.images import IMAGE_SUFFIXES
from ctxaug_jax.datasets.splits import listed, role
from ctxaug_jax.datasets.tree import Tree, base_name, fold, folder_of, read_text, stem_of, suffix_of
from ctxaug_jax.errors import CtxaugError
from ctxaug_jax.limits import parse_yaml

_NAME_FILES = ("classes.txt", "_classes.txt", "labels.txt", "names.txt", "predefined_classes.txt")
_NOTHING = ("", "~", "null", "none")


@dataclass(frozen=True)
class Config:
    """What a `data.yaml` says.

    Attributes:
        path: The file.
        root: The folder that it says the data is in.
        names: The classes by index; empty if it names none.
        sources: Each split's folders and list files, as written.
        category_ids: The classes' COCO ids, in output that came from COCO.
        keypoints: Whether each row is a box followed by keypoints.
    """

    path: Path
    root: Path
    names: dict[int, str]
    sources: dict[str, list[str]]
    category_ids: list[int]
    keypoints: bool


def read_config(tree: Tree) -> Config | None:
    paths = [
        path
        for path in tree.files(".yaml", ".yml")
        if path == tree.scope
        or tree.mentions(path, rb"""(?im)(^|[\s{\xbf"'])(names|nc)["']?\s*:""")
    ]
    if not paths:
        return None
    ranks = {p: (p != tree.scope, p.count("/"), base_name(p) != "data.yaml") for p in paths}
    best = [path for path in paths if ranks[path] == min(ranks.values())]
    if len(best) > 1:
        raise CtxaugError(f"{tree.root} has several YOLO files: {listed(best)}. Name one of them.")
    path = tree.root / best[0]
    # Every value stays text, so that classes called `no` or `010` keep their names.
    values = parse_yaml(read_text(path, "YAML"), yaml.BaseLoader, path)
    try:
        return _config(path, {key.lower(): value for key, value in values.items()})
    except (AttributeError, TypeError, ValueError) as error:
        raise CtxaugError(
            f"{path} is not a valid YOLO file: `names` must list the classes, or map indices to "
            "them, and each split must be a path or a list of paths."
        ) from error


def _config(path: Path, values: dict[str, Any]) -> Config:
    given = values.get("names") or []
    if isinstance(given, str):
        if not (path.parent / given).is_file():
            raise CtxaugError(f"{path}: `names` must be a list, or a file that holds one.")
        given = read_names(path.parent / given)
    pairs = given.items() if isinstance(given, dict) else enumerate(given)
    names = dict(sorted((int(index), name.strip() or str(index)) for index, name in pairs))
    if names and values.get("nc") and int(values["nc"]) != len(names):
        raise CtxaugError(f"{path}: `nc` is {values['nc']}, but {len(names)} classes are named.")
    # Our own output lists every split under `splits`, and Ultralytics's keys repeat some of them.
    own = values["splits"] if isinstance(values.get("splits"), dict) else {}
    usual = {key: value for key, value in values.items() if role(key) and key.isalpha()}
    sources = {**own, **{key: value for key, value in usual.items() if value not in own.values()}}
    ids = [int(key) for key in values.get("category_ids") or ()]
    return Config(
        path=path,
        root=path.parent / Path(values.get("path") or ".").expanduser(),
        names=names,
        sources={split: paths for split, value in sources.items() if (paths := _paths(value))},
        category_ids=ids if len(set(ids)) == len(ids) == len(names) else [],
        keypoints="kpt_shape" in values,
    )


def _paths(value: Any) -> list[str]:
    paths = value if isinstance(value, list) else [value]
    return [path.replace("\\", "/") for path in paths if path.lower() not in _NOTHING]


def name_files(tree: Tree) -> list[str]:
    texts = [path for path in tree.files(".txt") if base_name(path).lower() in _NAME_FILES]
    return [path for path in texts if not tree.images_named(path)] + tree.files(".names", ".labels")


def read_names(path: Path) -> list[str]:
    return [line.strip() for line in read_text(path).split("\n") if line.strip()]


def data_tree(tree: Tree, config: Config) -> Tree:
    """The listing that has the config's images, which is another if they are not beside it."""
    sources = [source for paths in config.sources.values() for source in paths]
    if any(_locate(tree, source) is not None for source in sources):
        return tree
    found = [path.resolve() for source in sources if (path := config.root / source).exists()]
    homes = [re.sub(r"[\\/]images([\\/].*)?$|[\\/][^\\/]*\.txt$", "", str(path)) for path in found]
    return Tree(Path(os.path.commonpath(homes))) if homes else tree


def read_splits(tree: Tree, config: Config | None, skipped: list[Skipped]) -> dict[str, set[str]]:
    """The images of each split that the config names or, without one, that has a list file."""
    if config is None or not config.sources:
        lists = [path for path in tree.files(".txt") if _is_list(tree, path)]
        splits: dict[str, set[str]] = {stem_of(path): set() for path in lists}
        for path in lists:
            splits[stem_of(path)].update(_listed_images(tree, path, skipped))
        return splits
    splits = {split: set() for split in config.sources}
    for split, sources in config.sources.items():
        for source in sources:
            if (found := _locate(tree, source)) is None:
                if role(split) != "test":  # Roboflow names one whether or not there is one
                    skipped.append(Skipped(str(config.path), repr(source), "it holds no images"))
            elif suffix_of(found) == ".txt":
                splits[split].update(_listed_images(tree, found, skipped))
            else:
                splits[split].update(image for image in tree.images if image.startswith(found))
    return splits


def _locate(tree: Tree, source: str) -> str | None:
    """The list file, or image folder with a closing slash, that a path from anywhere ends in."""
    parts = [part for part in fold(source).split("/") if part not in ("", ".", "..")]
    if not parts:
        return "" if tree.images else None
    folders = {folder_of(image) for image in tree.images}
    places = tree.files(".txt") if suffix_of(source) == ".txt" else _with_parents(folders)
    for start in range(len(parts)):
        # `valid/images` must not shrink to the `images` of another split.
        if start and role(parts[start - 1]) and not any(map(role, parts[start:])):
            break
        ending = "/" + "/".join(parts[start:])
        if matches := [place for place in places if f"/{fold(place)}".rstrip("/").endswith(ending)]:
            return min(
                matches, key=lambda place: (place.count("/"), base_name(source) not in place)
            )
    return None


def _with_parents(folders: set[str]) -> Sequence[str]:
    paths = [folder.split("/") for folder in folders if folder]
    return sorted({"/".join(path[: n + 1]) + "/" for path in paths for n in range(len(path))})


def _is_list(tree: Tree, path: str) -> bool:
    if not role(stem_of(path)) or tree.images_named(path):
        return False
    return any(suffix_of(line) in IMAGE_SUFFIXES for line in read_names(tree.root / path)[:1])


def _listed_images(tree: Tree, path: str, skipped: list[Skipped]) -> Iterator[str]:
    lines = read_names(tree.root / path)
    for line, found in zip(lines, tree.find_images(lines, path, stem_of(path)), strict=True):
        if found:
            yield found
        else:
            skipped.append(Skipped(str(tree.root / path), repr(line), "the image is missing"))
