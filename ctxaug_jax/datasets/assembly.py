"""From a `RawDataset` to a `Dataset`: the rules for ids, frames and boxes that formats share."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from ctxaug_jax.core.bitmaps import Mask
from ctxaug_jax.core.errors import CtxaugError, printable
from ctxaug_jax.core.limits import MAX_OBJECTS
from ctxaug_jax.core.sample import FLAGS, Extras, ImageSource, Record
from ctxaug_jax.datasets.dataset import Dataset, Skipped
from ctxaug_jax.datasets.formats.raw import RawDataset, RawImage, RawObject, SkippedObject
from ctxaug_jax.datasets.images.files import AbsentImage, StoredImage
from ctxaug_jax.datasets.images.orientation import turn_box, turn_points
from ctxaug_jax.datasets.images.provenance import read_provenance
from ctxaug_jax.datasets.paths import base_name, stem_of
from ctxaug_jax.datasets.splits.names import UNLISTED, find_split, held_out_from, is_held_out, role
from ctxaug_jax.datasets.stored_masks import Polygons, turn_mask
from ctxaug_jax.datasets.validation import MAX_FRACTION, check_pixels
from ctxaug_jax.runtime.progress import track

logger = logging.getLogger(__name__)

_NAMED_IN_A_WARNING = 20
# Below this many pixels, float32 can't keep a box's sides apart in a large image.
_THINNEST = 0.01


class MissingImageError(CtxaugError):
    """Labels name an image that was not found."""

    def __init__(self, name: str, origin: Path) -> None:
        super().__init__(f"The image {name!r} is missing. {origin} has its labels.")
        self.name = name


def assemble(
    parsed: RawDataset, path: Path | None, split: str | None, need_images: bool
) -> Dataset:
    """Open the images of one split, or of all, and check their labels against them."""
    ids = _record_ids(parsed.raw_images)
    raw_images = parsed.raw_images
    # Beside images that are in no split, `test` is not a lone split to learn from.
    if (names := parsed.splits) and all(map(is_held_out, names)):
        for raw in raw_images:
            raw.splits = raw.splits or [UNLISTED]
    if split is not None:
        split = find_split(split, parsed.splits)
        raw_images = [raw for raw in raw_images if split in raw.splits]
    files = [_open(raw, need_images) for raw in track(raw_images, "Reading image headers")]

    records: dict[str, Record] = {}
    members: dict[str, dict[str, None]] = defaultdict(dict)
    own_ids: dict[str, Any] = {}
    areas, skipped = {}, list(parsed.skipped)
    for raw, file, turn in zip(raw_images, files, _label_turns(raw_images, files), strict=True):
        key = ids[raw.name]
        objects = _usable_objects(raw, file, turn, parsed.classes, skipped)
        record = _record(key, raw, file, objects, turn)
        _check_agreement(records.setdefault(key, record), record, raw)
        own_ids.setdefault(key, raw.image_id)
        if objects and all(found.area is not None for found in objects):
            areas[key] = np.array([found.area for found in objects])
        for name in raw.splits if split is None else [split]:
            members[name][key] = None

    # A training split that is named but empty must not leave a held-out one to stand in for it.
    if members and split is None and "train" not in map(role, members):
        members.update({name: {} for name in parsed.named_splits if role(name) == "train"})
    _warn(skipped)
    others = held_out_from(split, names) if split and need_images else []
    return Dataset(
        records=list(records.values()),
        classes=tuple(parsed.classes),
        format=parsed.format,
        path=path,
        splits={name: tuple(members[name]) for name in sorted(members)},
        category_ids=tuple(parsed.category_ids),
        image_ids=_image_ids(own_ids, ids),
        areas=areas,
        skipped=tuple(skipped),
        held_out={name: readable_records(parsed, name) for name in others},
    )


def readable_records(parsed: RawDataset, split: str, need_images: bool = True) -> list[Record]:
    """A split that was not asked for, less the images whose faults would stop a job."""
    ids, records = _record_ids(parsed.raw_images), []
    for raw in (raw for raw in parsed.raw_images if split in raw.splits):
        with suppress(CtxaugError):
            file = _open(raw, need_images)
            objects, turn = [], 1
            with suppress(CtxaugError):  # Without its labels, it is still known by its bytes.
                [turn] = _label_turns([raw], [file])
                objects = _usable_objects(raw, file, turn, parsed.classes, [])
            records.append(_record(ids[raw.name], raw, file, objects, turn))
    return records


def list_images(parsed: RawDataset) -> Dataset:
    """Every image's name and ids, as `assemble` gives them with no split. No file is opened."""
    ids = _record_ids(parsed.raw_images)
    raw_images = {ids[raw.name]: raw for raw in reversed(parsed.raw_images)}
    files = {key: AbsentImage(base_name(raw_images[key].name), (0, 0)) for key in ids.values()}
    return Dataset(
        records=[_record(key, raw_images[key], file, [], 1) for key, file in files.items()],
        classes=tuple(parsed.classes),
        format=parsed.format,
        category_ids=tuple(parsed.category_ids),
        image_ids=_image_ids({key: raw_images[key].image_id for key in files}, ids),
    )


