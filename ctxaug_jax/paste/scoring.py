"""Asking a context model about candidate boxes, to fill the placement table."""

import zlib
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
from jaxtyping import Bool, Float, Float32, Int

from ctxaug_jax.core.boxes import area, extent
from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.core.sample import Image, Record
from ctxaug_jax.datasets.dataset import Dataset, match_classes
from ctxaug_jax.datasets.images.files import fingerprint
from ctxaug_jax.paste.candidates import ShapeHistogram
from ctxaug_jax.paste.compositor import Compositor
from ctxaug_jax.paste.placements import Placements
from ctxaug_jax.paste.profile import ClassProfile
from ctxaug_jax.paste.settings import PasteSettings
from ctxaug_jax.runtime.parallel import thread_map
from ctxaug_jax.storage.parts import Arrays, in_parts

#: The rows kept for one image: so many for each class, within bounds.
ROWS_PER_CLASS, MIN_ROWS, MAX_ROWS = 12, 128, 512
#: The default floor on the probability comes down by up to this factor where few places reach it.
FLOOR_RANGE = 0.1
_USUAL_FLOOR = 0.1
# A context model learns from three background boxes for each object.
_OBJECT_PRIOR, _MIN_LIFT = 0.25, 2.0
# Candidates drawn for each one scored: most of them are taken, in a full image.
_SURPLUS = 6
# Around the class's own sizes. It leans upward, since a cut-out doesn't quite fill its box.
_SIZE_RANGE = 0.8, 1.3
_COLUMNS = ("boxes", "labels", "scores", "counts")


@runtime_checkable
class ContextScorer(Protocol):
    """Anything that says what belongs in a box.

    A model that pays for each box may also have `max_candidates`, the most it scores an image.
    """

    @property
    def classes(self) -> Sequence[str]: ...

    def score(self, image: Image, boxes: Float32[np.ndarray, "n 4"]) -> Any:
        """For `xyxy` boxes in pixels, (N, K + 1) probabilities with the background last."""


def default_floors(profile: ClassProfile) -> Float[np.ndarray, " classes"]:
    """The probability at which a place suits each class: 0.1, or twice the class's prior if less.

    A model's probability for a class grows with the class's share of the objects, so a rare class
    never reaches a floor that suits a common one.
    """
    priors = _OBJECT_PRIOR * profile.objects / max(profile.objects.sum(), 1)
    return np.where(priors > 0, np.minimum(_MIN_LIFT * priors, _USUAL_FLOOR), _USUAL_FLOOR)


