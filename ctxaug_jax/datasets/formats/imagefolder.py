"""Reading Hugging Face's image folders: a `metadata.jsonl` with a line for each image."""

import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.core.limits import parse_yaml
from ctxaug_jax.core.sample import Extras
from ctxaug_jax.datasets.file_tree import FileTree, read_text
from ctxaug_jax.datasets.formats.coco.objects import Json, id_key, pack_rings, read_objects
from ctxaug_jax.datasets.formats.fields import declared_size
from ctxaug_jax.datasets.formats.raw import DEFAULT_CLASS, RawDataset, RawImage
from ctxaug_jax.datasets.formats.yolo.config import name_files, read_names
from ctxaug_jax.datasets.paths import base_name, folder_of, split_of_file, split_of_image

logger = logging.getLogger(__name__)

# The names that data sets on the Hub use for COCO's keys.
_SYNONYMS = {
    "bbox": ("bbox", "bboxes", "boxes", "box"),
    "category_id": ("category_id", "category", "categories", "label", "labels", "class", "classes"),
}


def read_imagefolder(tree: FileTree) -> RawDataset | None:
    """Read every file of metadata in scope that has boxes."""
    paths = [path for path in tree.annotations(".jsonl") if tree.mentions(path, rb'"file_name"')]
    files = {path: list(_rows(tree.root / path)) for path in paths}
    entries = [entry for rows in files.values() for _, own in rows for entry in own]
    if not any("bbox" in entry for entry in entries):
        return None
    classes, labels = _classes(tree, {id_key(entry["category_id"]) for entry in entries})
    images = []
    for path, rows in files.items():
        names = [str(row.pop("file_name")) for row, _ in rows]
        split, home = split_of_file(path), folder_of(path)
        found = tree.find_images([f"{home}/{name}" for name in names], path, split)
        for (row, own), name, image in zip(rows, names, found, strict=True):
            raw = RawImage(
                name=image or name,
                origin=tree.root / path,
                open=tree.opener(image),
                objects=partial(read_objects, own, labels, tree.root / path),
                declared=declared_size(row.pop("height", None), row.pop("width", None)),
                splits=[split] if split else split_of_image(image or ""),
                image_id=id_key(row.pop("image_id")) if "image_id" in row else None,
                extras=Extras("imagefolder", {}, row),
            )
            images.append((raw, own))
    if _are_corners(images):
        logger.warning("The boxes in %s only fit as corners, so they are read as such.", paths[0])
        for entry in entries:
            left, top, right, bottom = entry["bbox"]
            entry["bbox"] = [left, top, right - left, bottom - top]
    return RawDataset(format="imagefolder", raw_images=[raw for raw, _ in images], classes=classes)


def _rows(path: Path) -> Iterator[tuple[Json, list[Json]]]:
    """Each line's own values, and its objects as COCO's annotations."""
    for number, line in enumerate(read_text(path).split("\n"), 1):
        try:
            if line.strip():
                row = json.loads(line)
                _ = row["file_name"]
                yield row, [_annotation(one) for one in _objects(row.pop("objects", None) or [])]
        except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
            raise CtxaugError(
                f"{path}, line {number}, is not valid: expected a JSON object with a `file_name`, "
                "and `objects` that has lists of one length, such as `bbox` and `category`."
            ) from error


def _objects(objects: Any) -> list[Json]:
    if isinstance(objects, list):
        return objects
    # Optional columns are often left empty, but a box needs its class.
    columns = {k: v for k, v in objects.items() if v or (v == [] and k in _SYNONYMS["category_id"])}
    return [dict(zip(columns, one, strict=True)) for one in zip(*columns.values(), strict=True)]


def _annotation(entry: Json) -> Json:
    for key, synonyms in _SYNONYMS.items():
        if used := next((name for name in synonyms if name in entry), None):
            entry[key] = entry.pop(used)
    return pack_rings({"category_id": DEFAULT_CLASS, **entry})


def _classes(tree: FileTree, used: set[int | str]) -> tuple[list[str], dict[int | str, int]]:
    """The classes, and each category's label. Numbers are named by the card or a class list."""
    names = _card_names(tree) or [
        n for one in name_files(tree)[:1] for n in read_names(tree.root / one)
    ]
    if names and all(isinstance(key, int) for key in used):
        return names, {label: label for label in range(len(names))}
    keys = sorted(used, key=lambda key: (isinstance(key, str), key))
    return [str(key) for key in keys], {key: label for label, key in enumerate(keys)}


def _card_names(tree: FileTree) -> list[str]:
    for path in (one for one in tree.files(".md") if base_name(one) == "README.md"):
        if tree.mentions(path, rb"class_label:"):
            front_matter = read_text(tree.root / path).removeprefix("---").partition("\n---")[0]
            card = parse_yaml(front_matter, yaml.BaseLoader, tree.root / path)
            return next(_class_labels(card), [])
    return []


def _class_labels(node: Any, of_objects: bool = False) -> Iterator[list[str]]:
    if isinstance(node, list):
        for child in node:
            yield from _class_labels(child, of_objects)
    elif isinstance(node, dict):
        names = node.get("names")
        if of_objects and isinstance(names, dict | list):
            yield list(map(str, names.values() if isinstance(names, dict) else names))
        of_objects = of_objects or node.get("name") in _SYNONYMS["category_id"]
        yield from _class_labels(list(node.values()), of_objects)


def _are_corners(images: Sequence[tuple[RawImage, Sequence[Mapping[str, Any]]]]) -> bool:
    """Whether the boxes all make sense as `xyxy`, and some run far outside the image as `xywh`."""
    try:
        boxes = [np.array([one["bbox"] for one in own], float).reshape(-1, 4) for _, own in images]
    except LookupError, TypeError, ValueError, OverflowError:
        return False
    if not all((one[:, 2:] > one[:, :2]).all() for one in boxes):
        return False
    overruns = 0
    for (raw, _), one in zip(images, boxes, strict=True):
        if len(one) and (size := raw.declared or (raw.open and raw.open().size)):
            limit = np.array([size[::-1]])
            if (one[:, 2:] > limit + 1).any():
                return False
            overruns += int((one[:, :2] + one[:, 2:] > 1.1 * limit).any(1).sum())
    return overruns > 0.1 * sum(map(len, boxes))
