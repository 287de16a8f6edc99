"""The files around YOLO's labels: `data.yaml`, and lists of classes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from ctxaug_jax.core.errors import CtxaugError, listed
from ctxaug_jax.core.limits import parse_yaml
from ctxaug_jax.datasets.file_tree import FileTree, read_text
from ctxaug_jax.datasets.paths import base_name
from ctxaug_jax.datasets.splits.names import role

#: Ends the name of a folder whose labels a model made.
PSEUDO_SUFFIX = "_pseudo"

_NAME_FILES = re.compile(r"(?i)((predefined)?_?classes|labels|(class_)?names)\.txt")
# These say where the data is or what its classes are, so output has its own.
_REWRITTEN = ("path", "names", "nc", "splits", "category_ids", "download", "channels")
_NOTHING = ("", "~", "null", "none")


@dataclass(frozen=True)
class YoloConfig:
    """What a `data.yaml` says.

    Attributes:
        path: The file.
        root: Its `path`: the folder that it says the data is in, as written.
        names: The classes by index; empty if it names none.
        sources: Each split's folders and list files, as written.
        category_ids: The classes' COCO ids, in output that came from COCO.
        kpt_shape: The number of keypoints that follow each box, and of the values of each.
        others: Its other keys, which output keeps.
    """

    path: Path
    root: str
    names: dict[int, str]
    sources: dict[str, list[str]]
    category_ids: list[int]
    kpt_shape: tuple[int, int] | None
    others: Mapping[str, Any]


def may_be_yolo(tree: FileTree) -> bool:
    """Whether DATA is a folder or one of YOLO's files, and not some other file beside them."""
    own = tree.files(".yaml", ".yml", ".txt", ".data", ".names")
    return not tree.is_one_file or tree.scope in own


def read_config(tree: FileTree) -> YoloConfig | None:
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
    text = read_text(path, "YAML")
    values = parse_yaml(text, yaml.BaseLoader, path)
    try:
        return _config(path, {key.lower(): value for key, value in values.items()}, text)
    except (AttributeError, TypeError, ValueError) as error:
        raise CtxaugError(
            f"{path} is not a valid YOLO file: `names` must list the classes, or map indices to "
            "them, and each split must be a path or a list of paths."
        ) from error


def _config(path: Path, values: dict[str, Any], text: str) -> YoloConfig:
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
    return YoloConfig(
        path=path,
        root=next(iter(_paths(values.get("path", ""))), "."),
        names=names,
        sources={split: paths for split, value in sources.items() if (paths := _paths(value))},
        category_ids=ids if len(set(ids)) == len(ids) == len(names) else [],
        kpt_shape=parse_kpt_shape(values["kpt_shape"], path) if "kpt_shape" in values else None,
        others=_others(text, values.keys() - {*usual, *_REWRITTEN}, path),
    )


def parse_kpt_shape(value: Any, path: Path) -> tuple[int, int]:
    if not (match := re.fullmatch(r"\W*([1-9]\d{0,3})\W+([23])\W*", str(value))):
        raise CtxaugError(f"{path}: `kpt_shape` must be a number of keypoints, and then 2 or 3.")
    return int(match[1]), int(match[2])


def _others(text: str, keys: set[str], path: Path) -> dict[str, Any]:
    """Some keys' values with their usual types, so that they are written as they came."""
    typed = parse_yaml(text, yaml.SafeLoader, path) if keys else {}
    return {key: value for key, value in typed.items() if str(key).lower() in keys}


def _paths(value: Any) -> list[str]:
    paths = value if isinstance(value, list) else [value]
    return [path.replace("\\", "/") for path in paths if path.lower() not in _NOTHING]


def name_files(tree: FileTree) -> list[str]:
    texts = [path for path in tree.files(".txt") if _NAME_FILES.fullmatch(base_name(path))]
    return [path for path in texts if not tree.images_named(path)] + tree.files(".names", ".labels")


def read_names(path: Path) -> list[str]:
    return [line.strip() for line in read_text(path).split("\n") if line.strip()]
