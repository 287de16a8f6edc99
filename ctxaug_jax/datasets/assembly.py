"""From a reader's listing to a data set: the rules for ids, frames and boxes that formats share."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from ctxaug_jax.bitmaps import Mask
from ctxaug_jax.datasets.dataset import Dataset, Skipped
from ctxaug_jax.datasets.drafts import Draft, Found, Listing, Unusable
from ctxaug_jax.datasets.images import AbsentImage, StoredImage
from ctxaug_jax.datasets.orientation import turn_box, turn_points
from ctxaug_jax.datasets.paths import base_name, stem_of
from ctxaug_jax.datasets.provenance import read_provenance
from ctxaug_jax.datasets.splits import UNLISTED, find_split, held_out_from, is_held_out, role
from ctxaug_jax.datasets.stored_masks import Polygons, turn_mask
from ctxaug_jax.datasets.validation import MAX_FRACTION, check_pixels
from ctxaug_jax.errors import CtxaugError, printable
from ctxaug_jax.limits import MAX_OBJECTS
from ctxaug_jax.progress import track
from ctxaug_jax.sample import FLAGS, Extras, ImageSource, Record

logger = logging.getLogger(__name__)

_NAMED_IN_A_WARNING = 20
# Below this many pixels, float32 can't keep a box's sides apart in a large image.
_THINNEST = 0.01


class MissingImageError(CtxaugError):
    """Labels name an image that was not found."""

    def __init__(self, name: str, origin: Path) -> None:
        super().__init__(f"The image {name!r} is missing. {origin} has its labels.")
        self.name = name


def assemble(listing: Listing, path: Path | None, split: str | None, need_images: bool) -> Dataset:
    """Open the images of one split, or of all, and check their labels against them."""
    ids = _record_ids(listing.drafts)
    drafts = listing.drafts
    # Beside images that are in no split, `test` is not a lone split to learn from.
    if (names := listing.splits) and all(map(is_held_out, names)):
        for draft in drafts:
            draft.splits = draft.splits or [UNLISTED]
    if split is not None:
        split = find_split(split, listing.splits)
        drafts = [draft for draft in drafts if split in draft.splits]
    files = [_open(draft, need_images) for draft in track(drafts, "Reading image headers")]

    records: dict[str, Record] = {}
    members: dict[str, dict[str, None]] = defaultdict(dict)
    own_ids: dict[str, Any] = {}
    areas, skipped = {}, list(listing.skipped)
    for draft, file, turn in zip(drafts, files, _label_turns(drafts, files), strict=True):
        key = ids[draft.name]
        objects = _usable_objects(draft, file, turn, listing.classes, skipped)
        record = _record(key, draft, file, objects, turn)
        _check_agreement(records.setdefault(key, record), record, draft)
        own_ids.setdefault(key, draft.image_id)
        if objects and all(found.area is not None for found in objects):
            areas[key] = np.array([found.area for found in objects])
        for name in draft.splits if split is None else [split]:
            members[name][key] = None

    # A training split that is named but empty must not leave a held-out one to stand in for it.
    if members and split is None and "train" not in map(role, members):
        members.update({name: {} for name in listing.named_splits if role(name) == "train"})
    _warn(skipped)
    others = held_out_from(split, names) if split and need_images else []
    return Dataset(
        records=list(records.values()),
        classes=tuple(listing.classes),
        format=listing.format,
        path=path,
        splits={name: tuple(members[name]) for name in sorted(members)},
        category_ids=tuple(listing.category_ids),
        image_ids=_image_ids(own_ids, ids),
        areas=areas,
        skipped=tuple(skipped),
        held_out={name: readable_records(listing, name) for name in others},
    )


def readable_records(listing: Listing, split: str, need_images: bool = True) -> list[Record]:
    """A split that was not asked for, less the images whose faults would stop a job."""
    ids, records = _record_ids(listing.drafts), []
    for draft in (draft for draft in listing.drafts if split in draft.splits):
        with suppress(CtxaugError):
            file = _open(draft, need_images)
            objects, turn = [], 1
            with suppress(CtxaugError):  # Without its labels, it is still known by its bytes.
                [turn] = _label_turns([draft], [file])
                objects = _usable_objects(draft, file, turn, listing.classes, [])
            records.append(_record(ids[draft.name], draft, file, objects, turn))
    return records


def list_images(listing: Listing) -> Dataset:
    """Every image's name and ids, as `assemble` gives them with no split. No file is opened."""
    ids = _record_ids(listing.drafts)
    drafts = {ids[draft.name]: draft for draft in reversed(listing.drafts)}
    files = {key: AbsentImage(base_name(drafts[key].name), (0, 0)) for key in ids.values()}
    return Dataset(
        records=[_record(key, drafts[key], file, [], 1) for key, file in files.items()],
        classes=tuple(listing.classes),
        format=listing.format,
        category_ids=tuple(listing.category_ids),
        image_ids=_image_ids({key: drafts[key].image_id for key in files}, ids),
    )


