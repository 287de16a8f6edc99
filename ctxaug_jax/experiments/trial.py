"""One run of an experiment's grid: training, detecting on the test images, and its folder."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.core.sample import Record
from ctxaug_jax.core.settings import to_plain
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.datasets.formats.base_writer import safe_name
from ctxaug_jax.detector.settings import DetectorSettings
from ctxaug_jax.evaluation.detections import Detections, pack_detections, unpack_detections
from ctxaug_jax.experiments.arm_augmenter import ArmAugmenter
from ctxaug_jax.experiments.data import ExperimentData, take_fraction
from ctxaug_jax.experiments.settings import Arm, Experiment, Generated
from ctxaug_jax.runs.identity import describe_settings
from ctxaug_jax.runtime.progress import track
from ctxaug_jax.storage.output import write_atomically
from ctxaug_jax.workflows.generate import generate
from ctxaug_jax.workflows.train_detector import TrainDetectorSettings, train_detector
from ctxaug_jax.workflows.train_gan import train_gan
from ctxaug_jax.workflows.unlabelled import label_photos

#: The folder of an experiment for what its runs share. It can be deleted at any time.
CACHE = "cache"
_DETECTIONS, _FORMAT_VERSION = "detections.safetensors", 1


@dataclass(frozen=True)
class Trial:
    """A cell of the grid. `only` is the one class that its detector learns, if there is one."""

    fraction: float
    seed: int
    only: str | None
    arm: str

    def __str__(self) -> str:
        share = None if self.fraction == 1 else f"{self.fraction:.0%} of the images"
        return ", ".join(filter(None, [self.arm, self.only, share, f"seed {self.seed}"]))

    def folder(self, out: Path) -> Path:
        task = "all" if self.only is None else f"only-{safe_name(self.only)}"
        return out / "runs" / f"{self.fraction:g}" / task / safe_name(self.arm) / f"seed{self.seed}"

    def is_finished(self, out: Path) -> bool:
        return (self.folder(out) / _DETECTIONS).exists()

    def identity(self, experiment: Experiment) -> dict[str, Any]:
        """All that decides the result, beside the data. The other arms and seeds do not."""
        arm, detector = experiment.arms[self.arm], describe_settings(experiment.detector)
        del detector["seed"]
        pasting = describe_settings(arm) | {"placement": arm.chosen_placement}
        return {"trial": vars(self), "detector": detector, "arm": pasting}


def plan_trials(experiment: Experiment, classes: Sequence[str]) -> list[Trial]:
    """The grid, in an order that completes comparisons early."""
    tasks = classes if experiment.classes else [None]
    cells = product(experiment.fractions, experiment.seeds, tasks, experiment.arms)
    return [Trial(*cell) for cell in cells]


def run_trial(trial: Trial, experiment: Experiment, images: ExperimentData, out: Path) -> None:
    """Train and detect, or go on where that stopped."""
    arm, folder = experiment.arms[trial.arm], trial.folder(out)
    data = take_fraction(images.training, trial.fraction, trial.seed, trial.only)
    augmenter = ArmAugmenter.fit(
        arm, data, trial.only, trial.seed, out / CACHE, images.test.records
    )
    options = _unpasted(experiment.detector, trial.seed)
    options = replace(options, paste_schedule=arm.paste_schedule or options.paste_schedule)
    if arm.generated:
        made = _generate(arm.generated, augmenter.data, trial.seed, folder)
        options = replace(options, generated=made, generated_share=arm.generated.share)
    training = with_photos(augmenter.data, arm, images.test.records)
    detector = train_detector(training, folder / "detector", options, augmenter)
    found = detector.detect_all(images.test.records, classes=images.test.classes)
    save_detections(folder, list(track(found, "Detecting", len(images.test))))
    for checkpoints in list(folder.glob("**/checkpoints")):
        shutil.rmtree(checkpoints)


def with_photos(data: Dataset, arm: Arm, test: Sequence[Record]) -> Dataset:
    """A run's images, and the arm's unlabelled photos as a teacher of those images labels them."""
    if arm.unlabelled is None:
        return data
    labels = label_photos(data, arm.unlabelled, arm.teacher, test)
    labels.log_summary()
    return data.with_training_records(labels.records)


def _unpasted(recipe: DetectorSettings, seed: int) -> TrainDetectorSettings:
    options = TrainDetectorSettings(**to_plain(recipe))
    return replace(options, seed=seed, placement="none", validations=0)


def _generate(options: Generated, data: Dataset, seed: int, folder: Path) -> Path:
    if not (made := folder / "generated").exists():
        critic = None
        if options.critic:
            critic = train_detector(data, folder / "critic", _unpasted(options.critic, seed))
        gan = train_gan(data, folder / "gan", replace(options.gan, seed=seed), critic)
        generate(gan, made, options.count, replace(options.generate, seed=seed), format="coco")
    return made


def save_detections(folder: Path, detections: Sequence[Detections]) -> None:
    tensors = pack_detections(detections) | {"format_version": np.array([_FORMAT_VERSION])}
    write_atomically(folder / _DETECTIONS, safetensors.numpy.save(tensors))


def load_detections(trial: Trial, out: Path) -> Iterator[Detections]:
    """What a finished run found in each test image, with the test data's labels."""
    path = trial.folder(out) / _DETECTIONS
    try:
        tensors = safetensors.numpy.load_file(path)
        if tensors["format_version"][0] > _FORMAT_VERSION:
            raise CtxaugError(f"{path} has a newer format. Upgrade ctxaug-jax to use it.")
        return unpack_detections(tensors)
    except (safetensors.SafetensorError, KeyError) as error:
        raise CtxaugError(f"{path} is damaged. Delete its folder to repeat that run.") from error
