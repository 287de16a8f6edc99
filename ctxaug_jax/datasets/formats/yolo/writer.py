"""Writing YOLO, as Ultralytics reads it: `data.yaml`, `images/SPLIT/` and `labels/SPLIT/`."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from jaxtyping import Float

from ctxaug_jax.core.bitmaps import Mask
from ctxaug_jax.core.boxes import centres, extent, sizes
from ctxaug_jax.core.sample import Record
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.datasets.formats.base_writer import Entry, UniqueNames, Writer, keypoint_counts
from ctxaug_jax.datasets.formats.outlines import (
    Ring,
    box_outline,
    four_corners,
    has_four_corners,
    outline,
)
from ctxaug_jax.datasets.formats.yolo.config import PSEUDO_SUFFIX, parse_kpt_shape
from ctxaug_jax.datasets.splits.names import UNLISTED, best_name, is_plain, training_name

logger = logging.getLogger(__name__)

_FLAGS = ("difficult", "truncated")
_WARNINGS = {
    "crowds": "YOLO has no way to mark a crowd. Crowd regions left out: %d.",
    "boxes": "This output can train a detector, but not a segmenter. Objects with no mask: %d.",
}


class YoloWriter(Writer):
    """An image goes in the folder of one split. A split that shares images is a list of paths.

    So is one with pseudo-labels, which have a folder of their own.

    Attributes:
        outlines: Whether masks are written. If not, every row is a box.
        oriented: Whether the input's rows are all four corners, which every row then is.
        kpt_shape: The keypoints that follow each box. A row can't have a mask as well.
    """

    title = "YOLO"

    def __init__(self, folder: Path, like: Dataset, outlines: bool) -> None:
        super().__init__(folder, like)
        is_own = like.format == "yolo"
        read = (one.extras for one in like.records if one.extras and one.extras.format == "yolo")
        self._others = next((dict(extras.dataset) for extras in read), {})
        self.kpt_shape: list[int] | None = None
        if (counts := keypoint_counts(like)) and (is_own or not outlines):
            self._others.setdefault("kpt_shape", [max(counts.values()), 3])
        if "kpt_shape" in self._others:
            self.kpt_shape = list(parse_kpt_shape(self._others["kpt_shape"], folder))
            self.lost.update(["masks"] * outlines)
        elif counts:
            self.lost.add("keypoints")
        self.outlines = outlines and not self.kpt_shape
        masks = (mask for record in like.records for mask in record.masks)
        self.oriented = is_own and outlines and all(map(has_four_corners, masks))
        self._folders: dict[str, str] = {}
        self._names = UniqueNames()

    def home(self, splits: Sequence[str], pseudo: bool) -> str:
        home = min(splits, key=lambda split: ("/" in split, not is_plain(split)), default=None)
        home = home or (UNLISTED if self.like.splits else "train")
        home += PSEUDO_SUFFIX * pseudo
        self._folder(home)  # named here, in order, and only looked up on the threads
        return home

    def write_entry(self, entry: Entry) -> tuple[str, str, str, Counter[str]]:
        folder = self._folders[entry.home]
        self.put_image(f"images/{folder}", entry)
        for values in self.extras(entry.record, "yolo").objects:
            self.lose(values)  # Ultralytics won't train on a row with a confidence or a track id.
        if original := self.original(entry.record):
            self.lose({flag: True for flag in _FLAGS if getattr(original, flag).any()})
        text, losses = self._rows(entry.record)
        self.put(f"labels/{folder}/{entry.stem}.txt", text)
        return entry.home, entry.stem, entry.name, losses

    def finish(self, results: Iterator[tuple[str, str, str, Counter[str]]]) -> None:
        paths = {}
        homes: dict[str, list[tuple[str, str]]] = {}
        losses: Counter[str] = Counter()
        for home, stem, name, lost in results:
            paths[home, stem] = f"./images/{self._folder(home)}/{name}"
            homes.setdefault(home, []).append((home, stem))
            losses += lost
        sources = {}
        splits: dict[str, list[tuple[str, str]]] = {}
        for home, places in homes.items():
            splits.setdefault(home.removesuffix(PSEUDO_SUFFIX), []).extend(places)
        for split, places in (splits | self.members).items():
            sources[split] = f"images/{self._folder(split)}"
            if places != homes.get(split):
                sources[split] = f"{self._folder(split)}.txt"
                self.put(sources[split], "".join(f"{paths[place]}\n" for place in places))
        config = yaml.safe_dump(self._config(sources), sort_keys=False, allow_unicode=True)
        self.put("data.yaml", config)
        for kind, count in losses.items():
            logger.warning(_WARNINGS[kind], count)

    def _folder(self, split: str) -> str:
        if split not in self._folders:
            # Ultralytics finds labels by replacing the last `images` of a path.
            self._folders[split] = self._names.take("images_" if split == "images" else split)
        return self._folders[split]

    def _config(self, sources: Mapping[str, str]) -> dict[str, Any]:
        names = list(sources)
        train = training_name(names)
        others = [name for name in names if name != train]
        # Ultralytics picks its best epoch by `val`, so that is never `train` or `test`.
        chosen = {
            "train": train,
            "val": best_name(others, "val"),
            "test": best_name(others, "test"),
        }
        if not chosen["val"]:
            logger.warning(
                "The data has no validation split, so data.yaml has no `val`, which Ultralytics "
                "needs. Add one, or hold some images out with --val-share 0.2."
            )
        return {
            **{key: sources[name] for key, name in chosen.items() if name},
            "names": dict(enumerate(self.like.classes)),
            **self._others,
            "category_ids": list(self.like.category_ids),
            "splits": dict(sources),
        }

    def _rows(self, record: Record) -> tuple[str, Counter[str]]:
        kept = np.flatnonzero(~record.crowd)
        boxes, scale = record.boxes[kept].astype(float), extent(record.size)
        rings = [self._ring(record.masks[n], box) for n, box in zip(kept, boxes, strict=True)]
        missing = sum(ring is None for ring in rings)
        if missing == len(rings):
            fractions = np.hstack([centres(boxes), sizes(boxes)]) / scale
            rows = list(np.hstack([fractions, self._keypoints(record)[kept]]))
        else:
            # Ultralytics would read a box row among polygons as a polygon of two points.
            rows = [
                ((box_outline(box) if ring is None else ring) / scale[:2]).ravel()
                for ring, box in zip(rings, boxes, strict=True)
            ]
        text = "".join(
            ("%d" + " %.6f" * len(row) + "\n") % (label, *row.tolist())
            for label, row in zip(record.labels[kept], rows, strict=True)
        )
        return text, Counter(crowds=int(record.crowd.sum()), boxes=missing * self.outlines)

    def _ring(self, mask: Mask | None, box: Float[np.ndarray, "4"]) -> Ring | None:
        if self.oriented:
            corners = None if mask is None else four_corners(mask)
            return box_outline(box)[::2] if corners is None else corners
        return outline(mask, box) if self.outlines and mask is not None else None

    def _keypoints(self, record: Record) -> Float[np.ndarray, "n values"]:
        """Each object's, in fractions. Those that it lacks are zeros."""
        count, dimensions = self.kpt_shape or (0, 3)
        values = np.zeros((len(record.labels), count, 3))
        for row, points in zip(values, record.keypoints, strict=True):
            if points is not None:
                row[: len(points)] = points[:count] / [[*record.size[::-1], 1]]
        return values[..., :dimensions].reshape(len(values), count * dimensions)
