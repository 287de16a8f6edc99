"""Reading VOC's objects: their boxes, their outlines or instance masks, and their other tags."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from collections.abc import Set as AbstractSet
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from ctxaug_jax.core.bitmaps import Mask
from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.datasets.formats.fields import flag, number, polygons, run_lengths
from ctxaug_jax.datasets.formats.instance_maps import InstanceMask, read_instance_map, read_void
from ctxaug_jax.datasets.formats.raw import RawObject, SkippedObject
from ctxaug_jax.datasets.formats.shapes import rotated_box
from ctxaug_jax.datasets.formats.xml_files import Tag, text_at

CORNERS = ("xmin", "ymin", "xmax", "ymax")
#: A PNG's pixel has one owner, so output also gives an overlapped mask in this tag, as COCO's RLE.
WHOLE_MASK = "whole_mask"
#: Among the other tags, an element's own attributes are under this key.
XML_ATTRIBUTES = "XML attributes"
#: Among an image's, this key has the path of an instance PNG that has void pixels.
VOID_PIXELS = "void pixels"
KNOWN_TAGS = {
    *("name", "bndbox", *CORNERS, "polygon", "difficult", "truncated"),
    *("iscrowd", "pasted", "estimated_mask", WHOLE_MASK),
}


class VocObject(NamedTuple):
    """An `<object>`, with its box and its rings counted from 0."""

    name: str
    box: Sequence[float] | None
    rings: list[np.ndarray]
    flags: list[bool]
    estimated: bool
    whole_mask: Element | None
    extras: dict[str, Any]
    score: float | None


def parse_object(element: Element) -> VocObject:
    crowd = flag(element.findtext("iscrowd"))
    # Our output marks a crowd as difficult too, for other readers, and says so.
    difficult = flag(element.findtext("difficult")) and not element.findall("difficult[@crowd]")
    box = _box(element)
    pseudo = flag(element.findtext("pseudo"))
    extras = other_tags(element, KNOWN_TAGS | {"pseudo", "score"} if pseudo else KNOWN_TAGS)
    if text_at(element, "pose") == "Unspecified":
        del extras["pose"]
    return VocObject(
        text_at(element, "name"),
        box,
        [_ring(polygon) for polygon in element.findall("polygon")],
        [difficult, crowd, flag(element.findtext("truncated")), flag(element.findtext("pasted"))],
        flag(element.findtext("estimated_mask")),
        element.find(WHOLE_MASK),
        extras,
        number(element.findtext("score")) if pseudo else None,
    )


def other_tags(element: Element, known: AbstractSet[str]) -> dict[str, Any]:
    """The children that are not interpreted, by name."""
    tags: dict[str, Any] = {XML_ATTRIBUTES: dict(element.attrib)} if element.attrib else {}
    for child in element:
        if child.tag not in known:
            tags.setdefault(child.tag, []).append(Tag.of(child))
    return tags


def _box(element: Element) -> Sequence[float] | None:
    """The box or, for one that CVAT or roLabelImg rotated, the box around it."""
    if (corners := element.find("bndbox")) is None:
        if (turned := element.find("robndbox")) is None:
            return None
        x, y, w, h, angle = (
            number(turned.findtext(key)) for key in ("cx", "cy", "w", "h", "angle")
        )
        return rotated_box((x - w / 2, y - h / 2, x + w / 2, y + h / 2), math.degrees(angle))[0]
    left, top, right, bottom = (number(corners.findtext(corner)) for corner in CORNERS)
    box: Sequence[float] = (left - 1, top - 1, right, bottom)
    for angle_tag in element.findall("attributes/attribute[name='rotation']/value"):
        if (degrees := number(angle_tag.text)) % 360 > 0:
            box, described = rotated_box(box, degrees)
            angle_tag.text = "0.0"  # or it would be applied again
            SubElement(element, "rotated_box").text = " ".join(map(str, described))
    return box


def _ring(polygon: Element) -> np.ndarray:
    """The points of `<x1><y1>...`, of `<pt><x><y></pt>...`, or of pairs in the text."""
    axes = [
        [number(one.text) for one in polygon.iter() if re.fullmatch(rf"(?i){axis}\d*", one.tag)]
        for axis in "xy"
    ]
    if not axes[0]:
        values = [number(one) for one in re.findall(r"-?[\d.]+", " ".join(polygon.itertext()))]
        axes = [values[::2], values[1::2]]
    return np.column_stack(axes) - 1 if len(axes[0]) == len(axes[1]) else np.zeros((0, 2))


def read_objects(
    objects: Sequence[VocObject],
    labels: Mapping[str, int],
    png: Path | None,
    image_extras: dict[str, Any],
    frame: tuple[int, int],
) -> Iterator[RawObject | SkippedObject]:
    """The objects with their masks. If the PNG has void pixels, `image_extras` notes that."""
    ids: Any = None if png is None else _instance_ids(png, len(objects), frame)
    if png is not None and read_void(png).any():
        image_extras[VOID_PIXELS] = png
    for place, (name, box, rings, flags, estimated, whole, extras, score) in enumerate(objects, 1):
        if not name or not (box or rings):
            yield SkippedObject(f"object {place}", "it has no box" if name else "it has no name")
            continue
        mask: Mask | None = polygons(rings, frame, estimated)
        if mask is None and any(map(len, rings)):
            yield SkippedObject(f"the polygon of {name!r}", "it is malformed")
        # A script that resizes the data passes over our tag, which is then out of date.
        if mask is None and whole is not None and whole.get("size") == str(list(frame)):
            mask = run_lengths((whole.text or "").strip(), frame, estimated)
        if mask is None and png and box and (pixels := ids == place).any():
            left, top, right, bottom = np.nan_to_num(box).clip(0, max(frame)).astype(int)
            # Boxes and masks are drawn apart and differ a little. Another object's mask is far off.
            inside = np.count_nonzero(pixels[top : bottom + 1, left : right + 1])
            if 4 * inside >= np.count_nonzero(pixels):
                mask = InstanceMask(png, place, frame, estimated)
            else:
                yield SkippedObject(f"the mask of {name!r}", "it lies outside the object's box")
        difficult, crowd, truncated, pasted = flags
        yield RawObject(
            labels[name], box, mask, difficult, crowd, truncated, pasted, extras=extras, score=score
        )


def _instance_ids(png: Path, objects: int, frame: tuple[int, int]) -> Any:
    ids = read_instance_map(png)
    if ids.shape != frame:
        raise CtxaugError(f"The mask {png} has the size {ids.shape}, but its image {frame}.")
    if ids.max() > objects:
        raise CtxaugError(
            f"The mask {png} has the instance id {ids.max()}, but its XML file has only "
            f"{objects} objects, so they can't be matched."
        )
    return ids
