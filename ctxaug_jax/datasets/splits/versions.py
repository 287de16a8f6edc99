"""Finding the images that are one photo in several versions, from their bytes, names and labels."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from ctxaug_jax.core.boxes import extent
from ctxaug_jax.core.sample import Image, Record
from ctxaug_jax.datasets.images.files import StoredImage
from ctxaug_jax.datasets.images.orientation import turn_pixels
from ctxaug_jax.datasets.paths import stem_of
from ctxaug_jax.datasets.splits.names import find_copies

_AUGMENTED = re.compile(r"(_aug\d+)+$")
_ROBOFLOW = re.compile(r"(.+?)\.rf\.\w+")
_THUMBNAIL, _ALIKE = (16, 16), 0.9
# The most that saving again moves a box, as a share of the image, and changes a pixel by.
_SAME_BOXES, _SAME_COLOUR, _SAME_DETAIL = 0.005, 4, 24
_MOST_ALIKE = 2


def versions_among(ours: Sequence[Record], theirs: Sequence[Record]) -> set[str]:
    """The ids of our images that are one of theirs, in any version. Ids may repeat between them."""
    numbered = [replace(one, id=str(number)) for number, one in enumerate([*theirs, *ours])]
    originals = {int(copy): int(first) for copy, first in find_copies(numbered).items()}
    places = enumerate(ours, len(theirs))
    copies = {one.id for place, one in places if originals.get(place, place) < len(theirs)}
    return with_other_versions(copies, ours, theirs)


def with_other_versions(
    copies: set[str], ours: Sequence[Record], theirs: Sequence[Record]
) -> set[str]:
    """The ids of our exact `copies` of their images, and of altered versions."""
    found = copies.union(_roboflow_versions(ours, theirs), _saved_again(ours, theirs))
    return found.union(_augmented_versions(ours, theirs, found))


def families(records: Sequence[Record]) -> list[list[Record]]:
    """The records in groups that may each be one photo, and so belong on one side of a split."""
    copies, groups = find_copies(records), defaultdict(list)
    stems = {record.id: stem_of(record.file.name) for record in records}
    for record in records:
        stem = _AUGMENTED.sub("", stems[copies.get(record.id, record.id)])
        groups[match[1] if (match := _ROBOFLOW.match(stem)) else stem].append(record)
    return list(groups.values())


def _roboflow_versions(training: Sequence[Record], held_out: Sequence[Record]) -> Iterator[str]:
    """The ids of the images that Roboflow made from the same upload as a held-out one.

    It names them all `UPLOAD.rf.HASH`. Unrelated uploads often share a name such as `1.jpg`, so
    they must also look alike.
    """
    theirs = _by_upload(held_out)
    for upload, records in _by_upload(training).items():
        if upload in theirs:
            thumbnails = map(_thumbnail, theirs[upload])
            views = np.array([turn_pixels(one, n) for one in thumbnails for n in range(1, 9)])
            for record in records:
                if np.tensordot(views, _thumbnail(record)).max() > _ALIKE:
                    yield record.id


def _saved_again(training: Sequence[Record], held_out: Sequence[Record]) -> Iterator[str]:
    """The ids of the images that are a held-out one, resized or encoded again with its labels.

    Only images whose labels agree are decoded, so that a large data set costs little.
    """
    theirs = _by_labels(held_out)
    for labels, records in _by_labels(training).items():
        if others := theirs.get(labels):
            outlines = np.array([_extents(one) for one in others]).T.copy()
            for record in records:
                gaps = np.abs(outlines - _extents(record)[:, None]).max(0)
                near = np.flatnonzero(gaps < _SAME_BOXES)
                # Where many share their boxes, the camera is fixed, and likeness proves nothing.
                if len(near) <= _MOST_ALIKE and any(_looks_same(record, others[n]) for n in near):
                    yield record.id


def _looks_same(*records: Record) -> bool:
    """In colour from afar, and in every detail that half the smaller image's size keeps."""
    images = [record.file.decode() for record in records]
    height, width = min(record.size for record in records)
    half = (width + 1) // 2, (height + 1) // 2
    return all(
        cv2.absdiff(*(_shrunk(image, size) for image in images)).mean(2).max() <= most
        for size, most in ((_THUMBNAIL, _SAME_COLOUR), (half, _SAME_DETAIL))
    )


def _by_labels(records: Iterable[Record]) -> dict[bytes, list[Record]]:
    groups = defaultdict(list)
    for record in records:
        if len(record.labels) and isinstance(record.file, StoredImage):
            groups[np.sort(record.labels).tobytes()].append(record)
    return groups


def _extents(record: Record) -> Float[np.ndarray, " values"]:
    """The boxes in fractions, in a form that doesn't depend on their order."""
    return np.sort(record.boxes / extent(record.size), axis=0).ravel()


def _shrunk(image: Image, size: tuple[int, int]) -> UInt8[np.ndarray, "rows columns 3"]:
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def _augmented_versions(
    training: Sequence[Record], held_out: Sequence[Record], leaked: set[str]
) -> Iterator[str]:
    """The ids of the originals and `_aug` copies whose family is held out or partly `leaked`."""
    theirs = _by_original(held_out)
    for stem, family in _by_original(training).items():
        originals = {record.id for record in family if stem_of(record.file.name) == stem}
        stems = {stem_of(record.file.name) for record in theirs.get(stem, ())}
        # Splits that are each numbered from 1 have different originals of one name.
        if stems and not (originals and stem in stems):
            yield from (record.id for record in family)
        elif originals & leaked:
            yield from (record.id for record in family if record.id not in originals)


def sharing_objects(
    training: Sequence[Record], held_out: Sequence[Record], leaked: set[str]
) -> Iterator[str]:
    """The ids of the images that show objects which a paste also put on the other side."""
    if not any(record.source for record in (*training, *held_out)):
        return
    # Splits that are each numbered from 1 have different originals of one name.
    namesakes = set.intersection(
        *({_origin(one) for one in side if not one.source} for side in (training, held_out))
    )
    theirs = {stem for one in held_out for stem in _origins(one)} - namesakes
    theirs.update(_origin(one) for one in training if one.id in leaked and not one.source)
    pasted_there = {stem for one in held_out if one.source for stem in _origins(one)} - namesakes
    for record in training:
        if not (theirs if record.source else pasted_there).isdisjoint(_origins(record)):
            yield record.id


def _origin(record: Record) -> str:
    """The stem of the photo that an image is, or was made from."""
    return _AUGMENTED.sub("", record.source or stem_of(record.file.name))


def _origins(record: Record) -> list[str]:
    return [_origin(record), *(_AUGMENTED.sub("", stem) for stem in record.donors)]


def _by_original(records: Iterable[Record]) -> dict[str, list[Record]]:
    families = defaultdict(list)
    for record in records:
        families[_AUGMENTED.sub("", stem_of(record.file.name))].append(record)
    return families


def _by_upload(records: Iterable[Record]) -> dict[str, list[Record]]:
    uploads = defaultdict(list)
    for record in records:
        if isinstance(record.file, StoredImage) and (match := _ROBOFLOW.match(record.file.name)):
            uploads[match[1]].append(record)
    return uploads


def _thumbnail(record: Record) -> Float[np.ndarray, "16 16"]:
    """Scaled so that the product of two is their correlation."""
    small = _shrunk(record.file.decode(), _THUMBNAIL).mean(2)
    small -= small.mean()
    return small / max(float(np.linalg.norm(small)), 1e-6)
