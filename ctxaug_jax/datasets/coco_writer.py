"""Writing COCO: `annotations.json` and `images/`."""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

from ctxaug_jax.bitmaps import Mask
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.datasets.stored_masks import Polygons, RunLengths
from ctxaug_jax.datasets.writer import Entry, Writer
from ctxaug_jax.sample import Record

Json = dict[str, Any]

_dumps = json.JSONEncoder(separators=(",", ":")).encode


def categories(data: Dataset) -> list[Json]:
    pairs = zip(data.category_ids, data.classes, strict=True)
    return [{"id": key, "name": name} for key, name in pairs]


class CocoWriter(Writer):
    """Images keep their ids, and new ones are numbered after them."""

    def __init__(self, folder: Path, like: Dataset) -> None:
        super().__init__(folder, like)
        self._originals = {record.id: record for record in like.records}

    def write_entry(self, entry: Entry) -> tuple[str, Json, list[Json]]:
        self.put_image("images", entry)
        record = entry.record
        image: Json = {"file_name": entry.name, "height": record.size[0], "width": record.size[1]}
        if record.source is not None:
            image["source"] = record.source
        if entry.splits:
            image["splits"] = list(entry.splits)
        return record.id, image, list(self._annotations(record))

    def finish(self, results: Iterator[tuple[str, Json, list[Json]]]) -> None:
        (self.folder / "images").mkdir(exist_ok=True)
        unused = dict(self.like.image_ids)
        # pycocotools sorts ids, so one file can't have both numbers and text.
        kind = str if any(isinstance(key, str) for key in unused.values()) else int
        last = max((int(key) for key in unused.values() if str(key).isdecimal()), default=0)
        fresh, numbers = itertools.count(last + 1), itertools.count(1)
        images = []
        # Annotations come before images, so that they go to disk as they arrive.
        with (self.folder / "annotations.json").open("w", encoding="ascii", newline="\n") as file:
            file.write(f'{{"info":{{}},"licenses":[],"categories":{_dumps(categories(self.like))}')
            file.write(',\n"annotations":[')
            for key, image, annotations in results:
                image_id = kind(unused.pop(key) if key in unused else next(fresh))
                images.append(_dumps({"id": image_id, **image}))
                for annotation, number in zip(annotations, numbers, strict=False):
                    file.write("\n" if number == 1 else ",\n")
                    file.write(_dumps({"id": number, "image_id": image_id, **annotation}))
            file.write('],\n"images":[\n' + ",\n".join(images) + "]}\n")

    def _annotations(self, record: Record) -> Iterator[Json]:
        original = self._originals.get(record.id)
        unchanged = original is not None and np.array_equal(original.boxes, record.boxes)
        areas = self.like.areas.get(record.id) if unchanged else None
        corners = record.boxes.astype(float).round(3)
        boxes = np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]]).round(3).tolist()
        for index, (box, mask) in enumerate(zip(boxes, record.masks, strict=True)):
            stored = mask if mask is None or isinstance(mask, Polygons) else _run_lengths(mask)
            area = _area(stored) if areas is None else float(areas[index])
            marks = {
                "difficult": record.difficult[index],
                "truncated": record.truncated[index],
                "pasted": record.pasted[index],
                "estimated_mask": mask is not None and mask.estimated,
            }
            yield {
                "category_id": self.like.category_ids[record.labels[index]],
                "bbox": box,
                "area": area or round(box[2] * box[3], 6),
                "iscrowd": int(record.crowd[index]),
                **{name: True for name, is_set in marks.items() if is_set},
                "segmentation": _segmentation(stored),
            }


def _run_lengths(mask: Mask) -> RunLengths:
    return mask if isinstance(mask, RunLengths) else RunLengths.encode(mask.decode())


def _segmentation(mask: Polygons | RunLengths | None) -> list[list[float]] | Json:
    if isinstance(mask, RunLengths):
        return {"size": list(mask.frame), "counts": mask.counts}
    return [] if mask is None else [ring.ravel().tolist() for ring in mask.rings]


def _area(mask: Polygons | RunLengths | None) -> int:
    if isinstance(mask, RunLengths):
        return int(coco_mask.area(mask.compressed()))
    return 0 if mask is None else mask.decode().area
