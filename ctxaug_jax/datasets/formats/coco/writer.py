"""Writing COCO: `annotations.json` and `images/`."""

import itertools
import json
import logging
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

from ctxaug_jax.core.bitmaps import Mask
from ctxaug_jax.core.sample import Extras, Record
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.datasets.formats.base_writer import Entry, Writer, keypoint_counts, score_of
from ctxaug_jax.datasets.formats.coco.objects import Json, id_key
from ctxaug_jax.datasets.formats.outlines import as_polygons
from ctxaug_jax.datasets.stored_masks import Polygons, RunLengths

logger = logging.getLogger(__name__)

# The formats whose extras are JSON values, and so can be keys of COCO's entries.
_HELD = ("coco", "yolo", "labelme", "via", "cvat", "imagefolder")

# Polygons become arrays as they are parsed, also under keys that are only kept.
_dumps = json.JSONEncoder(separators=(",", ":"), default=lambda ring: ring.ravel().tolist()).encode


def categories(data: Dataset) -> list[Json]:
    pairs = zip(data.category_ids, data.classes, strict=True)
    return [{"id": key, "name": name} for key, name in pairs]


def writes_rle(like: Dataset) -> bool:
    """Many trainers take only polygons, so RLE is for crowds and for input that had it."""
    return like.format in ("coco", "imagefolder") and any(
        isinstance(mask, RunLengths) and not mask.estimated and not crowd
        for record in like.records
        for mask, crowd in zip(record.masks, record.crowd.tolist(), strict=True)
    )


