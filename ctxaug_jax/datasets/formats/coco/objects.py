"""Reading COCO's annotations. What is interpreted is taken out of each, and the rest is kept."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ctxaug_jax.core.bitmaps import Mask
from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.datasets.formats.fields import flag, number, polygons, run_lengths
from ctxaug_jax.datasets.formats.raw import RawObject, SkippedObject
from ctxaug_jax.datasets.formats.shapes import rotated_box

Json = dict[str, Any]


def pack_rings(entry: Json) -> Json:
    """Turn polygons into arrays during parsing: as lists, COCO's would take gigabytes."""
    rings = entry.get("segmentation")
    if rings and isinstance(rings, list) and "category_id" in entry:
        packed = []
        for ring in rings if isinstance(rings[0], list) else [rings]:
            try:
                packed.append(_points(ring))
            except TypeError, ValueError, OverflowError:
                packed.append(np.zeros((0, 2)))
        entry["segmentation"] = tuple(packed) if rings != [[]] else None
    return entry


def _points(ring: Any) -> np.ndarray:
    """Flat or paired numbers as one array. A reshaped view would be a second, for every ring."""
    flat = ring and type(ring) is list and type(ring[0]) is not list
    points = np.fromiter(ring, float, len(ring)) if flat else np.array(ring, float)
    if points.size % 2:
        raise ValueError("half a point")
    points.resize((points.size // 2, 2), refcheck=False)
    return points


def id_key(value: Any) -> int | str:
    """An id in one form, since scripts write 7, 7.0 and "7" in one file."""
    if isinstance(value, int):
        return value
    text = str(value).strip()
    return int(text.partition(".")[0]) if re.fullmatch(r"(0|-?[1-9]\d{0,30})(\.0)?", text) else text


def read_objects(
    entries: Sequence[Json], labels: Mapping[int | str, int], origin: Path, frame: tuple[int, int]
) -> Iterator[RawObject | SkippedObject]:
    for given in entries:
        entry = given.copy()
        take = entry.pop
        label = labels.get(id_key(category := take("category_id", None)))
        if label is None:
            raise CtxaugError(
                f"{origin}: annotation {entry.get('id')!r} has the category id {category!r}, "
                "which is not in `categories`."
            )
        box, mask = _box(take("bbox", None)), None
        estimated = "estimated_mask" in entry and flag(take("estimated_mask"))
        if segmentation := take("segmentation", None):
            mask = _mask(segmentation, frame, estimated, origin)
            if mask is None:
                yield SkippedObject(
                    f"the mask of annotation {entry.get('id')!r}", "it is malformed"
                )
        elif box and "attributes" in entry:
            box = _apply_rotation(box, entry)
        area = number(take("area", None))
        pseudo = "pseudo" in entry and flag(entry["pseudo"]) and take("pseudo")
        score = number(take("score", None)) if pseudo else None
        yield RawObject(
            label,
            box,
            mask,
            "difficult" in entry and flag(take("difficult")),
            flag(take("iscrowd", False)),
            "truncated" in entry and flag(take("truncated")),
            "pasted" in entry and flag(take("pasted")),
            area if 0 < area < np.inf else None,
            _keypoints(entry) if "keypoints" in entry else None,
            dict(entry),  # a new one is only as large as what is left
            score,
        )


def _box(bbox: Any) -> tuple[float, ...] | None:
    if not bbox or bbox == [0, 0, 0, 0]:  # what scripts write beside a mask
        return None
    try:
        left, top, width, height = map(float, bbox)
    except TypeError, ValueError, OverflowError:
        return (np.nan,) * 4
    return left, top, left + width, top + height


def _apply_rotation(box: tuple[float, ...], entry: Json) -> tuple[float, ...]:
    """CVAT gives a rotated box unturned, with an angle. Once applied, the angle must be 0."""
    attributes = entry["attributes"]
    degrees = number(attributes.get("rotation")) if isinstance(attributes, dict) else 0
    if not degrees % 360 > 0:
        return box
    around, entry["rotated_box"] = rotated_box(box, degrees)
    entry["attributes"] = attributes | {"rotation": 0.0}
    return around


def _keypoints(entry: Json) -> np.ndarray | None:
    """Take them out if they are in COCO's form. In any other, they stay as they are."""
    try:
        points = np.array(entry["keypoints"], float).reshape(-1, 3)
    except TypeError, ValueError, OverflowError:
        return None
    flat = np.ndim(entry["keypoints"]) == 1
    if not (flat and points.size and np.isfinite(points).all() and points[:, 2].max() <= 2):
        return None
    del entry["keypoints"]
    return points


def _mask(segmentation: Any, frame: tuple[int, int], estimated: bool, origin: Path) -> Mask | None:
    if isinstance(segmentation, tuple):
        return polygons(segmentation, frame, estimated)
    if not isinstance(segmentation, dict):
        return None
    if (size := segmentation.get("size")) != list(frame):
        raise CtxaugError(
            f"{origin}: an RLE mask has the size {size!r:.40}, but its image's is {list(frame)}."
        )
    return run_lengths(segmentation.get("counts"), frame, estimated)
