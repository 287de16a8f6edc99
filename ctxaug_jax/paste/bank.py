"""The bank of cut-outs: one memory-mapped file that every worker process shares.

The file is named after a hash of its contents, so it can't be stale, and it outlives the process
so that a pickled bank still opens. Files that nobody has opened for a fortnight are deleted.
"""

import hashlib
import os
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import platformdirs

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.paste.blending import Rgba
from ctxaug_jax.paste.cutouts import Cutout, CutoutSource
from ctxaug_jax.paste.keypoints import Keypoints
from ctxaug_jax.paste.selection import RejectReason

_KEEP_SECONDS = 14 * 24 * 3600
_SMALLEST_LEVEL = 16
_ENTRY = np.dtype(
    [
        ("offset", np.int64),
        ("height", np.int32),
        ("width", np.int32),
        ("label", np.int32),
        ("cut", np.int8),
        ("estimated", bool),
        ("fallback", bool),
    ]
)


@dataclass(frozen=True, eq=False)
class Bank:
    """Cut-outs on disk. A pickle holds the path and the entries, and no pixels.

    Attributes:
        path: The RGBA pixels of each cut-out in turn, at full size and then halved repeatedly.
        entries: A record for each: `offset`, `height`, `width`, and the `label`, `cut`, `estimated`
            and `fallback` of its `Cutout`.
        sources: Where each is from.
        rejected: How many objects were not clean, by label and reason.
        keypoints: By index, those of the cut-outs that have any, in fractions of the cut-out.
    """

    path: Path
    entries: np.ndarray
    sources: tuple[CutoutSource, ...]
    rejected: Counter[tuple[int, RejectReason]]
    keypoints: Mapping[int, Keypoints]

    @classmethod
    def build(cls, cutouts: Iterable[Cutout | tuple[int, RejectReason]]) -> "Bank":
        """Write cut-outs as they come, holding one at a time."""
        folder = _folder()
        _delete_unused(folder)
        entries, keypoints, digest = [], {}, hashlib.sha256()
        sources: list[CutoutSource] = []
        rejected: Counter[tuple[int, RejectReason]] = Counter()
        handle, partial = tempfile.mkstemp(".partial", dir=folder)
        try:
            with os.fdopen(handle, "wb") as file:
                for item in cutouts:
                    if not isinstance(item, Cutout):
                        rejected[item] += 1
                        continue
                    shape = item.pixels.shape[:2]
                    kind = item.label, item.cut, item.estimated, item.fallback
                    entries.append((file.tell(), *shape, *kind))
                    if item.keypoints is not None:
                        keypoints[len(sources)] = item.keypoints
                    sources.append(item.source)
                    pixels = item.pixels
                    for height, width in [shape, *_halves(*shape)]:
                        pixels = cv2.resize(pixels, (width, height))
                        digest.update(pixels.data)
                        file.write(pixels.data)
            path = folder / f"{digest.hexdigest()[:32]}.rgba"
            # Windows can't replace a file that is mapped, and then it has these bytes already.
            with suppress(PermissionError):
                Path(partial).replace(path)
        finally:
            Path(partial).unlink(missing_ok=True)
        return cls(path, np.array(entries, _ENTRY), tuple(sources), rejected, keypoints)

    @property
    def reject_counts(self) -> dict[RejectReason, int]:
        """How many objects were not clean, commonest reason first."""
        return self.reject_counts_of(label for label, _ in self.rejected)

    def reject_counts_of(self, labels: Iterable[int]) -> dict[RejectReason, int]:
        """`reject_counts` for some classes."""
        chosen = set(labels)
        reasons = (reason for label, reason in self.rejected.elements() if label in chosen)
        return dict(Counter(reasons).most_common())

    def __len__(self) -> int:
        return len(self.entries)

    def pixels(self, index: int, size: tuple[int, int]) -> Rgba:
        """A cut-out at its smallest stored size that covers `(height, width)`, or else whole."""
        offset, height, width, *_ = self.entries.item(index)
        for rows, columns in _halves(height, width):
            if rows < size[0] or columns < size[1]:
                break
            offset, height, width = offset + height * width * 4, rows, columns
        return self._bytes[offset : offset + height * width * 4].reshape(height, width, 4)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_bytes"}

    @cached_property
    def _bytes(self) -> np.ndarray:
        try:
            mapped = np.asarray(np.memmap(self.path, np.uint8, "r"))
        except FileNotFoundError as error:
            raise CtxaugError(
                f"The cut-outs at {self.path} are gone, or on another machine. "
                "Call CopyPaste.fit again to rebuild them."
            ) from error
        with suppress(OSError):
            os.utime(self.path)
        return mapped


def _folder() -> Path:
    folder = platformdirs.user_cache_path("ctxaug") / "banks"
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    # Containers and clusters often have no home folder, or a read-only one.
    return folder if os.access(folder, os.W_OK) else Path(_temporary_folder().name)


@cache
def _temporary_folder() -> tempfile.TemporaryDirectory[str]:
    """A private folder that lasts as long as this process."""
    return tempfile.TemporaryDirectory(prefix="ctxaug-")


def _halves(height: int, width: int) -> Iterator[tuple[int, int]]:
    """The smaller sizes that a cut-out is stored at. Bilinear shrinking aliases beyond a half."""
    while max(height, width) > _SMALLEST_LEVEL:
        height, width = (height + 1) // 2, (width + 1) // 2
        yield height, width


def _delete_unused(folder: Path) -> None:
    for path in folder.iterdir():
        with suppress(OSError):  # Another process may be doing the same.
            if time.time() - path.stat().st_mtime > _KEEP_SECONDS:
                path.unlink()
