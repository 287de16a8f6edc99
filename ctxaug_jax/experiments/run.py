"""Running an experiment's grid, or one machine's part of it, into a folder."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.datasets.digests import describe_data, describe_masks
from ctxaug_jax.detector.settings import DetectorSettings
from ctxaug_jax.experiments.data import ExperimentData, load_images_of, scored_classes
from ctxaug_jax.experiments.report import write_report
from ctxaug_jax.experiments.results import Results, ResultsCollector
from ctxaug_jax.experiments.settings import Arm, Experiment
from ctxaug_jax.experiments.trial import Trial, plan_trials, run_trial
from ctxaug_jax.runs.folder import check_run_folder, open_run, started_with
from ctxaug_jax.runs.identity import describe_backbone
from ctxaug_jax.runs.migrations import with_earlier_defaults
from ctxaug_jax.storage.output import check_apart

logger = logging.getLogger(__name__)


def run_experiment(
    experiment: Experiment, out: str | Path, part: int = 1, parts: int = 1
) -> Results:
    """Do the runs that are not finished yet, and report on all that are.

    Args:
        experiment: The grid. Arms, seeds, classes and fractions may be added between calls.
        out: A new or empty folder, or that of the experiment to go on with.
        part: Which of the parts of the grid to run, from 1.
        parts: How many machines share the grid.
    """
    if not 1 <= part <= parts:
        raise CtxaugError(f"There is no part {part} of {parts}. Parts count from 1.")
    out, images = Path(out), load_images_of(experiment)
    classes = scored_classes(images, experiment.classes)
    trials = plan_trials(experiment, classes)
    _check_folder(out, images, trials)
    experiment = _as_started(experiment, trials, out)
    identities = trial_identities(experiment, images, trials)
    for trial, identity in identities.items():
        check_run_folder(trial.folder(out), identity)

    collector = ResultsCollector(experiment, images, classes, trials, out)
    for trial in trials[part - 1 :: parts]:
        if trial.is_finished(out):
            continue
        logger.info("Run %d of %d: %s.", trials.index(trial) + 1, len(trials), trial)
        with open_run(trial.folder(out), identities[trial]):
            try:
                run_trial(trial, experiment, images, out)
            except CtxaugError as error:
                raise CtxaugError(f"In the run {trial}: {error}") from error
        write_report(collector.results(), out)
    write_report(results := collector.results(), out)
    return results


def trial_identities(
    experiment: Experiment, images: ExperimentData, trials: Sequence[Trial]
) -> dict[Trial, dict[str, Any]]:
    """All that decides each run's result."""
    data = {
        "training": describe_data(images.training),
        "test": describe_data(images.test),
        "masks_digest": describe_masks(images.training),
        "backbone_digest": describe_backbone(experiment.detector.backbone),
    }
    distractors = {
        name: {"distractors_digest": arm.distractors.digest()} if arm.distractors else {}
        for name, arm in experiment.arms.items()
    }
    return {trial: trial.identity(experiment) | data | distractors[trial.arm] for trial in trials}


def _as_started(experiment: Experiment, trials: Sequence[Trial], out: Path) -> Experiment:
    """An arm that was started under earlier defaults keeps them, for all of its runs."""
    started = {trial.arm: found for trial in trials if (found := started_with(trial.folder(out)))}
    arms = {name: _arm_as_started(arm, started.get(name)) for name, arm in experiment.arms.items()}
    detector = with_earlier_defaults(
        experiment.detector, next(iter(started.values()), None), "detector."
    )
    return replace(experiment, arms=arms, detector=detector)


def _arm_as_started(arm: Arm, started: dict[str, Any] | None) -> Arm:
    if made := arm.generated:
        critic, prefix = made.critic, "arm.generated."
        if started and f"{prefix}critic.steps" in started:
            critic = with_earlier_defaults(
                critic or DetectorSettings(), started, f"{prefix}critic."
            )
        gan = with_earlier_defaults(made.gan, started, f"{prefix}gan.")
        arm = replace(arm, generated=replace(made, critic=critic, gan=gan))
    return with_earlier_defaults(arm, started, "arm.")


def _check_folder(out: Path, images: ExperimentData, trials: Sequence[Trial]) -> None:
    check_apart(out, [*images.training.inputs, *images.test.inputs])
    others = [path for path in out.glob("[!.]*") if path.name != "runs"]
    if out.is_file() or (others and not any(out.glob("runs/*/*/*/seed*/run.json"))):
        raise CtxaugError(f"{out} holds other files. Choose a new or empty folder.")
    if len({str(trial.folder(out)).casefold() for trial in trials}) < len(trials):
        raise CtxaugError("Two arms, classes or fractions are too alike to have a folder each.")
