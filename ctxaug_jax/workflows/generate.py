"""From a trained generator to a data set whose labels a detector has confirmed."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import count as count_from
from itertools import islice
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from ctxaug_jax.core.errors import CtxaugError, listed
from ctxaug_jax.core.sample import Sample
from ctxaug_jax.core.settings import Seed, settings
from ctxaug_jax.datasets.dataset import Dataset, match_classes
from ctxaug_jax.datasets.images.files import encode
from ctxaug_jax.datasets.write import output_format, write_dataset
from ctxaug_jax.detector.model import Detector
from ctxaug_jax.evaluation.generated import UNCONFIRMED, LabelCheck, confirm
from ctxaug_jax.gan.layouts import Kind, draw_layout, layouts_of
from ctxaug_jax.gan.model import Gan
from ctxaug_jax.loaders.layouts import Layout, stack_layouts
from ctxaug_jax.loaders.object_windows import gan_images
from ctxaug_jax.reports.pages import render_page
from ctxaug_jax.reports.sheets import contact_sheet, with_boxes
from ctxaug_jax.runtime.progress import track
from ctxaug_jax.storage.output import staged_folder

logger = logging.getLogger(__name__)

REPORT = "report.html"

_MIN_EXPECTED = 10  # give up once this many should have passed, at the least share that is accepted
_SHOWN = 40


@settings
class GenerateSettings:
    """What is asked of the generator, and what is kept."""

    layouts: Kind = "training"
    """Like the training images', or with one object made `small`, put in `corners`, or either."""
    min_score: Annotated[float, Field(gt=0, lt=1)] = 0.3
    """Every label needs a detection with this score, and every such detection a label."""
    min_share: Annotated[float, Field(gt=0, le=1)] = 0.02
    """Give up, and write nothing, if under this share is confirmed after ten should have been."""
    truncation: Annotated[float, Field(gt=0, le=1)] | None = None
    """Lower gives truer objects, and higher more variety. The default is the generator's own."""
    keep_all: bool = False
    """Keep images whether or not their labels hold. For study, not for training."""
    seed: Seed = 0
    """On one CPU, the same seed gives the same bytes."""


@dataclass
class GenerateStats:
    """What became of the images that were drawn.

    Attributes:
        drawn: How many there were.
        confirmed: How many of them the detector agreed with, or `None` if there is no detector.
        asked: By class name, the objects in all of them.
        found: Those that the detector found.
        kept: Those in the images that were kept.
        shown: The first few images that were kept (`True`) and refused (`False`).
    """

    drawn: int = 0
    confirmed: int | None = None
    asked: Counter[str] = field(default_factory=Counter)
    found: Counter[str] = field(default_factory=Counter)
    kept: Counter[str] = field(default_factory=Counter)
    shown: dict[bool, list[Sample]] = field(default_factory=lambda: {True: [], False: []})

    def add(self, sample: Sample, names: list[str], check: LabelCheck | None, kept: bool) -> None:
        self.drawn += 1
        self.asked.update(names)
        if check:
            self.confirmed = (self.confirmed or 0) + check.confirmed
            self.found.update(name for name, hit in zip(names, check.found, strict=True) if hit)
        if kept:
            self.kept.update(names)
        if len(self.shown[kept]) < _SHOWN:
            self.shown[kept].append(sample)


def generate(
    gan: Gan,
    out: str | Path,
    count: int,
    options: GenerateSettings = GenerateSettings(),
    *,
    format: str | None = None,
    boxes: Dataset | None = None,
    detector: Detector | None = None,
    inputs: tuple[str | Path, ...] = (),
) -> GenerateStats:
    """Write `count` generated images with their labels, and a report.

    Args:
        gan: The generator.
        out: A new or empty folder, or an earlier output.
        count: How many images to keep.
        options: Which layouts to draw, and which images to keep.
        format: "coco", "voc" or "yolo". The default is that of the generator's training data.
        boxes: Take the layouts of this data set's training split, in turn. A generator that
            learned from windows takes those around the objects.
        detector: What confirms the labels. The default is the generator's confirming detector.
        inputs: Further folders that the output must keep out of.
    """
    detector = detector or gan.confirming_detector
    if detector is None and (detector := gan.detector):
        logger.warning(
            "This generator has no confirming detector, so the one that steered it confirms the "
            "labels. Another, given as --detector, is harder to fool."
        )
    if count < 1:
        raise CtxaugError(f"The count must be at least 1, not {count}.")
    if detector is None and not options.keep_all:
        raise CtxaugError(
            "This generator was trained without a detector, so nothing can confirm its labels. "
            "Name one with --detector, or pass --keep-all to study the images as they come."
        )
    like = Dataset(
        records=(),
        classes=gan.classes,
        category_ids=gan.category_ids,
        format=gan.format,
        pixel_range=gan.pixel_range,
    )
    format, stats = output_format(like, format), GenerateStats()
    drawn = draw_samples(gan, options, boxes, detector)
    with staged_folder(out, [*inputs, *(boxes.inputs if boxes else ())]) as folder:
        kept = track(islice(_keep(drawn, gan, options, stats), count), "Generating", count)
        records = (encode(sample, f"{sample.id}.png") for sample in kept)
        write_dataset(folder, {None: records}, like=like, format=format)
        (folder / REPORT).write_bytes(_render_report(stats, gan, options, count))
    return stats