def _image_ids(own: dict[str, Any], ids: dict[str, str]) -> dict[str, Any]:
    """The records' own ids, unless some lack one or they restart in each split."""
    if len(set(own.values()) - {None}) == len(own):
        return own
    return {key: number for number, key in enumerate(ids.values(), 1) if key in own}


def _record_ids(drafts: Sequence[Draft]) -> dict[str, str]:
    """Each image's id by its name: its stem or, if another has that stem, its path."""
    stems = {draft.name: stem_of(draft.name) for draft in drafts}
    uses = Counter(stems.values())
    return {name: stem if uses[stem] == 1 else f"./{name}" for name, stem in stems.items()}


def _open(draft: Draft, need_images: bool) -> ImageSource:
    if draft.open is not None:
        return draft.open()
    if need_images or draft.declared is None:
        raise MissingImageError(draft.name, draft.origin)
    return AbsentImage(base_name(draft.name), draft.declared)


def _label_turns(drafts: Sequence[Draft], files: Sequence[ImageSource]) -> list[int]:
    """For each image, the EXIF orientation that its labels still need: 1 if they are upright."""
    turns = [1] * len(drafts)
    unclear, applied = [], set()
    for index, (draft, file) in enumerate(zip(drafts, files, strict=True)):
        if draft.declared is None or not isinstance(file, StoredImage):
            continue
        if draft.declared not in (file.size, file.header.size):
            raise CtxaugError(
                f"{draft.origin} gives {draft.name!r} a size of {draft.declared[1]} x "
                f"{draft.declared[0]}, but the image is {file.size[1]} x {file.size[0]}. "
                "Was it resized or rotated after it was labelled?"
            )
        if file.size != file.header.size:
            applied.add(draft.declared == file.size)
            turns[index] = 1 if draft.declared == file.size else file.header.orientation
        elif file.header.orientation != 1:
            unclear.append((index, file.header.orientation))
    # A half turn keeps the size, so the other photos must tell what the labelling tool did.
    for index, orientation in unclear:
        if len(applied) == 2:
            raise CtxaugError(
                f"Can't tell whether {drafts[index].origin} labels {drafts[index].name!r} before "
                "or after its EXIF rotation: the data set has both kinds. Remove the EXIF tag, "
                "leaving the pixels as they were labelled."
            )
        turns[index] = orientation if applied == {False} else 1
    return turns


def _usable_objects(
    draft: Draft, file: ImageSource, turn: int, classes: Sequence[str], skipped: list[Skipped]
) -> list[Found]:
    """The objects with upright, clipped boxes. The rest are added to `skipped`."""
    frame = file.header.size if turn != 1 and isinstance(file, StoredImage) else file.size
    usable = []
    objects = list(islice(draft.objects(frame), MAX_OBJECTS + 1))
    if len(objects) > MAX_OBJECTS:
        raise CtxaugError(
            f"{draft.origin} gives {draft.name!r} too many objects: the limit is {MAX_OBJECTS:,}."
        )
    _check_units([one for one in objects if isinstance(one, Found)], frame, draft)
    for found in objects:
        if isinstance(found, Found):
            found = _clip(found, frame, classes[found.label])
        if isinstance(found, Unusable):
            what = f"{found.what} in {base_name(draft.name)}"
            skipped.append(Skipped(str(draft.origin), what, found.reason))
        else:
            usable.append(found if turn == 1 else _turn(found, frame, turn))
    return usable