class CocoWriter(Writer):
    """Images and annotations keep their ids, and new ones are numbered after them."""

    title = "COCO"

    def __init__(self, folder: Path, like: Dataset) -> None:
        super().__init__(folder, like)
        self._rle = writes_rle(like)
        self._keypoints = keypoint_counts(like)
        self._read = [record.extras for record in like.records if record.extras]

    def write_entry(self, entry: Entry) -> tuple[str, Json, list[Json]]:
        self.put_image("images", entry)
        record, extras = entry.record, self.extras(entry.record, *_HELD)
        image: Json = {"file_name": entry.name, "height": record.size[0], "width": record.size[1]}
        if record.source is not None:
            image |= {"source": record.source, "donors": list(record.donors)}
        if entry.splits:
            image["splits"] = list(entry.splits)
        image |= {key: value for key, value in extras.image.items() if key not in {"id", *image}}
        if record.source is not None:
            self._update_lvis_keys(image, record)
        return record.id, image, list(self._annotations(record, extras))

    def finish(self, results: Iterator[tuple[str, Json, list[Json]]]) -> None:
        (self.folder / "images").mkdir(exist_ok=True)
        unused = dict(self.like.image_ids)
        # pycocotools sorts ids, so one file can't have both numbers and text.
        kind = str if any(isinstance(key, str) for key in unused.values()) else int
        fresh = _after(unused.values())
        numbers = _after(one.get("id") for extras in self._read for one in extras.objects if one)
        used: set[int | str] = set()
        images, repeats = [], 0
        # Annotations come before images, so that they go to disk as they arrive.
        with (self.folder / "annotations.json").open("w", encoding="ascii", newline="\n") as file:
            file.write(f'{_dumps(self._header())[:-1]},\n"annotations":[')
            for key, image, annotations in results:
                image_id = kind(unused.pop(key) if key in unused else next(fresh))
                images.append(_dumps({"id": image_id, **image}))
                for annotation in annotations:
                    own = annotation.pop("id", None)
                    repeats += own is not None and id_key(own) in used
                    number = next(numbers) if own is None or id_key(own) in used else own
                    file.write(",\n" if used else "\n")
                    file.write(_dumps({"id": number, "image_id": image_id, **annotation}))
                    used.add(id_key(number))
            file.write('],\n"images":[\n' + ",\n".join(images) + "]}\n")
        if repeats:
            logger.warning("%d annotations got new ids, since theirs repeat in the file.", repeats)

    def _header(self) -> Json:
        """The input's other keys. Of several files, the first speaks, and licences add up."""
        header: Json = {}
        described: dict[str, list[Json]] = {}
        licences: dict[str, Any] = {}
        for extras in {id(one.dataset): one for one in self._read}.values():
            if extras.format == "yolo":
                self.lose({k: v for k, v in extras.dataset.items() if k != "kpt_shape"})
            if extras.format != "coco":
                continue
            header = {**extras.dataset, **header}
            for category in extras.dataset["categories"]:
                described.setdefault(str(category.get("name")).strip(), []).append(category)
            if isinstance(own := extras.dataset.get("licenses"), list):
                licences |= {_dumps(licence): licence for licence in own}
        entries = categories(self.like)
        for label, entry in enumerate(entries):
            alike = described.get(entry["name"], [{}])
            given = next((one for one in alike if id_key(one.get("id")) == entry["id"]), alike[0])
            if label in self._keypoints:
                given = {"keypoints": [str(n) for n in range(self._keypoints[label])], **given}
            entry |= {key: value for key, value in given.items() if key not in entry}
        header["licenses"] = list(licences.values()) or header.get("licenses", [])
        return {"categories": [], "info": {}} | header | {"categories": entries}

    def _update_lvis_keys(self, image: Json, record: Record) -> None:
        """A pasted class is no longer absent. If nobody had looked for it, there may be more."""
        pasted, own = (
            {self.like.category_ids[label] for label in record.labels[chosen].tolist()}
            for chosen in (record.pasted, ~record.pasted)
        )
        absent, partial = image.get("neg_category_ids"), image.get("not_exhaustive_category_ids")
        if isinstance(absent, list):
            image["neg_category_ids"] = [key for key in absent if id_key(key) not in pasted]
            if isinstance(partial, list) and self.original(record) is None:
                unchecked = pasted - own - set(map(id_key, absent + partial))
                image["not_exhaustive_category_ids"] = partial + sorted(unchecked)
        if isinstance(url := image.get("coco_url"), str):  # LVIS's loaders take the name from it
            image["coco_url"] = url[: url.rfind("/") + 1] + image["file_name"]

    def _annotations(self, record: Record, extras: Extras) -> Iterator[Json]:
        original = self.original(record)
        unchanged = original is not None and np.array_equal(original.boxes, record.boxes)
        areas = self.like.areas.get(record.id) if unchanged else None
        corners = record.boxes.astype(float).round(3)
        boxes = np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]]).round(3).tolist()
        for index, (box, mask) in enumerate(zip(boxes, record.masks, strict=True)):
            area = _area(mask) if areas is None else float(areas[index])
            marks = {
                "difficult": record.difficult[index],
                "truncated": record.truncated[index],
                "pasted": record.pasted[index],
                "estimated_mask": mask is not None and mask.estimated,
                "pseudo": record.scores[index] is not None,
            }
            annotation = {
                "category_id": self.like.category_ids[record.labels[index]],
                "bbox": box,
                "area": area or round(box[2] * box[3], 6),
                "iscrowd": int(record.crowd[index]),
                **{name: True for name, is_set in marks.items() if is_set},
                **score_of(record, index),
                **self._keypoint_keys(record, index, extras.objects[index] or {}),
                "segmentation": _segmentation(mask, self._rle or bool(record.crowd[index])),
            }
            taken = {"image_id", *annotation, *(["id"] if original is None else [])}
            others = (extras.objects[index] or {}).items()
            yield annotation | {key: value for key, value in others if key not in taken}

    def _keypoint_keys(self, record: Record, index: int, given: Mapping[str, Any]) -> Json:
        if (points := record.keypoints[index]) is None:
            count = self._keypoints.get(int(record.labels[index]))
            if not (count and record.pasted[index]):
                return {}
            points = np.zeros((count, 3))  # Trainers expect them of every object of the class.
        values = [int(one) if one.is_integer() else one for one in points.ravel().tolist()]
        labelled = given.get("num_keypoints", int(np.count_nonzero(points[:, 2])))
        return {"keypoints": values, "num_keypoints": labelled}


def _after(ids: Iterable[Any]) -> Iterator[int]:
    numbers = (key for key in map(id_key, ids) if isinstance(key, int))
    return itertools.count(max(numbers, default=0) + 1)


def _segmentation(mask: Mask | None, as_rle: bool) -> list[list[float]] | Json:
    if mask is not None and as_rle and not isinstance(mask, Polygons):
        runs = mask if isinstance(mask, RunLengths) else RunLengths.encode(mask.decode())
        return {"size": list(runs.frame), "counts": runs.counts}
    if mask is None or (drawn := as_polygons(mask)) is None:
        return []
    traced = drawn.traced_area is not None  # so in whole numbers
    return [(ring.astype(int) if traced else ring).ravel().tolist() for ring in drawn.rings]


def _area(mask: Mask | None) -> int:
    if isinstance(mask, RunLengths):
        return int(coco_mask.area(mask.compressed()))
    if isinstance(mask, Polygons):
        return mask.traced_area or mask.area()
    return 0 if mask is None else mask.decode().area
