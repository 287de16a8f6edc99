"""Writing Pascal VOC, with extra tags for what VOC itself has no word for."""

import json
import re
from collections import deque
from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ctxaug_jax.bitmaps import Bitmap
from ctxaug_jax.datasets.coco_writer import categories
from ctxaug_jax.datasets.instance_maps import encode_instance_map
from ctxaug_jax.datasets.stored_masks import RunLengths
from ctxaug_jax.datasets.voc import CATEGORIES, CORNERS, WHOLE_MASK
from ctxaug_jax.datasets.writer import Entry, Names, Writer, safe_name
from ctxaug_jax.errors import CtxaugError

_NOT_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")


class VocWriter(Writer):
    """An image is written once, however many lists name it."""

    def write_entry(self, entry: Entry) -> None:
        record = entry.record
        self.put_image("JPEGImages", entry)
        overlapped: dict[int, Bitmap] = {}
        if segmented := any(mask is not None for mask in record.masks):
            png, overlapped = encode_instance_map(record.masks, record.size)
            self.put(f"SegmentationObject/{entry.stem}.png", png)
        root = _add(Element("annotation"), filename=entry.name)
        if record.source is not None:
            _add(SubElement(root, "source"), original=safe_name(record.source))
        _add(SubElement(root, "size"), width=record.size[1], height=record.size[0], depth=3)
        _add(root, segmented=int(segmented))
        for index, mask in enumerate(record.masks):
            marks = {
                "iscrowd": record.crowd[index],
                "pasted": record.pasted[index],
                "estimated_mask": mask is not None and mask.estimated,
            }
            element = _add(
                SubElement(root, "object"),
                name=self.like.classes[record.labels[index]],
                pose="Unspecified",
                truncated=int(record.truncated[index]),
            )
            difficult = SubElement(element, "difficult")
            difficult.text = str(int(record.difficult[index] or record.crowd[index]))
            if record.crowd[index] and not record.difficult[index]:
                difficult.set("crowd", "1")  # so that VOC's tools don't take it for one object
            _add(element, **{tag: 1 for tag, is_set in marks.items() if is_set})
            corners = _corners(*record.boxes[index].tolist())
            _add(SubElement(element, "bndbox"), **dict(zip(CORNERS, corners, strict=True)))
            if whole := overlapped.get(index + 1):
                tag = SubElement(element, WHOLE_MASK, size=str(list(record.size)))
                tag.text = str(RunLengths.encode(whole).counts)
        indent(root, "\t")
        self.put(f"Annotations/{entry.stem}.xml", tostring(root, "unicode") + "\n")

    def finish(self, results: Iterator[None]) -> None:
        deque(results, maxlen=0)
        self.put(CATEGORIES, json.dumps(categories(self.like), indent=1) + "\n")
        names: dict[str, Names] = {}
        for split, places in self.members.items():
            task, _, name = split.rpartition("/")
            task = safe_name(task or "Main")
            name = names.setdefault(task.casefold(), Names()).take(name)
            self.put(f"ImageSets/{task}/{name}.txt", "".join(f"{stem}\n" for _, stem in places))


def _add(parent: Element, **children: object) -> Element:
    for tag, value in children.items():
        if _NOT_XML.search(str(value)):
            raise CtxaugError(f"XML can't hold the control character in {value!r}.")
        SubElement(parent, tag).text = str(value)
    return parent


def _corners(left: float, top: float, right: float, bottom: float) -> list[int | float]:
    """Whole numbers, which many readers need, unless rounding would leave nothing of the box."""
    digits = 3 if round(left) == round(right) or round(top) == round(bottom) else None
    corners = [round(value, digits) for value in (left, top, right, bottom)]
    return [round(corners[0] + 1, digits), round(corners[1] + 1, digits), *corners[2:]]
