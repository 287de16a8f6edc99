"""What a data set holds, as plain values that JSON can carry."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from ctxaug_jax.core.boxes import area
from ctxaug_jax.core.sample import FLAGS, Record
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.datasets.splits.names import training_name

Json = dict[str, Any]


def describe(data: Dataset) -> Json:
    """Count a data set's images, objects and masks, and list what is skipped or shared."""
    training = training_name(list(data.splits))
    records = {record.id: record for record in data.records}
    splits = {name: _counts([records[key] for key in ids]) for name, ids in data.splits.items()}
    sides = np.sqrt(area(np.concatenate([np.zeros((0, 4)), *(one.boxes for one in data.records)])))
    return {
        "format": data.format,
        **_counts(data.records),
        "empty_images": sum(not len(record.labels) for record in data.records),
        "estimated_masks": sum(
            mask is not None and mask.estimated for one in data.records for mask in one.masks
        ),
        **{flag: sum(sum(getattr(one, flag).tolist()) for one in data.records) for flag in FLAGS},
        "pseudo_labels": sum(score is not None for one in data.records for score in one.scores),
        "sizes": {
            "image_width": _spread([record.size[1] for record in data.records]),
            "image_height": _spread([record.size[0] for record in data.records]),
            "object_side": _spread(sides.tolist()),
        },
        "pixel_range": data.pixel_range and [data.pixel_range.low, data.pixel_range.high],
        "splits": splits,
        "training_split": training,
        "classes": _classes(data),
        "shared_images": _shared_images(data),
        "leaked_images": data.leaks(training) if training else [],
        "skipped": [asdict(entry) for entry in data.skipped],
    }


def _counts(records: Sequence[Record]) -> Json:
    return {
        "images": len(records),
        "objects": sum(len(record.labels) for record in records),
        "masks": sum(mask is not None for record in records for mask in record.masks),
    }


def _spread(values: Sequence[float | int]) -> Json | None:
    if not values:
        return None
    points = np.percentile(values, [0, 50, 100]).round().astype(int).tolist()
    return dict(zip(("min", "median", "max"), points, strict=True))


def _classes(data: Dataset) -> list[Json]:
    rows: list[Json] = [
        {"name": name, "id": key, "images": 0, "objects": 0, "masks": 0}
        for name, key in zip(data.classes, data.category_ids, strict=True)
    ]
    for record in data.records:
        labels = record.labels.tolist()
        for label in set(labels):
            rows[label]["images"] += 1
        for label, mask in zip(labels, record.masks, strict=True):
            rows[label]["objects"] += 1
            rows[label]["masks"] += mask is not None
    return rows


def _shared_images(data: Dataset) -> list[Json]:
    """The images that several splits have, by name or as copies, grouped by those splits."""
    if len(data.splits) < 2:
        return []
    homes: dict[str, dict[str, None]] = defaultdict(dict)
    for name, ids in data.splits.items():
        for key in ids:
            homes[data.originals[key]][name] = None
    groups = defaultdict(list)
    for key, names in homes.items():
        if len(names) > 1:
            groups[tuple(names)].append(key)
    return [{"splits": list(names), "images": ids} for names, ids in sorted(groups.items())]
