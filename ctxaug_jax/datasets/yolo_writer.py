"""Writing YOLO, as Ultralytics reads it: `data.yaml`, `images/SPLIT/` and `labels/SPLIT/`."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from ctxaug_jax.boxes import centres, extent, sizes
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.datasets.outlines import box_outline, outline
from ctxaug_jax.datasets.splits import UNLISTED, best_name, is_plain, training_name
from ctxaug_jax.datasets.writer import Entry, Names, Writer
from ctxaug_jax.sample import Record

logger = logging.getLogger(__name__)

_WARNINGS = {
    "crowds": "YOLO has no way to mark a crowd. Crowd regions left out: %d.",
    "boxes": "This output can train a detector, but not a segmenter. Objects with no mask: %d.",
}


class YoloWriter(Writer):
    """An image goes in the folder of one split. A split that shares images is a list of paths.

    Attributes:
        outlines: Whether masks are written. If not, every row is a box.
    """

    def __init__(self, folder: Path, like: Dataset, outlines: bool) -> None:
        super().__init__(folder, like)
        self.outlines = outlines
        self._folders: dict[str, str] = {}
        self._names = Names()

    def home(self, splits: Sequence[str]) -> str:
        home = min(splits, key=lambda split: ("/" in split, not is_plain(split)), default=None)
        home = home or (UNLISTED if self.like.splits else "train")
        self._folder(home)  # named here, in order, and only looked up on the threads
        return home

    def write_entry(self, entry: Entry) -> tuple[str, str, str, Counter[str]]:
        folder = self._folders[entry.home]
        self.put_image(f"images/{folder}", entry)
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
        for split, places in (homes | self.members).items():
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
        # Ultralytics insists on a `val`, and picks its best epoch by it, so that is never `test`.
        chosen = {"train": train, "val": best_name(others, "val") or train}
        if test := best_name(others, "test"):
            chosen["test"] = test
        return {
            **{key: name and sources[name] for key, name in chosen.items()},
            "names": dict(enumerate(self.like.classes)),
            "category_ids": list(self.like.category_ids),
            "splits": dict(sources),
        }

    def _rows(self, record: Record) -> tuple[str, Counter[str]]:
        kept = np.flatnonzero(~record.crowd)
        boxes, scale = record.boxes[kept].astype(float), extent(record.size)
        rings = [
            outline(mask, box) if self.outlines and mask is not None else None
            for mask, box in zip((record.masks[index] for index in kept), boxes, strict=True)
        ]
        missing = sum(ring is None for ring in rings)
        if missing == len(rings):
            rows = list(np.hstack([centres(boxes), sizes(boxes)]) / scale)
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