def score_placements(
    data: Dataset,
    model: ContextScorer,
    settings: PasteSettings = PasteSettings(),
    seed: int = 0,
    without: Collection[int] = (),
    cache_dir: Path | None = None,
) -> Placements:
    """Score free boxes in every image, with one call of the model each, and keep the best.

    The model may know only some of the data's classes; they are matched by name. The labels in
    `without` are left out of the table too. Work so far is kept in `cache_dir`, to resume.
    """
    known = list(model.classes)
    matches = enumerate(match_classes(data.classes, known))
    scored = {label: at for label, at in matches if at is not None and label not in without}
    if not scored:
        raise CtxaugError(
            f"The context model knows none of the data's classes. It has: {', '.join(known)}."
        )
    classes, columns = tuple(data.classes[label] for label in scored), list(scored.values())
    count = min(settings.candidates, getattr(model, "max_candidates", settings.candidates))
    profile = ClassProfile.fit(data, settings)
    floors = FLOOR_RANGE * default_floors(profile)[list(scored)]
    if settings.min_score is not None:
        floors[:] = settings.min_score
    min_size = int(profile.min_sizes[list(scored)].min())
    shapes = _fit_shapes(data, list(scored))

    def prepare(record: Record) -> tuple[Image, Float32[np.ndarray, "n 4"]]:
        # Seeded by id, so that an image gets the same boxes in any subset of the data.
        rng = np.random.default_rng([seed, zlib.crc32(record.id.encode(errors="replace"))])
        boxes = shapes.sample(rng, _SURPLUS * count)
        return record.file.decode(), _free_boxes(record, boxes, settings, min_size)[:count]

    def score(records: Sequence[Record], advance: Callable[[], None]) -> Arrays:
        rows = []
        for image, boxes in thread_map(prepare, records):
            scores = np.zeros((0, len(columns)), np.float32)
            if len(boxes):
                pixels = boxes * extent(image.shape[:2])
                scores = np.asarray(model.score(image, pixels), np.float32)[:, columns]
            if settings.min_score is None:
                scores = np.where(_has_class_size(boxes, profile.sizes[list(scored)]), scores, 0)
            picks, labels = _best(scores, floors)
            rows.append(
                (boxes[picks], labels.astype(np.int32), scores[picks, labels], [len(picks)])
            )
            advance()
        return dict(zip(_COLUMNS, map(np.concatenate, zip(*rows, strict=True)), strict=True))

    parts = list(in_parts(score, data.records, cache_dir, "Scoring places"))
    boxes, labels, scores, counts = (np.concatenate([p[name] for p in parts]) for name in _COLUMNS)
    return Placements(
        classes=classes,
        ids=tuple(record.id for record in data.records),
        fingerprints=tuple(fingerprint(record.file) for record in data.records),
        sizes=np.array([record.size for record in data.records], np.int32),
        ends=np.cumsum(counts, dtype=np.int64),
        boxes=boxes,
        labels=labels,
        scores=scores,
    )


def _fit_shapes(data: Dataset, labels: list[int]) -> ShapeHistogram:
    boxes = np.concatenate(
        [
            record.boxes[np.isin(record.labels, labels) & ~record.crowd] / extent(record.size)
            for record in data.records
        ]
    )
    if not len(boxes):  # Backgrounds alone: try every plausible width and height.
        sides = np.geomspace(0.08, 0.6, 60)
        boxes = np.stack(np.broadcast_arrays(0, 0, sides[:, None], sides), -1).reshape(-1, 4)
    return ShapeHistogram.fit(boxes)


def _free_boxes(
    record: Record, boxes: Float32[np.ndarray, "n 4"], settings: PasteSettings, min_size: int
) -> Float32[np.ndarray, "free 4"]:
    """The boxes of an allowed size that leave the image's objects in view."""
    pixels = boxes * extent(record.size)
    least, most = settings.pixel_areas(record.size, min_size)
    sized = (area(pixels) >= least) & (area(pixels) <= most)
    return boxes[sized][Compositor(record, settings.max_hidden).has_room(pixels[sized])]


def _has_class_size(
    boxes: Float32[np.ndarray, "boxes 4"], quantiles: Float[np.ndarray, "classes quantiles"]
) -> Bool[np.ndarray, "boxes classes"]:
    """Whether a fractional box would hold an object of a size that the class has."""
    sizes = np.sqrt(area(boxes))[:, None]
    return (sizes >= _SIZE_RANGE[0] * quantiles[:, 0]) & (
        sizes <= _SIZE_RANGE[1] * quantiles[:, -1]
    )


def _best(
    scores: Float[np.ndarray, "boxes classes"], floors: Float[np.ndarray, " classes"]
) -> tuple[Int[np.ndarray, " rows"], Int[np.ndarray, " rows"]]:
    """Every class's best box, then every class's second, and so on: no class crowds out another."""
    rows = min(max(ROWS_PER_CLASS * len(floors), MIN_ROWS), MAX_ROWS)
    order = np.argsort(-scores, axis=0, kind="stable")[:rows]
    ranked = np.take_along_axis(scores, order, axis=0)
    ranks, labels = np.nonzero(ranked >= floors)
    keep = np.lexsort((-ranked[ranks, labels], ranks))[:rows]
    return order[ranks, labels][keep], labels[keep]
