"""Reading the VGG Image Annotator: JSON exports and projects of its versions 1 to 3."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ctxaug_jax.core.errors import CtxaugError, listed
from ctxaug_jax.core.sample import Extras
from ctxaug_jax.datasets.file_tree import FileTree, read_json
from ctxaug_jax.datasets.formats.fields import polygons
from ctxaug_jax.datasets.formats.raw import (
    DEFAULT_CLASS,
    RawDataset,
    RawImage,
    RawObject,
    SkippedObject,
)
from ctxaug_jax.datasets.formats.shapes import ellipse, is_closed
from ctxaug_jax.datasets.paths import split_of_file, split_of_image

logger = logging.getLogger(__name__)

_KEYS = rb'"(_via_\w+|regions|shape_attributes|vid_list)"\s*:'
_CLASS_ATTRIBUTES = ("class", "class_name", "label", "category", "type", "object", "name")
_NUMBERS = {
    "rect": ("x", "y", "width", "height"),
    "circle": ("cx", "cy", "r"),
    "ellipse": ("cx", "cy", "rx", "ry", "theta"),
}
_VIA3_SHAPES = {1: "point", 2: "rect", 3: "circle", 4: "ellipse", 6: "polyline", 7: "polygon"}


class _Region(NamedTuple):
    kind: str
    numbers: Sequence[Any]
    attributes: dict[str, str]


class _Image(NamedTuple):
    name: str
    regions: list[_Region]
    attributes: dict[str, str]


def read_via(tree: FileTree) -> RawDataset | None:
    """Read every VIA file in scope."""
    files = {
        path: images
        for path in tree.annotations(".json")
        if tree.mentions(path, _KEYS) and (images := _parse(tree.root / path))
    }
    if not files:
        return None
    regions = [one for images in files.values() for image in images for one in image.regions]
    attribute = _class_attribute(regions, tree.root / next(iter(files)))
    names = {one.attributes.get(attribute, "") for one in regions} if attribute else {DEFAULT_CLASS}
    labels = {name: label for label, name in enumerate(sorted(names - {""}))}
    raw_images = []
    for path, images in files.items():
        split = split_of_file(path)
        found = tree.find_images([image.name for image in images], path, split)
        raw_images += [
            RawImage(
                name=image or name,
                origin=tree.root / path,
                open=tree.opener(image),
                objects=partial(_objects, own, attribute, labels),
                splits=[split] if split else split_of_image(image or ""),
                extras=Extras("via", {}, {"attributes": attributes} if attributes else {}),
            )
            for (name, own, attributes), image in zip(images, found, strict=True)
        ]
    return RawDataset(format="via", raw_images=raw_images, classes=list(labels))


def _parse(path: Path) -> list[_Image]:
    """The file's images; none if the file is not VIA's."""
    document = read_json(path)
    try:
        if "view" in document and "file" in document:
            return _version_3(document)
        if "_via_img_metadata" in document:
            document = document["_via_img_metadata"]
        return [
            _Image(
                str(entry["filename"]),
                [_region(one) for one in _values(entry["regions"]) if one],
                _texts(entry.get("file_attributes") or {}),
            )
            for entry in _values(document)
            if isinstance(entry, dict) and {"filename", "regions"} <= entry.keys()
        ]
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise CtxaugError(f"{path} is not a valid VIA file: a region is malformed.") from error


def _values(entries: Any) -> list[Any]:
    return list(entries.values() if isinstance(entries, dict) else entries or ())


def _region(entry: Mapping[str, Any]) -> _Region:
    shape = {"theta": 0, **entry["shape_attributes"]}
    points = zip(shape.get("all_points_x", ()), shape.get("all_points_y", ()), strict=True)
    kind = str(shape.get("name"))
    numbers = [shape.get(key) for key in _NUMBERS[kind]] if kind in _NUMBERS else list(points)
    return _Region(kind, numbers, _texts(entry.get("region_attributes") or {}))


def _version_3(project: Mapping[str, Any]) -> list[_Image]:
    regions: dict[str, list[_Region]] = {key: [] for key in project["file"]}
    for entry in (one for one in project["metadata"].values() if one["xy"]):
        values = {}
        for key, value in entry["av"].items():
            attribute = project["attribute"][key]
            values[attribute["aname"]] = (attribute.get("options") or {}).get(value, value)
        kind, *numbers = entry["xy"]
        region = _Region(_VIA3_SHAPES.get(kind, "other"), numbers, _texts(values))
        regions[str(project["view"][str(entry["vid"])]["fid_list"][0])].append(region)
    return [_Image(str(project["file"][key]["fname"]), own, {}) for key, own in regions.items()]


def _texts(attributes: Mapping[str, Any]) -> dict[str, str]:
    """The attributes that are filled in. A checkbox's text is its ticked options."""
    texts = {
        key: ", ".join(sorted(filter(value.get, value))) if isinstance(value, dict) else str(value)
        for key, value in attributes.items()
        if value is not None
    }
    return {key: text.strip() for key, text in texts.items() if text.strip()}


def _class_attribute(regions: Sequence[_Region], origin: Path) -> str | None:
    """The attribute that holds the class. VIA leaves that to each project."""
    used = sorted({key for one in regions for key in one.attributes})
    if len(used) < 2:
        return used[0] if used else None
    usual = [key for name in _CLASS_ATTRIBUTES for key in used if key.casefold() == name]
    always = [key for key in used if all(key in one.attributes for one in regions)]
    if not usual and len(always) != 1:
        raise CtxaugError(
            f"{origin}: can't tell which of the region attributes {listed(used)} is the class. "
            "Rename that one to `class`."
        )
    chosen = (usual or always)[0]
    logger.warning("Of the region attributes %s, %r is taken as the class.", listed(used), chosen)
    return chosen


def _objects(
    regions: Sequence[_Region],
    attribute: str | None,
    labels: Mapping[str, int],
    frame: tuple[int, int],
) -> Iterator[RawObject | SkippedObject]:
    for place, (kind, numbers, attributes) in enumerate(regions, 1):
        label = labels.get(attributes.get(attribute, "") if attribute else DEFAULT_CLASS)
        try:
            values = np.array(numbers, float)
            found = _found(label or 0, kind, values, frame)
        except TypeError, ValueError, OverflowError:
            found = None
        others = {key: text for key, text in attributes.items() if key != attribute}
        if label is None:
            yield SkippedObject(f"region {place}", f"its {attribute!r} is not filled in")
        elif found is None:
            yield SkippedObject(f"the {kind!r} region {place}", "it outlines no object")
        else:
            yield found._replace(extras={"attributes": others} if others else None)


def _found(label: int, kind: str, values: np.ndarray, frame: tuple[int, int]) -> RawObject | None:
    if kind == "rect":
        corners = np.sort(values.reshape(2, 2).cumsum(0), axis=0)
        return RawObject(label, corners.ravel().tolist())
    if kind in _NUMBERS:
        ring = ellipse(*(np.append(values, values[2]) if kind == "circle" else values))
    else:
        ring = values.reshape(-1, 2)
        if kind != "polygon" and not (kind == "polyline" and is_closed(ring)):
            return None
    return RawObject(label, None, polygons([ring], frame))
