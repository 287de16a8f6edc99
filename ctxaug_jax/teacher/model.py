"""A fitted teacher: detecting with it, choosing pseudo-labels, and keeping it on disk."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Array, Bool

from ctxaug_jax.core.boxes import iou
from ctxaug_jax.core.sample import Record
from ctxaug_jax.core.settings import settings
from ctxaug_jax.detector.model import to_detections
from ctxaug_jax.evaluation.detections import Detections
from ctxaug_jax.loaders.classical import resize
from ctxaug_jax.runtime.parallel import thread_map
from ctxaug_jax.teacher.calibration import Calibration, OperatingPoints
from ctxaug_jax.teacher.features import extract_features, in_batches, load_backbone_weights
from ctxaug_jax.teacher.network import TeacherHead, detect
from ctxaug_jax.teacher.settings import TeacherSettings
from ctxaug_jax.training.mesh import gather, make_mesh, replicate
from ctxaug_jax.training.model_files import load_model, save_model

_KIND = "teacher"
# From this chance up to its class's threshold, a box is neither an object nor background. It is
# low because hard-negative mining seeks out just the objects that the teacher missed.
_DOUBTFUL = 0.04
# Boxes that overlap this much are one object under two names.
_SAME_OBJECT_IOU = 0.7


@settings
class _Description:
    options: TeacherSettings
    scales: tuple[float, ...]


def detect_in_features(
    head: TeacherHead,
    weights: dict[str, Any],
    batches: Iterable[tuple[Array, int]],
    records: Sequence[Record],
) -> Iterator[Detections]:
    """Each record's detections with their raw scores, given `in_batches` of the features."""
    mesh, sizes = make_mesh(), (record.size for record in records)
    weights, labels = replicate(weights, mesh), np.arange(head.classes, dtype=np.int32)
    for features, count in batches:
        kept = gather(detect(head, weights, features), mesh)
        yield from to_detections(kept, list(islice(sizes, count)), labels)


@dataclass(frozen=True, eq=False)
class Teacher:
    """The heads and prototypes that `detect` takes as `weights`, and their calibration."""

    options: TeacherSettings
    head: TeacherHead
    weights: dict[str, Any]
    calibration: Calibration

    @cached_property
    def points(self) -> OperatingPoints:
        return self.calibration.operating_points(self.options.min_score)

    @property
    def trusted(self) -> Bool[np.ndarray, " classes"]:
        """The classes that get pseudo-labels."""
        precise = self.points.precision >= self.options.min_precision
        return precise & (self.calibration.objects > 0)

    def detect_all(self, records: Sequence[Record]) -> Iterator[Detections]:
        """Each image's boxes that are at least doubtful, best first, scored by their chance."""
        size = self.options.size, self.options.size
        images = thread_map(lambda record: resize(record.file.decode(), size), records)
        batches = ((extract_features(self._backbone, one), n) for one, n in in_batches(images))
        for found in detect_in_features(self.head, self.weights, batches, records):
            chances = self.calibration.probabilities(found.scores, found.labels).astype(np.float32)
            rows = np.argsort(-chances, kind="stable")[: np.count_nonzero(chances >= _DOUBTFUL)]
            yield Detections(found.boxes[rows], chances[rows], found.labels[rows])

    def label(self, photo: Record, found: Detections) -> Record | None:
        """The photo with its pseudo-labels, and doubtful boxes as crowds, if it is of any use.

        It is not if it has no label, or if it would show an untrusted class as background.
        """
        renamed = np.tril(iou(found.boxes, found.boxes) > _SAME_OBJECT_IOU, -1).any(axis=1)
        sure = (found.scores >= self.points.thresholds[found.labels]) & ~renamed
        if not sure.any() or not self.trusted[found.labels[sure]].all():
            return None
        scores = tuple(found.scores.tolist())
        blank = Record(id=photo.id, file=photo.file, boxes=found.boxes, labels=found.labels)
        return replace(blank, crowd=~sure, scores=scores).select(~renamed)

    def save(self, folder: Path) -> None:
        description = _Description(options=self.options, scales=self.head.scales)
        variables = {**self.weights, "calibration": self.calibration._asdict()}
        save_model(folder, _KIND, description, variables)

    @cached_property
    def _backbone(self) -> dict[str, Any]:
        return load_backbone_weights(self.options.backbone)


def load_teacher(folder: Path) -> Teacher:
    about, weights = load_model(folder, _KIND, _Description)
    calibration = Calibration(**weights.pop("calibration"))
    head = TeacherHead(len(calibration.offsets), about.scales)
    return Teacher(about.options, head, weights, calibration)