def _image_ids(own: dict[str, Any], ids: dict[str, str]) -> dict[str, Any]:
    """The records' own ids, unless some lack one or they restart in each split."""
    if len(set(own.values()) - {None}) == len(own):
        return own
    return {key: number for number, key in enumerate(ids.values(), 1) if key in own}


def _record_ids(raw_images: Sequence[RawImage]) -> dict[str, str]:
    """Each image's id by its name: its stem or, if another has that stem, its path."""
    stems = {raw.name: stem_of(raw.name) for raw in raw_images}
    uses = Counter(stems.values())
    return {name: stem if uses[stem] == 1 else f"./{name}" for name, stem in stems.items()}


def _open(raw: RawImage, need_images: bool) -> ImageSource:
    if raw.open is not None:
        return raw.open()
    if need_images or raw.declared is None:
        raise MissingImageError(raw.name, raw.origin)
    return AbsentImage(base_name(raw.name), raw.declared)


def _label_turns(raw_images: Sequence[RawImage], files: Sequence[ImageSource]) -> list[int]:
    """For each image, the EXIF orientation that its labels still need: 1 if they are upright."""
    turns = [1] * len(raw_images)
    unclear, applied = [], set()
    for index, (raw, file) in enumerate(zip(raw_images, files, strict=True)):
        if raw.declared is None or not isinstance(file, StoredImage):
            continue
        if raw.declared not in (file.size, file.header.size):
            raise CtxaugError(
                f"{raw.origin} gives {raw.name!r} a size of {raw.declared[1]} x "
                f"{raw.declared[0]}, but the image is {file.size[1]} x {file.size[0]}. "
                "Was it resized or rotated after it was labelled?"
            )
        if file.size != file.header.size:
            applied.add(raw.declared == file.size)
            turns[index] = 1 if raw.declared == file.size else file.header.orientation
        elif file.header.orientation != 1:
            unclear.append((index, file.header.orientation))
    # A half turn keeps the size, so the other photos must tell what the labelling tool did.
    for index, orientation in unclear:
        if len(applied) == 2:
            raw = raw_images[index]
            raise CtxaugError(
                f"Can't tell whether {raw.origin} labels {raw.name!r} before "
                "or after its EXIF rotation: the data set has both kinds. Remove the EXIF tag, "
                "leaving the pixels as they were labelled."
            )
        turns[index] = orientation if applied == {False} else 1
    return turns


def _usable_objects(
    raw: RawImage, file: ImageSource, turn: int, classes: Sequence[str], skipped: list[Skipped]
) -> list[RawObject]:
    """The objects with upright, clipped boxes. The rest are added to `skipped`."""
    frame = file.header.size if turn != 1 and isinstance(file, StoredImage) else file.size
    usable = []
    objects = list(islice(raw.objects(frame), MAX_OBJECTS + 1))
    if len(objects) > MAX_OBJECTS:
        raise CtxaugError(
            f"{raw.origin} gives {raw.name!r} too many objects: the limit is {MAX_OBJECTS:,}."
        )
    _check_units([one for one in objects if isinstance(one, RawObject)], frame, raw)
    for found in objects:
        if isinstance(found, RawObject):
            found = _clip(found, frame, classes[found.label])
        if isinstance(found, SkippedObject):
            what = f"{found.what} in {base_name(raw.name)}"
            skipped.append(Skipped(str(raw.origin), what, found.reason))
        else:
            usable.append(found if turn == 1 else _turn(found, frame, turn))
    return usable


