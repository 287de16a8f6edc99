"""From a trained detector and images to a results file, and to pictures of what it found."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ctxaug_jax.core.errors import CtxaugError, listed
from ctxaug_jax.datasets.dataset import Dataset, match_classes
from ctxaug_jax.datasets.formats.raw import DEFAULT_CLASS
from ctxaug_jax.datasets.images.files import encode_pixels, is_deep
from ctxaug_jax.datasets.images.pixel_range import PixelRange
from ctxaug_jax.datasets.load import NoAnnotationsError, load_dataset, load_images
from ctxaug_jax.detector.model import Detector, load_detector
from ctxaug_jax.evaluation.coco_results import check_replaceable, write_results
from ctxaug_jax.evaluation.detections import Detections
from ctxaug_jax.reports.drawing import class_colour, draw_boxes
from ctxaug_jax.runtime.progress import track
from ctxaug_jax.storage.output import check_output, staged_folder

logger = logging.getLogger(__name__)


def detect(
    model: str | Path,
    data: str | Path,
    out: Path,
    split: str | None = None,
    draw: Path | None = None,
    draw_above: float = 0.3,
    image_folder: Path | None = None,
) -> list[Detections]:
    """Write a COCO results list for a data set or plain images, and return what is in it."""
    check_replaceable(out)
    detector = load_detector(model)
    images = _open(data, split, image_folder, detector.pixel_range)
    if detector.pixel_range is None and any(is_deep(record.file) for record in images.records):
        logger.warning("The detector stores no pixel range, so that of these images is used.")
    # Labels that name no class, as masks often don't, have none to match.
    if set(images.classes) <= {DEFAULT_CLASS} - set(detector.classes):
        images = replace(images, classes=detector.classes, category_ids=detector.category_ids)
    _check_classes(images, detector)
    inputs = [*images.inputs, model, out]
    if draw:
        check_output(draw, inputs)
    found = detector.detect_all(images.records, classes=images.classes)
    detections = list(track(found, "Detecting", len(images)))
    write_results(out, images, detections)
    if draw:
        with staged_folder(draw, inputs) as folder:
            _draw(folder, images, detections, draw_above)
    return detections


def _open(
    data: str | Path, split: str | None, images: Path | None, pixel_range: PixelRange | None
) -> Dataset:
    try:
        return load_dataset(data, split, images=images, pixel_range=pixel_range)
    except NoAnnotationsError:
        if split or images:
            raise
        return load_images(data, pixel_range)


def _check_classes(data: Dataset, detector: Detector) -> None:
    labels = match_classes(detector.classes, data.classes)
    missing = [name for name, label in zip(detector.classes, labels, strict=True) if label is None]
    if len(missing) == len(detector.classes):
        raise CtxaugError(
            f"The detector finds {listed(detector.classes)}, and the data has none of them: it has "
            f"{listed(data.classes)}. To run it all the same, give the folder of the images alone."
        )
    if missing:
        logger.warning("Left out, because the data has no such class: %s.", listed(missing))


def _draw(folder: Path, data: Dataset, detections: Sequence[Detections], above: float) -> None:
    stems = [Path(record.file.name).stem for record in data.records]
    uses = Counter(stem.casefold() for stem in stems)
    for number, found in enumerate(track(detections, "Drawing", len(detections))):
        shown = np.flatnonzero(found.scores >= above)[::-1]  # the best is drawn last, on top
        captions = [f"{data.classes[found.labels[i]]} {found.scores[i]:.2f}" for i in shown]
        colours = [class_colour(int(label)) for label in found.labels[shown]]
        picture = draw_boxes(data[number].image, found.boxes[shown], captions, colours)
        stem = stems[number]
        name = f"{stem}.jpg" if uses[stem.casefold()] == 1 else f"{stem}~{number + 1}.jpg"
        (folder / name).write_bytes(encode_pixels(picture, name).read_bytes())
