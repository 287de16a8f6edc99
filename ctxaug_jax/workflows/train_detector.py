"""From labelled images to a trained detector, in a folder that the run can resume from."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import jax
from pydantic import NonNegativeInt, PositiveInt

from ctxaug_jax.core.errors import CtxaugError, listed
from ctxaug_jax.core.sample import Record
from ctxaug_jax.core.settings import Share, settings
from ctxaug_jax.datasets.dataset import Dataset, label_map
from ctxaug_jax.datasets.digests import describe_data, describe_masks
from ctxaug_jax.datasets.load import load_dataset
from ctxaug_jax.detector.finetuning import init_from_detector
from ctxaug_jax.detector.model import Detector, load_detector
from ctxaug_jax.detector.settings import DetectorSettings, NetworkSettings
from ctxaug_jax.detector.training import init_detector, make_detector_step
from ctxaug_jax.evaluation.generated import UNCONFIRMED
from ctxaug_jax.loaders.batches import host_batches
from ctxaug_jax.loaders.detection import GENERATED_SHARE, Augmenter, DetectionExamples
from ctxaug_jax.paste.collecting import with_classes
from ctxaug_jax.runs.folder import open_run, started_with
from ctxaug_jax.runs.identity import describe_weights, run_identity
from ctxaug_jax.runs.migrations import with_earlier_defaults
from ctxaug_jax.storage.buckets import AnyPath, ModelFolder
from ctxaug_jax.storage.output import write_atomically
from ctxaug_jax.training.loop import train
from ctxaug_jax.training.mesh import check_batch_size
from ctxaug_jax.training.step import TrainState
from ctxaug_jax.workflows.paste_sources import PasteSourceSettings, make_copy_paste
from ctxaug_jax.workflows.unlabelled import UnlabelledSettings, label_photos
from ctxaug_jax.workflows.unlabelled_report import PSEUDO_REPORT, render_pseudo_report
from ctxaug_jax.workflows.validation import log_validation, validation_images

logger = logging.getLogger(__name__)


@settings
class TrainDetectorSettings(UnlabelledSettings, PasteSourceSettings, DetectorSettings):
    """The detector's recipe, and what is added to its training images."""

    generated: Path | None = None
    """A data set from `generate`, to mix in."""
    generated_share: Share = GENERATED_SHARE
    """The share of examples that are taken from it."""
    start_from: ModelFolder | None = None
    """A trained detector to fine-tune, with its backbone and network. Its classes may be others."""
    validations: NonNegativeInt = 4
    """How many times in the course of the run to log the mAP on the validation split."""
    validation_images: PositiveInt = 500
    """The most images of it that are scored."""

    def __post_init__(self) -> None:
        PasteSourceSettings.__post_init__(self)
        DetectorSettings.__post_init__(self)
        if self.generated is None and self.generated_share != GENERATED_SHARE:
            raise ValueError("generated_share needs a generated data set")


