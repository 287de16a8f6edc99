"""From labelled images to a trained detector, in a folder that the run can resume from."""

import hashlib
import logging
from functools import partial
from pathlib import Path
from typing import Any

import jax

from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.detector.model import Detector
from ctxaug_jax.detector.settings import DetectorSettings
from ctxaug_jax.detector.training import init_detector, make_detector_step
from ctxaug_jax.errors import CtxaugError
from ctxaug_jax.loaders.batches import default_workers, load_batches
from ctxaug_jax.loaders.detection import DetectionExamples
from ctxaug_jax.settings import settings, to_plain
from ctxaug_jax.training.loop import train
from ctxaug_jax.training.mesh import check_batch_size
from ctxaug_jax.training.run import describe_data, open_run
from ctxaug_jax.workflows.pasting import PastingSettings, make_copy_paste

logger = logging.getLogger(__name__)


@settings
class TrainDetectorSettings(PastingSettings, DetectorSettings):
    """The detector's recipe, and what is pasted on its training images."""


def train_detector(
    data: Dataset, out: str | Path, options: TrainDetectorSettings = TrainDetectorSettings()
) -> Detector:
    """Train on the data's training split and save the detector, or resume the run in `out`."""
    data = data.training_split()
    if not options.cutouts and all(record.crowd.all() for record in data.records):
        raise CtxaugError("The training images have no labelled objects to learn from.")
    check_batch_size(options.batch_size, jax.device_count())
    with open_run(out, _identity(data, options)) as run:
        paste = make_copy_paste(data, options, options.seed)
        classes = paste.classes if paste else data.classes
        network, state = init_detector(len(classes), options)
        examples = DetectionExamples(
            data,
            options.network.size,
            options.classical,
            paste,
            options.paste_schedule,
            options.steps,
        )
        batches = partial(
            load_batches,
            examples,
            len(data),
            batch_size=options.batch_size,
            steps=options.steps,
            seed=options.seed,
            workers=default_workers() if options.workers is None else options.workers,
            host=jax.process_index(),
            hosts=jax.process_count(),
        )
        logger.info(
            "Training on %d images of %d classes for %d steps of %d, on %d %s device(s).",
            *(len(data), len(classes), options.steps, options.batch_size),
            *(jax.device_count(), jax.default_backend()),
        )
        state = train(
            make_detector_step(network, options),
            state,
            lambda start: batches(start=start),
            steps=options.steps,
            seed=options.seed,
            run=run,
            checkpoint_seconds=options.checkpoint_seconds,
        )
        # Cut-outs may bring classes of their own.
        added = range(1, len(classes) - len(data.classes) + 1)
        ids = (*data.category_ids, *(max(data.category_ids, default=0) + n for n in added))
        detector = Detector(network, jax.device_get(state.variables), classes, ids)
        detector.save(out)
    return detector


def _identity(data: Dataset, options: TrainDetectorSettings) -> dict[str, Any]:
    """All that decides the weights. Files count by their content, so they may be moved."""
    identity = to_plain(options)
    del identity["workers"], identity["checkpoint_seconds"]
    for name in ("context", "placements", "cutouts"):
        if path := getattr(options, name):
            identity[name] = _digest_files(path)
    return identity | {"data": describe_data(data)}


def _digest_files(path: Path) -> str:
    digest = hashlib.sha256()
    for file in sorted([path, *path.glob("[!.]*"), *path.glob("[!.]*/[!.]*")]):
        if file.is_file():
            digest.update(file.read_bytes())
    return f"files with digest {digest.hexdigest()[:16]}"
