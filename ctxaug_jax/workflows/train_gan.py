"""From labelled images to a trained generator, in a folder that the run can resume from."""

import logging
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np

from ctxaug_jax.core.errors import CtxaugError, listed
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.datasets.digests import describe_data
from ctxaug_jax.detector.model import Detector
from ctxaug_jax.gan.layouts import layouts_of
from ctxaug_jax.gan.model import Gan
from ctxaug_jax.gan.settings import GanSettings
from ctxaug_jax.gan.training import GanState, init_gan, make_gan_step
from ctxaug_jax.loaders.batches import host_batches, load_batches
from ctxaug_jax.loaders.layouts import LayoutExamples
from ctxaug_jax.loaders.object_windows import gan_images
from ctxaug_jax.reports.curves import save_training_curves
from ctxaug_jax.reports.sheets import save_sheet, with_boxes
from ctxaug_jax.runs.folder import Run, open_run, started_with
from ctxaug_jax.runs.identity import describe_weights, run_identity
from ctxaug_jax.runs.migrations import with_earlier_defaults
from ctxaug_jax.training.loop import train
from ctxaug_jax.training.mesh import check_batch_size
from ctxaug_jax.workflows.gan_detectors import train_gan_detectors

logger = logging.getLogger(__name__)

_SHEET_COLUMNS, _SHEET_BLOCKS = 10, 2
_PANELS = {
    "Critic's scores": ("real_score", "fake_score"),
    "Real less generated": ("distance",),
    "Gradient penalty": ("gradient_penalty",),
    "Position losses": ("box_loss", "confidence_loss", "class_loss"),
}


def train_gan(
    data: Dataset,
    out: str | Path,
    options: GanSettings = GanSettings(),
    detector: Detector | None = None,
) -> Gan:
    """Train on the data's training split and save the generator, or resume the run in `out`.

    `detector` is the position critic. Without one, the run first trains its own.
    """
    data = data.training_split()
    check_batch_size(options.batch_size, jax.device_count())
    options = with_earlier_defaults(options, started_with(out))
    steered = options.position.start < 1 and bool(detector or options.detectors.steps)
    if not steered and options.generator.conditioning == "mask":
        logger.warning("The mask joins only in step two, so with no detector boxes have no effect.")
        options = replace(options, generator=replace(options.generator, conditioning="none"))
    shape = options.generator
    images = gan_images(data, shape.size, options.window, options.classes)
    layouts = layouts_of(images, shape.size, shape.max_objects)
    drawn = [images.classes[k] for k in np.unique(layouts.labels[layouts.valid])]
    if lacking := [name for name in options.classes if name not in drawn]:
        raise CtxaugError(f"No object of {listed(lacking)} can be shown without another class's.")
    if detector:
        detector.require_classes(drawn)
        _warn_of_resolution(detector, shape.size)

    given = detector and describe_weights(detector.variables)
    inputs = {"data": describe_data(data), "detector": given}
    with open_run(out, run_identity(options, options.critic.backbone, inputs)) as run:
        detector, confirming = train_gan_detectors(images, run.folder, options, detector)
        generator, state = init_gan(images.classes, options, detector)
        slots, windows = layouts.labels.shape[1], options.window is not None
        examples = LayoutExamples(images, shape.size, slots, options.classical, windows)
        phases = {0: make_gan_step(generator, options)}
        if detector and steered:
            start = int(options.position.start * options.steps)
            phases[start] = make_gan_step(generator, options, detector.network)

        def model(state: GanState) -> Gan:
            return Gan(
                generator=generator,
                variables=jax.device_get(state.generator.variables),
                classes=images.classes,
                category_ids=images.category_ids,
                format=data.format,
                layouts=layouts,
                flip=options.classical.flip,
                detector=detector,
                pixel_range=data.pixel_range,
                window=options.window,
                confirming_detector=confirming,
                truncation=options.truncation or 1.0,
            )

        def show(state: GanState, step: int) -> None:
            if jax.process_index() == 0:
                _show_progress(model(state), examples, run, step)

        logger.info(
            "Training on %d %s for %d steps of %d, on %d %s device(s). Pictures: %s.",
            *(len(images), "windows" if windows else "images", options.steps, options.batch_size),
            *(jax.device_count(), jax.default_backend(), run.folder / "samples"),
        )
        rows, sheets = options.batch_size * options.critic_updates, options.sheets
        state = train(
            phases,
            state,
            host_batches(examples, len(images), rows, options.steps, options.seed, options.workers),
            steps=options.steps,
            seed=options.seed,
            run=run,
            callbacks={options.steps * (n + 1) // sheets: show for n in range(sheets)},
            checkpoint_seconds=options.checkpoint_seconds,
        )
        gan = model(state)
        gan.save(out)
    return gan


def _warn_of_resolution(detector: Detector, size: int) -> None:
    if (learned := detector.network.settings.input_size) > size:
        logger.warning(
            "The detector learned from images of %d pixels, and will judge ones of %d. It does "
            "that better if trained with --network.resolution %d.",
            *(learned, size, size),
        )


def _show_progress(gan: Gan, examples: LayoutExamples, run: Run, step: int) -> None:
    """Write the curves, and a sheet: real images, then two draws of each one's layout."""
    count = _SHEET_COLUMNS * _SHEET_BLOCKS
    [(real, layout)] = load_batches(examples, len(examples.data), batch_size=count, steps=1)
    rows = [
        [with_boxes(*one, classes=gan.classes) for one in zip(images, *layout, strict=True)]
        for images in (real, gan.draw(layout, seed=0))
    ]
    rows.append(list(gan.draw(layout, seed=1)))
    blocks = range(0, count, _SHEET_COLUMNS)
    cells = [image for at in blocks for row in rows for image in row[at : at + _SHEET_COLUMNS]]
    save_sheet(cells, _SHEET_COLUMNS, run.folder / "samples" / f"step_{step:07}.png")
    save_training_curves(run.metrics(), _PANELS, run.folder / "curves.png")