def train_detector(
    data: Dataset,
    out: str | AnyPath,
    options: TrainDetectorSettings = TrainDetectorSettings(),
    paste: Augmenter | None = None,
    validation: Dataset | None = None,
) -> Detector:
    """Train on the data's training split and save the detector, or resume the run in `out`.

    Args:
        data: Labelled images.
        out: A new or empty folder, or that of the run to resume. It may be in Cloud Storage.
        options: How to train.
        paste: Takes the place of the pasting that `options` describe. A resumed run must be given
            the same one, which is not checked.
        validation: The images whose mAP is logged. The default is the data's validation split.
    """
    whole, data = data, data.training_split()
    if not options.cutouts and all(record.crowd.all() for record in data.records):
        raise CtxaugError("The training images have no labelled objects to learn from.")
    check_batch_size(options.batch_size, jax.device_count())
    generated = load_generated(options.generated, data) if options.generated else None
    options = with_earlier_defaults(options, started_with(out))
    options = replace(options, placement=options.chosen_placement)
    start = load_detector(options.start_from) if options.start_from else None
    options = _with_network_of(start, options) if start else options
    held_out = validation.records if validation else ()
    validation = validation_images(whole, validation, options.validation_images)
    inputs = {
        "data": describe_data(data),
        "generated": generated and describe_data(generated),
        "start_from": start and describe_weights(start.variables),
        **({} if options.placement == "none" else {"masks_digest": describe_masks(data)}),
    }
    with open_run(out, run_identity(options, None if start else options.backbone, inputs)) as run:
        paste = paste or _make_paste(whole, options, held_out)
        photos = None
        if options.unlabelled:
            photos = label_photos(whole, options.unlabelled, options.teacher, held_out)
            photos.log_summary()
            data = data.with_training_records(photos.records)
        classes = paste.classes if paste else data.classes
        network, state = (
            init_from_detector(start, classes, options)
            if start
            else init_detector(len(classes), options)
        )
        ids = with_classes(data, classes).category_ids  # Cut-outs may bring classes of their own.

        def model(state: TrainState) -> Detector:
            variables = jax.device_get(state.variables)
            return Detector(network, variables, classes, ids, data.pixel_range)

        def validate(state: TrainState, step: int) -> None:
            if validation:
                log_validation(model(state), validation, run, step)

        times = options.validations if validation else 0
        examples = DetectionExamples(
            data,
            options.network.input_size,
            options.classical,
            paste,
            options.paste_schedule,
            options.steps,
            generated,
            options.generated_share,
        )
        batches = host_batches(
            examples, len(data), options.batch_size, options.steps, options.seed, options.workers
        )
        logger.info(
            "Training on %d images of %d classes for %d steps of %d, on %d %s device(s).",
            *(len(data), len(classes), options.steps, options.batch_size),
            *(jax.device_count(), jax.default_backend()),
        )
        state = train(
            make_detector_step(network, options),
            state,
            batches,
            steps=options.steps,
            seed=options.seed,
            run=run,
            callbacks={options.steps * (n + 1) // times: validate for n in range(times)},
            checkpoint_seconds=options.checkpoint_seconds,
        )
        detector = model(state)
        if photos and jax.process_index() == 0:
            write_atomically(run.folder / PSEUDO_REPORT, render_pseudo_report(photos))
        detector.save(out)
    return detector


def _with_network_of(start: Detector, options: TrainDetectorSettings) -> TrainDetectorSettings:
    if options.network not in (NetworkSettings(), start.network.settings):
        raise CtxaugError(
            f"{options.start_from} has another network than these settings. Leave the network's "
            "settings out, or give the recipe that it was trained with."
        )
    return replace(options, network=start.network.settings)


def _make_paste(
    data: Dataset, options: TrainDetectorSettings, held_out: Sequence[Record]
) -> Augmenter | None:
    if paste := make_copy_paste(data, options, options.seed, held_out=held_out):
        for shortage, names in paste.shortages().items():
            logger.warning("%s: %s.", shortage, listed(names))
    return paste


def load_generated(path: Path, data: Dataset) -> Dataset:
    """A data set to mix in, with the labels of `data`."""
    extra = load_dataset(path).training_split()
    if not extra:
        raise CtxaugError(f"{path} has no images to mix in.")
    if doubtful := sum(record.file.name.startswith(UNCONFIRMED) for record in extra.records):
        logger.warning("No detector has confirmed the labels of %d images in %s.", doubtful, path)
    labels = label_map(extra.classes, data.classes)
    used = {label for record in extra.records for label in record.labels.tolist()}
    if unknown := [extra.classes[label] for label in sorted(used) if labels[label] < 0]:
        raise CtxaugError(f"{path} has classes that the training data lacks: {listed(unknown)}.")
    records = [replace(record, labels=labels[record.labels]) for record in extra.records]
    return Dataset(records=records, classes=data.classes)
