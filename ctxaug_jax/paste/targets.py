"""Albumentations' keywords to a `Sample` and back, so that pasting fits before its transforms."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from ctxaug_jax.core.boxes import centres, extent, sizes
from ctxaug_jax.core.errors import CtxaugError, listed
from ctxaug_jax.core.sample import Sample, check_image
from ctxaug_jax.datasets.validation import MAX_FRACTION, validate_sample

_LABEL_FIELDS = ("labels", "class_labels", "bbox_labels")
_KEYWORDS = ("image", "bboxes", *_LABEL_FIELDS, "masks", "bbox_format", "id")
_NORMALISED = ("yolo", "albumentations")
_BOX_FORMATS = ("pascal_voc", "coco", *_NORMALISED)

Boxes = Float[np.ndarray, "n 4"]


def transform_targets(
    transform: Callable[[Sample], Sample], classes: Sequence[str], targets: Mapping[str, Any]
) -> dict[str, Any]:
    """Apply a function of samples to `image`, `bboxes`, and any labels and `masks`.

    The result has the same targets, each in the form that it came in.
    """
    # Any other target would be out of step with the pasted image.
    if unknown := targets.keys() - set(_KEYWORDS):
        raise CtxaugError(f"Can't update {listed(sorted(unknown))}. Give {listed(_KEYWORDS)}.")
    if not {"image", "bboxes"} <= targets.keys():
        raise CtxaugError("Give a sample and a generator, or the keywords `image` and `bboxes`.")
    if (box_format := targets.get("bbox_format", "pascal_voc")) not in _BOX_FORMATS:
        raise CtxaugError(f"bbox_format must be one of {listed(_BOX_FORMATS)}.")
    image, rows = targets["image"], targets["bboxes"]
    check_image(image)
    fields = [name for name in _LABEL_FIELDS if name in targets]
    try:
        table = np.array([list(row) for row in rows], object).reshape(len(rows), 4 + (not fields))
        [labels] = [list(targets[name]) for name in fields] or [table[:, 4].tolist()]
        boxes = _to_corners(table[:, :4].astype(float), box_format, image.shape[:2])
    except (TypeError, ValueError) as error:
        raise CtxaugError(
            "Each of `bboxes` must be four numbers, with its class either after them or in one of "
            f"{listed(_LABEL_FIELDS)}."
        ) from error
    if box_format in _NORMALISED and (table[:, :4].astype(float) > MAX_FRACTION).any():
        raise CtxaugError(f"Boxes in the format {box_format!r} are fractions of the image.")
    sample = Sample(
        id=str(targets.get("id", "image")),
        image=image,
        boxes=boxes,
        labels=np.array([_index(label, classes) for label in labels]),
        masks=targets.get("masks", ()),
    )
    result = transform(validate_sample(sample, len(classes)))

    named = any(isinstance(label, str) for label in labels)
    labels = [classes[label] if named else label for label in result.labels.tolist()]
    rows = _from_corners(result.boxes.astype(float), box_format, result.size).tolist()
    if not fields:
        rows = [[*row, label] for row, label in zip(rows, labels, strict=True)]
    new = {"bboxes": rows, **dict.fromkeys(fields, labels)}
    if targets.get("masks") is not None:
        new["masks"] = list(result.mask_array().view(np.uint8))
    return {"image": result.image, **{key: _like(targets[key], new[key]) for key in new}}


def _index(label: Any, classes: Sequence[str]) -> Any:
    if isinstance(label, str) and label not in classes:
        raise CtxaugError(f"The label {label!r} is not among the classes {listed(classes)}.")
    return classes.index(label) if isinstance(label, str) else label


def _to_corners(boxes: Boxes, box_format: str, size: tuple[int, int]) -> Boxes:
    first, second = boxes[:, :2], boxes[:, 2:]
    if box_format == "coco":
        boxes = np.hstack([first, first + second])
    elif box_format == "yolo":
        boxes = np.hstack([first - second / 2, first + second / 2])
    return boxes * _unit(box_format, size)


def _from_corners(boxes: Boxes, box_format: str, size: tuple[int, int]) -> Boxes:
    boxes = boxes / _unit(box_format, size)
    if box_format in ("coco", "yolo"):
        return np.hstack([boxes[:, :2] if box_format == "coco" else centres(boxes), sizes(boxes)])
    return boxes


def _unit(box_format: str, size: tuple[int, int]) -> Float[np.ndarray, "1 4"]:
    return extent(size)[None] if box_format in _NORMALISED else np.ones((1, 4))


def _like(given: Any, values: list[Any]) -> Any:
    """An array for an array, and otherwise a list."""
    if not isinstance(given, np.ndarray):
        return values
    if not values:
        return given
    # Whole numbers would round the new boxes, and a fixed length would cut the new names short.
    too_narrow = given.dtype.kind == "U" or (given.ndim == 2 and given.dtype.kind != "f")
    return np.array(values, None if too_narrow or not len(given) else given.dtype)
