"""Reading CVAT's own XML, for images and for the frames of a video."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from ctxaug_jax.core.bitmaps import Bitmap, Mask
from ctxaug_jax.core.sample import Extras
from ctxaug_jax.datasets.file_tree import FileTree
from ctxaug_jax.datasets.formats.fields import declared_size, flag, number, polygons
from ctxaug_jax.datasets.formats.raw import RawDataset, RawImage, RawObject, SkippedObject
from ctxaug_jax.datasets.formats.shapes import ellipse, rotated_box, union
from ctxaug_jax.datasets.formats.xml_files import read_xml, text_at
from ctxaug_jax.datasets.paths import split_of_file, split_of_image, stem_of

_CORNERS = ("xtl", "ytl", "xbr", "ybr")


def read_cvat(tree: FileTree) -> RawDataset | None:
    """Read every CVAT file in scope."""
    labels: dict[str, int] = {}
    raw_images = []
    for path in tree.annotations(".xml"):
        if not tree.mentions(path, rb"<annotations[\s>]"):
            continue
        document = read_xml(tree.root / path, "text")
        images = document.findall("image") or list(_frames(document, tree))
        declared = (text_at(label, "name") for label in document.iterfind("meta//labels/label"))
        used = (_class(shape) for image in images for shape in image if shape.tag != "tag")
        for name in filter(None, (*declared, *used)):
            labels.setdefault(name, len(labels))
        subsets = defaultdict(list)
        for image in images:
            subset = image.get("subset", "default").strip()
            subsets[split_of_file(path) if subset in ("", "default") else subset].append(image)
        for split, members in subsets.items():
            names = [image.get("name", "") for image in members]
            found = tree.find_images(names, path, split)
            raw_images += [
                RawImage(
                    name=file or name,
                    origin=tree.root / path,
                    open=tree.opener(file),
                    objects=partial(_objects, image, labels),
                    declared=declared_size(image.get("height"), image.get("width")),
                    splits=[split] if split else split_of_image(file or ""),
                    extras=Extras("cvat", {}, _tags(image)),
                )
                for image, name, file in zip(members, names, found, strict=True)
            ]
    return (
        RawDataset(format="cvat", raw_images=raw_images, classes=list(labels))
        if raw_images
        else None
    )


def _frames(document: Element, tree: FileTree) -> Iterator[Element]:
    """A video's tracks, as the images that CVAT would have written."""
    if not (tracks := document.findall("track")):
        return
    stems = (stem for stem in map(stem_of, tree.images) if re.fullmatch(r"frame_\d+", stem))
    frames: dict[str, list[Element]] = {stem: [] for stem in stems}
    for track in tracks:
        for shape in (one for one in track if not flag(one.get("outside"))):
            shape.attrib |= {"label": track.get("label", ""), "track_id": track.get("id", "")}
            frames.setdefault(f"frame_{shape.get('frame', ''):0>6}", []).append(shape)
    size = {side: text_at(document, f"meta//original_size/{side}") for side in ("width", "height")}
    for name, shapes in sorted(frames.items()):
        image = Element("image", size, name=name)
        image.extend(shapes)
        yield image


def _class(shape: Element) -> str:
    return shape.get("label", "").strip()


def _tags(image: Element) -> dict[str, Any]:
    return {"tags": tags} if (tags := [_class(tag) for tag in image.findall("tag")]) else {}


def _objects(
    image: Element, labels: Mapping[str, int], frame: tuple[int, int]
) -> Iterator[RawObject | SkippedObject]:
    groups: dict[tuple[str, str | int], list[Element]] = {}
    for index, shape in enumerate(image):
        if shape.tag in ("box", "polygon", "ellipse", "mask") and _class(shape):
            # A group holds the parts of one object, but two boxes are always two objects.
            grouped = shape.tag != "box" and shape.get("group_id", "0") != "0"
            key = _class(shape), shape.attrib["group_id"] if grouped else index
            groups.setdefault(key, []).append(shape)
        elif shape.tag != "tag":
            yield SkippedObject(f"the {shape.tag} {_class(shape)!r}", "it outlines no object")
    for (name, _), parts in groups.items():
        first, box, mask = parts[0], None, None
        extras: dict[str, Any] = {"attributes": _attributes(first)}
        if first.tag != "box":
            mask = union([one for part in parts if (one := _mask(part, frame))])
        else:
            box = tuple(number(first.get(corner)) for corner in _CORNERS)
            if (degrees := number(first.get("rotation"))) % 360 > 0:
                box, extras["rotated_box"] = rotated_box(box, degrees)
        yield RawObject(labels[name], box, mask, extras=extras)


def _attributes(shape: Element) -> dict[str, Any]:
    """As CVAT's own COCO export gives them."""
    values: dict[str, Any] = {
        one.get("name", ""): one.text or "" for one in shape.iter("attribute")
    }
    if track := shape.get("track_id"):
        values["track_id"] = track
    return values | {"occluded": flag(shape.get("occluded"))}


def _mask(shape: Element, frame: tuple[int, int]) -> Mask | None:
    if shape.tag == "ellipse":
        x, y, x_radius, y_radius = (number(shape.get(key)) for key in ("cx", "cy", "rx", "ry"))
        radians = np.radians(number(shape.get("rotation", 0)))
        return polygons([ellipse(x, y, x_radius, y_radius, radians)], frame)
    try:
        if shape.tag == "polygon":
            pairs = [pair.split(",") for pair in shape.get("points", "").strip("; ").split(";")]
            return polygons([np.array(pairs, float).reshape(-1, 2)], frame)
        window = [int(shape.get(key, "")) for key in ("left", "top", "width", "height")]
        return _painted([int(run) for run in shape.get("rle", "").split(",")], window, frame)
    except ValueError:
        return None


def _painted(runs: Sequence[int], window: Sequence[int], frame: tuple[int, int]) -> Bitmap | None:
    """A brush mask: runs along the rows of its window, the first of them empty."""
    left, top, width, height = window
    inside = 0 <= left < left + width <= frame[1] + 1 and 0 <= top < top + height <= frame[0] + 1
    if not inside or min(runs) < 0 or sum(runs) != width * height:
        return None
    pixels = np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(height, width)
    return Bitmap.from_window(pixels[: frame[0] - top, : frame[1] - left], left, top, frame)
