"""Writing Pascal VOC, with extra tags for what VOC itself has no word for."""

import json
import re
from collections import deque
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from ctxaug_jax.core.bitmaps import Bitmap
from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.core.sample import Extras, Record
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.datasets.formats.base_writer import Entry, UniqueNames, Writer, safe_name, score_of
from ctxaug_jax.datasets.formats.coco.writer import categories
from ctxaug_jax.datasets.formats.fields import number
from ctxaug_jax.datasets.formats.instance_maps import encode_instance_map, read_void
from ctxaug_jax.datasets.formats.outlines import as_polygons
from ctxaug_jax.datasets.formats.voc.class_maps import ClassMaps
from ctxaug_jax.datasets.formats.voc.objects import CORNERS, VOID_PIXELS, WHOLE_MASK, XML_ATTRIBUTES
from ctxaug_jax.datasets.formats.voc.reader import CATEGORIES, CLASS_MAPS, INSTANCE_MAPS
from ctxaug_jax.datasets.images.orientation import turn_box, turn_pixels, turn_size
from ctxaug_jax.datasets.stored_masks import Polygons, RunLengths

_NOT_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")


class VocWriter(Writer):
    """An image is written once, however many lists name it."""

    title = "VOC"

    def __init__(self, folder: Path, like: Dataset) -> None:
        super().__init__(folder, like)
        self._class_maps = [ClassMaps(name, like) for name in CLASS_MAPS]
        self._polygons = like.format == "voc" and any(
            isinstance(mask, Polygons) for record in like.records for mask in record.masks
        )
        self._shared: dict[str, Path] = {}

    def write_entry(self, entry: Entry) -> None:
        record, extras = entry.record, self.extras(entry.record, "voc")
        self._shared.update(extras.dataset)
        if any(points is not None for points in record.keypoints):
            self.lost.add("keypoints")
        self.put_image("JPEGImages", entry)
        segmented = any(mask is not None for mask in record.masks)
        overlapped = self._put_maps(entry, extras, segmented)
        root = _add(Element("annotation"), filename=entry.name)
        _add_extras(root, extras.image, record, extras.orientation)
        if record.source is not None:
            _add_provenance(root, record.source, entry)
        _add(SubElement(root, "size"), width=record.size[1], height=record.size[0], depth=3)
        _add(root, segmented=int(segmented))
        for index, others in enumerate(extras.objects):
            element = _add(SubElement(root, "object"), name=self.like.classes[record.labels[index]])
            if "pose" not in (others or {}):
                _add(element, pose="Unspecified")
            self._describe(element, record, index, overlapped.get(index + 1))
            _add_extras(element, others or {}, record, extras.orientation)
        indent(root, "\t")
        self.put(f"Annotations/{entry.stem}.xml", tostring(root, "unicode") + "\n")

    def _put_maps(self, entry: Entry, extras: Extras, segmented: bool) -> dict[int, Bitmap]:
        """Write the PNGs. Return the masks that the one of instances can't hold whole."""
        record, turn = entry.record, extras.orientation
        for maps in self._class_maps:
            if path := extras.image.get(maps.folder):
                self.put(f"{maps.folder}/{entry.stem}.png", maps.encode(record, path, turn))
        if not segmented:
            return {}
        path = extras.image.get(VOID_PIXELS)
        void = turn_pixels(read_void(path), turn) if path else None
        fits = void is not None and void.shape == record.size
        png, overlapped = encode_instance_map(record.masks, record.size, void if fits else None)
        self.put(f"{INSTANCE_MAPS}/{entry.stem}.png", png)
        return overlapped

    def _describe(self, element: Element, record: Record, index: int, whole: Bitmap | None) -> None:
        mask = record.masks[index]
        marks = {
            "iscrowd": record.crowd[index],
            "pasted": record.pasted[index],
            "estimated_mask": mask is not None and mask.estimated,
            "pseudo": record.scores[index] is not None,
        }
        _add(element, truncated=int(record.truncated[index]))
        difficult = SubElement(element, "difficult")
        difficult.text = str(int(record.difficult[index] or record.crowd[index]))
        if record.crowd[index] and not record.difficult[index]:
            difficult.set("crowd", "1")  # so that VOC's tools don't take it for one object
        _add(element, **{tag: 1 for tag, is_set in marks.items() if is_set})
        _add(element, **score_of(record, index))
        corners = _corners(*record.boxes[index].tolist())
        _add(SubElement(element, "bndbox"), **dict(zip(CORNERS, corners, strict=True)))
        if self._polygons and mask and (drawn := as_polygons(mask)):
            for ring in drawn.rings:
                polygon = SubElement(element, "polygon")
                for n, (x, y) in enumerate((ring + 1).tolist(), 1):
                    _add(polygon, **{f"x{n}": f"{x:.9g}", f"y{n}": f"{y:.9g}"})
        elif whole:
            tag = SubElement(element, WHOLE_MASK, size=str(list(record.size)))
            tag.text = str(RunLengths.encode(whole).counts)

    def finish(self, results: Iterator[None]) -> None:
        deque(results, maxlen=0)
        for name, path in self._shared.items():
            self.put(name, path.read_bytes())
        self.put(CATEGORIES, json.dumps(categories(self.like), indent=1) + "\n")
        names: dict[str, UniqueNames] = {}
        for split, places in self.members.items():
            task, _, name = split.rpartition("/")
            task = safe_name(task or "Main")
            name = names.setdefault(task.casefold(), UniqueNames()).take(name)
            self.put(f"ImageSets/{task}/{name}.txt", "".join(f"{stem}\n" for _, stem in places))


def _add(parent: Element, **children: object) -> Element:
    for tag, value in children.items():
        if _NOT_XML.search(str(value)):
            raise CtxaugError(f"XML can't hold the control character in {value!r}.")
        SubElement(parent, tag).text = str(value)
    return parent


def _add_provenance(root: Element, original: str, entry: Entry) -> None:
    source = root.find("source")
    source = _add(
        SubElement(root, "source") if source is None else source, original=safe_name(original)
    )
    for donor in entry.record.donors:
        _add(source, donor=safe_name(donor))
    for path in root.findall("path"):  # LabelImg's, which some scripts open the image by
        path.text = re.sub(r"[^\\/]*$", lambda _: entry.name, path.text or "", count=1)


def _add_extras(parent: Element, tags: Mapping[str, Any], record: Record, turn: int) -> None:
    """Add the tags that were kept. The boxes of parts are turned upright with the image."""
    parent.attrib |= tags.get(XML_ATTRIBUTES, {})
    kept = [tag.to_element() for some in tags.values() if isinstance(some, list) for tag in some]
    parent.extend(kept)
    for box in (box for element in kept for box in element.iter("bndbox") if turn != 1):
        corners = np.array([number(box.findtext(corner)) for corner in CORNERS]) - (1, 1, 0, 0)
        if np.isfinite(corners).all():
            upright = _corners(*turn_box(corners.tolist(), turn_size(record.size, turn), turn))
            box.clear()
            _add(box, **dict(zip(CORNERS, upright, strict=True)))


def _corners(left: float, top: float, right: float, bottom: float) -> list[int | float]:
    """Whole numbers, which many readers need, unless rounding would leave nothing of the box."""
    digits = 3 if round(left) == round(right) or round(top) == round(bottom) else None
    corners = [round(value, digits) for value in (left, top, right, bottom)]
    return [round(corners[0] + 1, digits), round(corners[1] + 1, digits), *corners[2:]]