def _check_units(objects: Sequence[RawObject], frame: tuple[int, int], raw: RawImage) -> None:
    """Refuse boxes in fractions, and polygons in fractions that have no box or one in pixels."""
    first = objects[0] if objects else None
    if not first or (first.box and first.box[2] > MAX_FRACTION and not _starts_small(first.mask)):
        return  # One object in pixels settles it, and this runs for every image.
    where = f"{raw.origin}, for {raw.name!r}"
    check_pixels((one.box for one in objects if one.box is not None), frame, where)
    larger = (one.mask for one in objects if one.box is None or max(one.box) > MAX_FRACTION)
    check_pixels((one.rings[0].flat for one in larger if isinstance(one, Polygons)), frame, where)


def _starts_small(mask: Mask | None) -> bool:
    return not isinstance(mask, Polygons) or mask.rings[0].item(0) <= MAX_FRACTION


def _clip(found: RawObject, frame: tuple[int, int], name: str) -> RawObject | SkippedObject:
    box = _mask_box(found.mask) if found.box is None else found.box
    if box is None:
        return SkippedObject(repr(name), "it has no box and no mask")
    (left, top, right, bottom), (height, width) = box, frame
    if 0 <= left < left + 1 < right <= width and 0 <= top < top + 1 < bottom <= height:
        return found if box is found.box else found._replace(box=box)
    if not math.isfinite(left + top + right + bottom):
        return SkippedObject(repr(name), "its box is not four numbers")
    if right - left < _THINNEST or bottom - top < _THINNEST:
        return SkippedObject(repr(name), "its box has no area")
    left, top, right, bottom = max(left, 0), max(top, 0), min(right, width), min(bottom, height)
    if right - left < _THINNEST or bottom - top < _THINNEST:
        return SkippedObject(repr(name), "its box is outside the image")
    return found._replace(box=(left, top, right, bottom))


def _mask_box(mask: Mask | None) -> list[float] | None:
    if isinstance(mask, Polygons):
        points = np.concatenate(mask.rings)
        return [*points.min(0).tolist(), *points.max(0).tolist()]
    return None if mask is None else mask.decode().box.tolist()


def _turn(found: RawObject, frame: tuple[int, int], orientation: int) -> RawObject:
    mask = None if found.mask is None else turn_mask(found.mask, orientation)
    if (keypoints := found.keypoints) is not None:
        turned = np.hstack([turn_points(keypoints[:, :2], frame, orientation), keypoints[:, 2:]])
        keypoints = np.where(keypoints[:, 2:] > 0, turned, keypoints)
    box = found.box and turn_box(found.box, frame, orientation)
    return found._replace(box=box, mask=mask, keypoints=keypoints)


def _record(
    key: str, raw: RawImage, file: ImageSource, objects: Sequence[RawObject], turn: int
) -> Record:
    columns = dict(zip(RawObject._fields, zip(*objects, strict=True), strict=False))
    flags: dict[str, Any] = {name: columns.get(name, ()) for name in FLAGS}
    source, donors = raw.source, raw.donors
    comment = file.header.comment if isinstance(file, StoredImage) else b""
    if comment and source is None and (provenance := read_provenance(comment)):
        source, donors, pasted = provenance
        flags["pasted"] = np.arange(len(objects), 0, -1) <= pasted
    if extras := raw.extras:
        extras = Extras(
            extras.format, extras.dataset, extras.image, columns.get("extras", ()), turn
        )
    return Record(
        id=key,
        file=file,
        source=source,
        donors=donors,
        extras=extras,
        boxes=np.array(columns.get("box", ()), np.float32),
        labels=np.array(columns.get("label", ()), np.int32),
        masks=columns.get("mask", ()),
        keypoints=columns.get("keypoints", ()),
        scores=columns.get("score", ()),
        **{name: np.array(values, bool) for name, values in flags.items() if any(values)},
    )


def _check_agreement(first: Record, again: Record, raw: RawImage) -> None:
    if first is again or (
        np.array_equal(first.labels, again.labels) and np.allclose(first.boxes, again.boxes)
    ):
        return
    raise CtxaugError(
        f"The image {raw.name!r} is listed twice with different labels, the second time in "
        f"{raw.origin}. Remove the duplicate, or name one annotation file or one --split."
    )


def _warn(skipped: Sequence[Skipped]) -> None:
    for entry in skipped[:_NAMED_IN_A_WARNING]:
        logger.warning("Skipped %s.", printable(str(entry)))
    if len(skipped) > _NAMED_IN_A_WARNING:
        more = len(skipped) - _NAMED_IN_A_WARNING
        logger.warning("Skipped %d more. `ctxaug inspect` lists them all.", more)
