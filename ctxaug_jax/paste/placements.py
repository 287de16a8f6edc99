"""The placement table: each image's best boxes for each class, scored once and kept."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy
from jaxtyping import Float32, Int32, Int64

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.datasets.images.files import fingerprint
from ctxaug_jax.storage.output import write_atomically

FORMAT_VERSION = 1
_KEY = "ctxaug_placements"
_NAMES = ("classes", "ids", "fingerprints")
_ARRAYS = ("sizes", "ends", "boxes", "labels", "scores")


@dataclass(frozen=True, eq=False)
class Placements:
    """Rows of a box, a class and a probability, grouped by image.

    Attributes:
        classes: The classes that were scored, which `labels` index.
        ids: Each image's `Sample.id`.
        fingerprints: Of each image's file, to tell when it has changed.
        sizes: Each image's `(height, width)` when it was scored.
        ends: Where each image's rows end.
        boxes: `xyxy` in fractions of the image.
        labels: The class of each row.
        scores: The context model's probability for that class in that box.
    """

    classes: tuple[str, ...]
    ids: tuple[str, ...]
    fingerprints: tuple[str, ...]
    sizes: Int32[np.ndarray, "images 2"]
    ends: Int64[np.ndarray, " images"]
    boxes: Float32[np.ndarray, "rows 4"]
    labels: Int32[np.ndarray, " rows"]
    scores: Float32[np.ndarray, " rows"]

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.ids)}

    def position(self, image_id: str) -> int:
        """Where an image is in `ids`."""
        if image_id not in self._positions:
            raise CtxaugError(
                f"The image {image_id!r} is not among the {len(self.ids)} whose placements were "
                "scored. Score the data set that it is in."
            )
        return self._positions[image_id]

    def rows(self, image_id: str) -> slice:
        """An image's part of `boxes`, `labels` and `scores`."""
        position = self.position(image_id)
        return slice(int(self.ends[position - 1]) if position else 0, int(self.ends[position]))

    def check_covers(self, data: Dataset) -> None:
        """Refuse data with an image that was not scored, or that has changed since."""
        for record in data.records:
            if self.fingerprints[self.position(record.id)] != fingerprint(record.file):
                raise CtxaugError(
                    f"The image {record.id!r} has changed since its placements were scored. "
                    "Score them again."
                )

    def save(self, path: str | Path) -> None:
        """Write one safetensors file."""
        header = {"version": FORMAT_VERSION} | {name: getattr(self, name) for name in _NAMES}
        arrays = {name: np.ascontiguousarray(getattr(self, name)) for name in _ARRAYS}
        write_atomically(Path(path), safetensors.numpy.save(arrays, {_KEY: json.dumps(header)}))

    @classmethod
    def load(cls, path: str | Path) -> "Placements":
        """Read what `save` wrote."""
        if not Path(path).is_file():
            raise CtxaugError(f"There is no placement table at {path}.")
        try:
            with safetensors.safe_open(path, "numpy") as file:
                header = json.loads((file.metadata() or {})[_KEY])
                if header["version"] > FORMAT_VERSION:
                    raise CtxaugError(
                        f"{path} has format version {header['version']}, and this ctxaug reads up "
                        f"to {FORMAT_VERSION}. Upgrade it, or score the placements again."
                    )
                arrays = {name: file.get_tensor(name) for name in _ARRAYS}
            classes, ids, fingerprints = (tuple(header[name]) for name in _NAMES)
            table = cls(classes, ids, fingerprints, **arrays)
            table._check()
        except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
            raise CtxaugError(f"{path} is not a placement table, or is damaged.") from error
        return table

    def _check(self) -> None:
        images, rows = len(self.ids), len(self.labels)
        if not (
            (self.sizes.shape, self.ends.shape) == ((images, 2), (images,))
            and (self.boxes.shape, self.scores.shape) == ((rows, 4), (rows,))
            and len(self.fingerprints) == images
            and (np.diff(self.ends, prepend=0, append=rows) >= 0).all()
            and ((self.labels >= 0) & (self.labels < len(self.classes))).all()
            and ((self.boxes >= 0) & (self.boxes <= 1)).all()
        ):
            raise ValueError("the arrays disagree")
