"""Estimates on disk: a small file for each image, named after all that they depend on."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path

import platformdirs

from ctxaug_jax.core.sample import Record
from ctxaug_jax.datasets.images.files import fingerprint
from ctxaug_jax.datasets.stored_masks import RunLengths
from ctxaug_jax.storage.output import write_atomically

# Raise this with any change to the files' format or to what a method returns.
_VERSION = 3


class MaskCache:
    """The estimates of one method and one set of weights, refusals included."""

    def __init__(self, method: str, weights: str, folder: str | Path | None) -> None:
        self._folder = Path(folder or platformdirs.user_cache_path("ctxaug") / "masks")
        self._recipe = [_VERSION, method, _identify(weights)]

    def read(self, record: Record, wanted: list[int]) -> list[RunLengths | None] | None:
        """The masks of the wanted objects, or `None` if they have to be estimated."""
        path = self._path(record, wanted)
        try:
            entries = json.loads(path.read_bytes())
        except OSError, ValueError:
            return None
        return [counts and RunLengths(counts, record.size, estimated=True) for counts in entries]

    def write(self, record: Record, wanted: list[int], masks: list[RunLengths | None]) -> None:
        content = json.dumps([mask and mask.counts for mask in masks]).encode()
        with suppress(OSError):  # A full or read-only home folder only costs time.
            write_atomically(self._path(record, wanted), content)

    def _path(self, record: Record, wanted: list[int]) -> Path:
        labels = [record.boxes.tolist(), record.labels.tolist(), record.crowd.tolist(), wanted]
        key = json.dumps([self._recipe, fingerprint(record.file), record.size, labels])
        return self._folder / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.json"


def _identify(weights: str) -> list[str]:
    """Local weights are known by their content, and those on the hub by their name."""
    path = Path(weights).expanduser()
    digests = []
    for file in sorted(path.glob("*.safetensors")) if path.is_dir() else [path]:
        with suppress(OSError), file.open("rb") as stream:
            digests.append(hashlib.file_digest(stream, "sha256").hexdigest())
    return digests or [weights]
