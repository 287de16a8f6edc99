"""From a folder of photos to pseudo-labelled training images: what `--unlabelled` does.

JAX is imported only if there are photos.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import platformdirs
from jaxtyping import Int

from ctxaug_jax.core.errors import listed, printable
from ctxaug_jax.core.sample import Record
from ctxaug_jax.core.settings import settings, to_plain
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.datasets.digests import describe_data, describe_masks, digest_of
from ctxaug_jax.datasets.images.files import fingerprint
from ctxaug_jax.datasets.unlabelled import Photos, open_photos
from ctxaug_jax.evaluation.detections import Detections, pack_detections, unpack_detections
from ctxaug_jax.runs.identity import describe_backbone
from ctxaug_jax.runtime.parallel import thread_map
from ctxaug_jax.storage.parts import Arrays, in_parts
from ctxaug_jax.teacher.settings import TeacherSettings

if TYPE_CHECKING:
    from ctxaug_jax.teacher.model import Teacher
else:
    Teacher = Any

logger = logging.getLogger(__name__)

# Raise this with any change to what the teacher learns or stores.
_CACHE_VERSION = 2


@settings
class UnlabelledSettings:
    """Photos with no labels, and the teacher that labels them."""

    unlabelled: Path | None = None
    """A folder of photos with no labels. They are model-labelled, and join the training split."""
    teacher: TeacherSettings = field(default_factory=TeacherSettings)


@dataclass(frozen=True, eq=False)
class PseudoLabels:
    """What a teacher made of some photos. `records` are those that got a label."""

    classes: tuple[str, ...]
    photos: Photos
    teacher: Teacher
    records: list[Record]

    @property
    def per_class(self) -> Int[np.ndarray, " classes"]:
        labels = [label for one in self.records for label in one.labels[~one.crowd].tolist()]
        return np.bincount(np.array(labels, int), minlength=len(self.classes))

    @property
    def untrusted(self) -> list[str]:
        """The classes that have labelled objects, and too poor a precision to get more."""
        poor = ~self.teacher.trusted & (self.teacher.calibration.objects > 0)
        return list(compress(self.classes, poor))

    @property
    def precision(self) -> float:
        """The estimated share of the labels that are right."""
        counts = self.per_class
        return float(counts @ self.teacher.points.precision / max(counts.sum(), 1))

    def summary(self) -> Iterator[str]:
        yield (
            f"Model-labelled {self.per_class.sum()} objects in {len(self.records)} of "
            f"{len(self.photos.records)} photos."
            + f" By folds of the training split, about {self.precision:.0%} are right."
            * bool(self.records)
        )
        if names := self.untrusted:
            yield printable(
                f"No pseudo-labels, as under {self.teacher.options.min_precision:.0%} would be "
                f"right ({len(names)}): {listed(names, 50)}."
            )

    def log_summary(self) -> None:
        logger.log(logging.INFO if self.records else logging.WARNING, "\n".join(self.summary()))


def pseudo_label(
    data: Dataset, photos: str | Path, options: TeacherSettings = TeacherSettings()
) -> Dataset:
    """The data with model-labelled photos added to its training split.

    A teacher learns from the training split alone. Photos that are corrupt, that are training or
    held-out images, or in which it is sure of nothing, are left out. The work is cached on disk.

    Args:
        data: Labelled images.
        photos: A folder of images with no labels.
        options: How the teacher is trained, and how sure it must be.
    """
    labels = label_photos(data, Path(photos), options)
    labels.log_summary()
    return data.with_training_records(labels.records)


def label_photos(
    data: Dataset, folder: Path, options: TeacherSettings, held_out: Sequence[Record] = ()
) -> PseudoLabels:
    """Label the photos that are not in `data`, nor among the further images that are `held_out`."""
    photos = open_photos(folder, data, held_out)
    teacher, cache = cached_teacher(data.training_split(), options)
    parts = in_parts(
        partial(_detect, teacher), photos.records, cache, "Labelling photos", _describe_photos
    )
    detections = (found for part in parts for found in unpack_detections(part))
    records = list(filter(None, map(teacher.label, photos.records, detections, strict=True)))
    return PseudoLabels(data.classes, photos, teacher, records)


def cached_teacher(training: Dataset, options: TeacherSettings) -> tuple[Teacher, Path | None]:
    """The teacher, and the folder for its detections."""
    import jax

    from ctxaug_jax.networks.backend import describe_precision
    from ctxaug_jax.teacher.model import load_teacher
    from ctxaug_jax.teacher.training import fit_teacher
    from ctxaug_jax.training.distributed import wait_for_hosts

    recipe = to_plain(options) | {"backbone": describe_backbone(options.backbone)}
    del recipe["min_score"], recipe["min_precision"]  # They only choose among the detections.
    if jax.process_count() > 1:  # Hosts work in step, so none may skip what another must compute.
        wait_for_hosts()
        return fit_teacher(training, options), None
    images = describe_data(training), describe_masks(training)
    key = digest_of(_CACHE_VERSION, recipe, images, describe_precision())
    folder = platformdirs.user_cache_path("ctxaug") / "teachers" / key
    if not (folder / "model.json").exists():
        logger.info("Training a teacher on %d labelled images.", len(training))
        fit_teacher(training, options).save(folder)
    return replace(load_teacher(folder), options=options), folder


def _detect(teacher: Teacher, photos: Sequence[Record], advance: Callable[[], None]) -> Arrays:
    detections: list[Detections] = []
    for found in teacher.detect_all(photos):
        detections.append(found)
        advance()
    return pack_detections(detections)


def _describe_photos(photos: Sequence[Record]) -> str:
    return digest_of(list(thread_map(fingerprint, [photo.file for photo in photos])))