def _check_units(objects: Sequence[Found], frame: tuple[int, int], draft: Draft) -> None:
    """Refuse boxes in fractions, and polygons in fractions that have no box or one in pixels."""
    first = objects[0] if objects else None
    if not first or (first.box and first.box[2] > MAX_FRACTION and not _starts_small(first.mask)):
        return  # One object in pixels settles it, and this runs for every image.
    where = f"{draft.origin}, for {draft.name!r}"
    check_pixels((one.box for one in objects if one.box is not None), frame, where)
    larger = (one.mask for one in objects if one.box is None or max(one.box) > MAX_FRACTION)
    check_pixels((one.rings[0].flat for one in larger if isinstance(one, Polygons)), frame, where)


def _starts_small(mask: Mask | None) -> bool:
    return not isinstance(mask, Polygons) or mask.rings[0].item(0) <= MAX_FRACTION


def _clip(found: Found, frame: tuple[int, int], name: str) -> Found | Unusable:
    box = _mask_box(found.mask) if found.box is None else found.box
    if box is None:
        return Unusable(repr(name), "it has no box and no mask")
    (left, top, right, bottom), (height, width) = box, frame
    if 0 <= left < left + 1 < right <= width and 0 <= top < top + 1 < bottom <= height:
        return found if box is found.box else found._replace(box=box)
    if not math.isfinite(left + top + right + bottom):
        return Unusable(repr(name), "its box is not four numbers")
    if right - left < _THINNEST or bottom - top < _THINNEST:
        return Unusable(repr(name), "its box has no area")
    left, top, right, bottom = max(left, 0), max(top, 0), min(right, width), min(bottom, height)
    if right - left < _THINNEST or bottom - top < _THINNEST:
        return Unusable(repr(name), "its box is outside the image")
    return found._replace(box=(left, top, right, bottom))


def _mask_box(mask: Mask | None) -> list[float] | None:
    if isinstance(mask, Polygons):
        points = np.concatenate(mask.rings)
        return [*points.min(0).tolist(), *points.max(0).tolist()]
    return None if mask is None else mask.decode().box.tolist()


def _turn(found: Found, frame: tuple[int, int], orientation: int) -> Found:
    mask = None if found.mask is None else turn_mask(found.mask, orientation)
    if (keypoints := found.keypoints) is not None:
        turned = np.hstack([turn_points(keypoints[:, :2], frame, orientation), keypoints[:, 2:]])
        keypoints = np.where(keypoints[:, 2:] > 0, turned, keypoints)
    box = found.box and turn_box(found.box, frame, orientation)
    return found._replace(box=box, mask=mask, keypoints=keypoints)


def _record(
    key: str, draft: Draft, file: ImageSource, objects: Sequence[Found], turn: int
) -> Record:
    columns = dict(zip(Found._fields, zip(*objects, strict=True), strict=False))
    flags: dict[str, Any] = {name: columns.get(name, ()) for name in FLAGS}
    source, donors = draft.source, draft.donors
    comment = file.header.comment if isinstance(file, StoredImage) else b""
    if comment and source is None and (provenance := read_provenance(comment)):
        source, donors, pasted = provenance
        flags["pasted"] = np.arange(len(objects), 0, -1) <= pasted
    if extras := draft.extras:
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


def _check_agreement(first: Record, again: Record, draft: Draft) -> None:
    if first is again or (
        np.array_equal(first.labels, again.labels) and np.allclose(first.boxes, again.boxes)
    ):
        return
    raise CtxaugError(
        f"The image {draft.name!r} is listed twice with different labels, the second time in "
        f"{draft.origin}. Remove the duplicate, or name one annotation file or one --split."
    )


def _warn(skipped: Sequence[Skipped]) -> None:
    for entry in skipped[:_NAMED_IN_A_WARNING]:
        logger.warning("Skipped %s.", printable(str(entry)))
    if len(skipped) > _NAMED_IN_A_WARNING:
        more = len(skipped) - _NAMED_IN_A_WARNING
        logger.warning("Skipped %d more. `ctxaug inspect` lists them all.", more)