def draw_samples(
    gan: Gan,
    options: GenerateSettings = GenerateSettings(),
    boxes: Dataset | None = None,
    detector: Detector | None = None,
) -> Iterator[tuple[Sample, LabelCheck | None]]:
    """Yield generated samples without end, unfiltered, each with its `LabelCheck`."""
    gan = replace(gan, truncation=options.truncation or gan.truncation)
    known = gan.layouts if boxes is None else _given_layouts(boxes.training_split(), gan)
    if detector:
        detector.require_classes(gan.classes[k] for k in np.unique(known.labels[known.valid]))

    def layout(number: int) -> Layout:
        if boxes is not None and options.layouts == "training":
            return Layout(*(column[number % len(column)] for column in known))
        rng = np.random.default_rng([options.seed, number])
        return draw_layout(known, options.layouts, gan.size, gan.flip, rng)

    step = gan.batch_size
    for first in count_from(0, step):
        layouts = [layout(number) for number in range(first, first + step)]
        images = gan.draw(stack_layouts(layouts), options.seed, first)
        found = detector.detect_all(images, classes=gan.classes) if detector else None
        for number, (image, one) in enumerate(zip(images, layouts, strict=True), first):
            sample = Sample(
                id=f"generated_{options.seed}_{number:06}",
                image=image,
                boxes=one.boxes[one.valid] * gan.size,
                labels=one.labels[one.valid],
            )
            yield sample, confirm(sample, next(found), options.min_score) if found else None


def _given_layouts(data: Dataset, gan: Gan) -> Layout:
    """The data's layouts, with the generator's labels."""
    learned = set(gan.layouts.labels[gan.layouts.valid].tolist())
    if gan.window and (shared := {gan.classes[k] for k in learned}.intersection(data.classes)):
        data = gan_images(data, gan.size, gan.window, sorted(shared))
    layouts = layouts_of(data, gan.size)
    labels = [k if k in learned else -1 for k in match_classes(data.classes, gan.classes)]
    ours = np.where(layouts.valid, np.array(labels, np.int32)[layouts.labels], 0)
    if (ours < 0).any():
        unknown = listed(data.classes[k] for k in np.unique(layouts.labels[ours < 0]))
        raise CtxaugError(f"The generator has not learned to draw {unknown}.")
    return layouts._replace(labels=ours)


def _keep(
    drawn: Iterator[tuple[Sample, LabelCheck | None]],
    gan: Gan,
    options: GenerateSettings,
    stats: GenerateStats,
) -> Iterator[Sample]:
    for sample, check in drawn:
        confirmed = bool(check and check.confirmed)
        kept = confirmed or options.keep_all
        stats.add(sample, [gan.classes[label] for label in sample.labels], check, kept)
        due = stats.drawn * options.min_share
        if kept:
            yield sample if confirmed else replace(sample, id=UNCONFIRMED + sample.id)
        elif due >= _MIN_EXPECTED and (stats.confirmed or 0) < due:
            raise CtxaugError(
                f"Too few images pass: the detector confirms {stats.confirmed} of {stats.drawn}, "
                f"and finds {stats.found.total()} of their {stats.asked.total()} objects. Nothing "
                "was written. Train the generator or the detector for longer, lower --min-share, "
                "or look at the images with --keep-all."
            )


def _render_report(stats: GenerateStats, gan: Gan, options: GenerateSettings, count: int) -> bytes:
    def picture(one: Sample) -> np.ndarray:
        everything = np.ones(len(one.labels), bool)
        return with_boxes(
            one.image, one.boxes / gan.size, one.labels, everything, classes=gan.classes
        )

    sheets = {
        kept: contact_sheet([picture(one) for one in samples], 10)
        for kept, samples in stats.shown.items()
        if samples
    }
    return render_page("generate.html", stats=stats, options=options, count=count, sheets=sheets)
