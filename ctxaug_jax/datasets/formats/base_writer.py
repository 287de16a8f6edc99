"""What every format's writer shares: safe, distinct names, and copying or encoding images."""

import logging
import math
import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from ctxaug_jax.core.errors import listed
from ctxaug_jax.core.sample import Extras, ImageSource, Record
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.datasets.images.files import StoredImage, encode_pixels
from ctxaug_jax.datasets.images.headers import ENCODINGS
from ctxaug_jax.datasets.images.pixel_range import RANGE_FILE
from ctxaug_jax.datasets.images.provenance import Provenance, has_provenance, with_provenance
from ctxaug_jax.datasets.paths import base_name, fold, stem_of, suffix_of
from ctxaug_jax.datasets.pseudo import without_doubtful
from ctxaug_jax.runtime.parallel import thread_map

logger = logging.getLogger(__name__)

# Separators, what Windows forbids, control characters, and bytes that are not text.
_UNSAFE = re.compile(r'[/\\:*?"<>|\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]')
_MAX_NAME_BYTES = 230


def safe_name(name: str) -> str:
    """A name that is one visible part of a path, and one line of a list."""
    name = re.sub(r"^\.|\.$", "_", _UNSAFE.sub("_", name).strip())
    return name.encode()[:_MAX_NAME_BYTES].decode(errors="ignore") or "_"


class UniqueNames:
    """Hands out safe names that differ even where the file system ignores case."""

    def __init__(self) -> None:
        self._uses: dict[str, int] = {}

    def take(self, wanted: str) -> str:
        name = wanted = safe_name(wanted)
        while fold(name) in self._uses:
            self._uses[fold(wanted)] += 1
            name = f"{wanted}_{self._uses[fold(wanted)]}"
        self._uses[fold(name)] = 1
        return name


@dataclass(frozen=True)
class Entry:
    """A record on its way out, with where its image goes and the splits known to hold it."""

    record: Record
    home: str
    stem: str
    suffix: str
    splits: Sequence[str]

    @property
    def name(self) -> str:
        return self.stem + self.suffix


class Writer(ABC):
    """Writes one folder in one format.

    Attributes:
        folder: Where to write.
        like: The data set that gives the classes and the ids.
        members: The home and the stem of each split's images.
        lost: The names of what the input has and the format can't hold.
    """

    #: The format's name.
    title: str

    def __init__(self, folder: Path, like: Dataset) -> None:
        self.folder, self.like = folder, like
        self.members: dict[str, list[tuple[str, str]]] = {}
        self.lost: set[str] = set()
        self._made: set[Path] = set()
        self._originals = {record.id: record for record in like.records}
        self._encoded_again: list[str] = []

    def write(self, records: Iterable[tuple[Record, Sequence[str]]]) -> None:
        """Write records, each with its splits. One that comes again only joins more splits."""
        self.folder.mkdir(parents=True, exist_ok=True)
        self.finish(thread_map(self.write_entry, self._entries(records)))
        if self.like.pixel_range:
            self.put(RANGE_FILE, self.like.pixel_range.to_json())
        if changed := sorted(self._encoded_again):
            names = listed(changed, 3)
            logger.info("Encoded again, as upright 8-bit RGB: %d images (%s).", len(changed), names)
        if self.lost:
            names = listed(sorted(self.lost), 30)
            logger.warning("Left out, because %s can't hold them: %s.", self.title, names)

    def original(self, record: Record) -> Record | None:
        """The record as the input has it, or `None` for a new one, such as an augmented copy."""
        return self._originals.get(record.id)

    def extras(self, record: Record, *formats: str) -> Extras:
        """A record's extras, with an entry for each object, if they are from one of the `formats`.

        Otherwise they are counted as lost, and the result is empty.
        """
        extras = record.extras
        if extras and extras.format not in formats:
            for values in (extras.dataset, extras.image, *extras.objects):
                self.lose(values)
        if not extras or extras.format not in formats:
            extras = Extras("", {}, {})
        return replace(extras, objects=extras.objects or (None,) * len(record.labels))

    def lose(self, values: Mapping[str, Any] | None) -> None:
        """Count the values that say anything as lost."""
        for key, value in (values or {}).items():
            if key == "categories":
                self.lost.update(*(one.keys() - {"id", "name"} for one in value))
            elif value not in (None, "", [], {}):
                self.lost.add(str(key))

    def home(self, splits: Sequence[str], pseudo: bool) -> str:
        """Which folder an image of these splits goes in. Stems differ within each."""
        return ""

    @abstractmethod
    def write_entry(self, entry: Entry) -> Any:
        """Write one image and its own files. This runs on many threads at once."""

    @abstractmethod
    def finish(self, results: Iterator[Any]) -> None:
        """Take what `write_entry` returns, in order, and write the files that all images share."""

    def put(self, path: str, content: bytes | str) -> None:
        target, data = self.folder / path, content.encode() if isinstance(content, str) else content
        if target.parent not in self._made:
            target.parent.mkdir(parents=True, exist_ok=True)
            self._made.add(target.parent)
        target.write_bytes(data)

    def put_image(self, folder: str, entry: Entry) -> None:
        """Copy the image, or encode it again if some programs would not see it upright and RGB.

        It gets its name once it is whole, so a job that is resumed keeps the images that it finds.
        """
        record, file, path = entry.record, entry.record.file, f"{folder}/{entry.name}"
        if (target := self.folder / path).exists() and target.stat().st_size:
            return
        content = file.portable_bytes() if isinstance(file, StoredImage) else None
        if content is None:
            content = encode_pixels(file.decode(), entry.name).content
            self._encoded_again.append(file.name)
        if record.source is not None and not has_provenance(content):
            provenance = Provenance(record.source, record.donors, int(record.pasted.sum()))
            content = with_provenance(content, provenance)
        self.put(f"{path}.partial", content)
        (self.folder / f"{path}.partial").replace(target)

    def _entries(self, records: Iterable[tuple[Record, Sequence[str]]]) -> Iterator[Entry]:
        names: dict[str, UniqueNames] = defaultdict(UniqueNames)
        # Weak, so that the images of a stream are not kept in memory.
        written: WeakKeyDictionary[ImageSource, dict[str, tuple[str, str]]] = WeakKeyDictionary()
        for record, splits in records:
            places = written.setdefault(record.file, {})
            if is_new := record.id not in places:
                home = self.home(splits, record.has_pseudo_labels)
                places[record.id] = home, names[home].take(stem_of(record.file.name))
            for split in splits:
                self.members.setdefault(split, []).append(places[record.id])
            if is_new:
                yield Entry(
                    without_doubtful(record), *places[record.id], _suffix(record.file), splits
                )


def _suffix(file: ImageSource) -> str:
    """The image's own suffix if that is true of what will be written, or else the usual one."""
    encoding = "PNG"
    if isinstance(file, StoredImage) and (file.header.portable or file.header.encoding == "JPEG"):
        encoding = file.header.encoding
    usual, own = ENCODINGS[encoding], suffix_of(file.name)
    return base_name(file.name)[-len(own) :] if own.replace("jpeg", "jpg") == usual else usual


def score_of(record: Record, index: int) -> dict[str, float]:
    """The key `score`, for a pseudo-label that has one."""
    score = record.scores[index]
    return {"score": round(float(score), 4)} if score is not None and math.isfinite(score) else {}


def keypoint_counts(data: Dataset) -> dict[int, int]:
    """How many keypoints an object has, by label, for the classes that have any."""
    return {
        int(record.labels[index]): len(points)
        for record in data.records
        for index, points in enumerate(record.keypoints)
        if points is not None
    }
