"""Reading LabelMe: a JSON file of shapes for each image, which may also hold the image."""

import base64
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from ctxaug_jax.core.bitmaps import Bitmap, Mask
from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.core.sample import Extras
from ctxaug_jax.datasets.file_tree import FileTree, read_json
from ctxaug_jax.datasets.formats.fields import declared_size, polygons
from ctxaug_jax.datasets.formats.raw import (
    RawDataset,
    RawImage,
    RawObject,
    SkippedObject,
    unlabelled_images,
)
from ctxaug_jax.datasets.formats.shapes import ellipse, union
from ctxaug_jax.datasets.images.files import EncodedImage
from ctxaug_jax.datasets.paths import base_name, split_of_folder

# The kinds of shape that enclose an area, with the fewest points that each needs.
_AREAS = {
    "rectangle": 2,
    "circle": 2,
    "mask": 2,
    "polygon": 3,
    "oriented_rectangle": 3,
    "rotation": 3,
}
_NOT_OBJECTS = ("", "__ignore__", "_background_")
_IMAGE_KEYS = ("version", "shapes", "imagePath", "imageData", "imageHeight", "imageWidth")
_SHAPE_KEYS = ("label", "points", "shape_type", "mask")


class _Shape(NamedTuple):
    name: str
    kind: str
    points: np.ndarray
    group: str | None
    png: Any
    extras: dict[str, Any]

    @property
    def usable(self) -> bool:
        enough = len(self.points) >= _AREAS.get(self.kind, np.inf)
        return enough and self.name not in _NOT_OBJECTS and bool((abs(self.points) < 1e9).all())


def read_labelme(tree: FileTree) -> RawDataset | None:
    """Read every LabelMe file in scope."""
    labels: dict[str, int] = {}  # filled once every name is known
    names: set[str] = set()
    raw_images = []
    for path in tree.annotations(".json"):
        if not (tree.images_named(path) or tree.mentions(path, rb'"(shapes|imageData)"\s*:')):
            continue
        origin = tree.root / path
        document = read_json(origin)
        if not isinstance(document, dict) or not isinstance(document.get("shapes"), list):
            continue
        shapes = [_shape(entry) for entry in document["shapes"]]
        names.update(shape.name for shape in shapes if shape.usable)
        image, name = tree.find_partner(path, str(document.get("imagePath") or ""))
        raw = RawImage(
            name=image or name,
            origin=origin,
            open=tree.opener(image),
            objects=partial(_objects, shapes, labels, origin),
            declared=declared_size(document.get("imageHeight"), document.get("imageWidth")),
            splits=list(filter(None, [split_of_folder(path)])),
            extras=Extras("labelme", {}, _others(document, _IMAGE_KEYS)),
        )
        if image is None and document.get("imageData"):
            raw.name = f"{path[:-5]}.jpg"
            content = _from_base64(document["imageData"], origin)
            raw.open = partial(EncodedImage, content, base_name(raw.name))
        raw_images.append(raw)
    if not raw_images:
        return None
    labels.update((name, label) for label, name in enumerate(sorted(names)))
    skipped = unlabelled_images(tree, raw_images)
    return RawDataset(
        format="labelme", raw_images=raw_images, classes=list(labels), skipped=skipped
    )


def _others(entry: Mapping[str, Any], known: Sequence[str]) -> dict[str, Any]:
    return {k: v for k, v in entry.items() if k not in known and v not in (None, "", {}, [])}


def _from_base64(text: Any, origin: Path) -> bytes:
    try:
        return base64.b64decode(text.rpartition(",")[2])
    except (AttributeError, ValueError) as error:
        raise CtxaugError(f"{origin}: an embedded image is corrupt.") from error


def _shape(entry: Any) -> _Shape:
    entry = entry if isinstance(entry, dict) else {}
    try:
        points = np.array(entry.get("points"), float).reshape(-1, 2)
    except TypeError, ValueError, OverflowError:
        points = np.zeros((0, 2))
    name, group = entry.get("label"), entry.get("group_id")
    return _Shape(
        name="" if name is None else str(name).strip(),
        kind=str(entry.get("shape_type") or "polygon").lower(),
        points=points,
        group=None if group is None else str(group),
        png=entry.get("mask"),
        extras=_others(entry, _SHAPE_KEYS),
    )


def _objects(
    shapes: Sequence[_Shape], labels: Mapping[str, int], origin: Path, frame: tuple[int, int]
) -> Iterator[RawObject | SkippedObject]:
    groups: dict[tuple[str, str | int], list[_Shape]] = {}
    for index, shape in enumerate(shapes):
        if shape.usable:
            key = (shape.name, index if shape.group is None else shape.group)
            groups.setdefault(key, []).append(shape)
        else:
            yield SkippedObject(f"the {shape.kind!r} shape {shape.name!r}", "it outlines no object")
    for (name, _), parts in groups.items():
        corners = [part.points for part in parts if part.kind == "rectangle"]
        box = None
        if corners:
            box = (*np.vstack(corners).min(0).tolist(), *np.vstack(corners).max(0).tolist())
        yield RawObject(labels[name], box, _mask(parts, origin, frame), extras=parts[0].extras)


def _mask(parts: Sequence[_Shape], origin: Path, frame: tuple[int, int]) -> Mask | None:
    rings = [_ring(part) for part in parts if part.kind not in ("rectangle", "mask")]
    painted = [_painted(part, origin, frame) for part in parts if part.kind == "mask"]
    return union([*filter(None, [polygons(rings, frame)]), *painted])


def _painted(shape: _Shape, origin: Path, frame: tuple[int, int]) -> Bitmap:
    png = np.frombuffer(_from_base64(shape.png, origin), np.uint8)
    window = cv2.imdecode(png, cv2.IMREAD_GRAYSCALE) if png.size else None
    if window is None:
        raise CtxaugError(f"{origin}: the mask of {shape.name!r} is corrupt.")
    pixels = np.zeros(frame, bool)
    points = np.argwhere(window) + shape.points.min(0)[::-1].astype(int)
    pixels[tuple(points[((points >= 0) & (points < frame)).all(1)].T)] = True
    return Bitmap.from_array(pixels)


def _ring(shape: _Shape) -> np.ndarray:
    if shape.kind != "circle":
        return shape.points
    centre, rim = shape.points[:2]
    radius = math.dist(centre, rim)
    return ellipse(centre[0], centre[1], radius, radius)
