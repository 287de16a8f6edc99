"""COCO results lists, and which of a data set's images and classes their rows mean."""

import json
from collections.abc import Hashable, Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Annotated, NotRequired, TypedDict

import numpy as np
import pydantic
from pydantic import Field, FiniteFloat

from ctxaug_jax.core.boxes import sizes
from ctxaug_jax.core.errors import CtxaugError, listed
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.datasets.file_tree import read_json
from ctxaug_jax.evaluation.detections import Detections
from ctxaug_jax.storage.output import write_atomically

_Length = Annotated[FiniteFloat, Field(ge=0)]


class _Row(TypedDict):
    image_id: int | str
    category_id: int
    bbox: tuple[FiniteFloat, FiniteFloat, _Length, _Length]
    score: FiniteFloat
    file_name: NotRequired[str]
    category_name: NotRequired[str]


def write_results(path: Path, data: Dataset, detections: Iterable[Detections]) -> None:
    """Write the detections of each record. Their labels index `data.classes`.

    Rows also name their file and class, since only COCO data has ids of its own.
    """
    rows = []
    for record, found in zip(data.records, detections, strict=True):
        boxes = np.hstack([found.boxes[:, :2], sizes(found.boxes)]).astype(float).round(2)
        for box, score, label in zip(boxes.tolist(), found.scores, found.labels, strict=True):
            row = {
                "image_id": data.image_ids[record.id],
                "category_id": data.category_ids[label],
                "bbox": box,
                "score": round(float(score), 6),
                "file_name": record.file.name,
                "category_name": data.classes[label],
            }
            rows.append(json.dumps(row))
    write_atomically(path, ("[" + ",\n".join(rows) + "]\n").encode())


def check_replaceable(path: Path) -> None:
    """Refuse to write results over anything but results."""
    if path.exists():
        try:
            _read_rows(path)
        except CtxaugError:
            raise CtxaugError(f"{path} exists and is not a results list. Choose another.") from None


def read_results(
    path: str | Path, data: Dataset, everything: Dataset | None = None
) -> list[Detections]:
    """The detections for each of the records. A row that fits no image or class is an error.

    If `data` is a part of `everything`, rows for the other images are passed over.
    """
    path = Path(path)
    rows = _read_rows(path)
    images = _find_images(rows, data, everything or data, path)
    labels = _find_labels(rows, data, path)
    boxes = np.array([row["bbox"] for row in rows], float).reshape(-1, 4)
    boxes[:, 2:] += boxes[:, :2]
    scores = np.array([row["score"] for row in rows], float)
    order = np.argsort(images, kind="stable")
    groups = np.split(order, np.searchsorted(images[order], np.arange(len(data))))[1:]
    return [Detections(boxes[group], scores[group], labels[group]) for group in groups]


def _read_rows(path: Path) -> list[_Row]:
    try:
        return pydantic.TypeAdapter(list[_Row]).validate_python(read_json(path))
    except OSError as error:
        raise CtxaugError(f"Can't read the results {path}: {error.strerror}.") from error
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
        place = "".join(f"[{key!r}]" for key in fault["loc"][:3]) or "the top level"
        raise CtxaugError(
            f"{path} is not a COCO results list: at {place}: {fault['msg']}."
        ) from error


def _find_images(
    rows: Sequence[_Row], data: Dataset, everything: Dataset, path: Path
) -> np.ndarray:
    """Each row's place in `data`, or -1. Ids may be those of one split, or of all together."""
    ids = [str(row["image_id"]) for row in rows]
    readings: list[tuple[Dataset, Sequence[Hashable], Sequence[Sequence[Hashable]]]] = [
        (part, ids, _id_namings(part)) for part in (data, everything)
    ]
    if all("file_name" in row for row in rows):
        stem_of = {name: PurePosixPath(name).stem for name in {row["file_name"] for row in rows}}
        stems = [stem_of[row["file_name"]] for row in rows]
        pairs = list(zip(ids, stems, strict=True))
        readings = [
            (part, pairs, [list(zip(_id_namings(part)[0], _stems(part), strict=True))])
            for part in (everything, data)
        ]
        distinct = [part for part in (everything, data) if len({*_stems(part)}) == len(part)]
        readings += [(part, stems, [_stems(part)]) for part in distinct[:1]]
    fitting = (one for one in readings if any(set(one[1]) <= set(names) for names in one[2]))
    part, keys, namings = next(fitting, readings[-1])
    places = {record.id: place for place, record in enumerate(data.records)}
    in_data = np.array([places.get(record.id, -1) for record in part.records], int)
    return in_data[_look_up(keys, namings, "images", path)]


def _stems(data: Dataset) -> list[str]:
    return [PurePosixPath(record.file.name).stem for record in data.records]


def _id_namings(data: Dataset) -> list[list[str]]:
    namings = [[str(data.image_ids[one.id]) for one in data.records]]
    if data.format != "coco":
        # Other tools call the image 000005.jpg either "000005" or 5.
        ids = [record.id for record in data.records]
        namings += [ids, [key.lstrip("0") or "0" for key in ids]]
    return namings


def _find_labels(rows: Sequence[_Row], data: Dataset, path: Path) -> np.ndarray:
    if len(set(data.classes)) == len(data.classes) and all("category_name" in row for row in rows):
        return _look_up([row["category_name"] for row in rows], [data.classes], "classes", path)
    return _look_up([row["category_id"] for row in rows], [data.category_ids], "classes", path)


def _look_up(
    keys: Sequence[Hashable], namings: Sequence[Sequence[Hashable]], what: str, path: Path
) -> np.ndarray:
    """The keys' places in whichever of the `namings` has them all."""
    used = set(keys)
    tables: list[Mapping[Hashable, int]] = [
        {name: place for place, name in enumerate(names)} for names in namings
    ]
    readings = {tuple(table[key] for key in keys) for table in tables if used <= table.keys()}
    if not readings:
        unknown = min((used - table.keys() for table in tables), key=len)
        raise CtxaugError(
            f"{path} names {what} that the data doesn't have: {listed(sorted(map(str, unknown)))}. "
            "Was it made for other data?"
        )
    if len(readings) > 1:
        raise CtxaugError(
            f"The image ids in {path} could be file names or places in the data, and the two "
            "differ. Give each row a file_name."
        )
    return np.array(readings.pop(), int)
