"""`ctxaug experiment`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from ctxaug_jax.core.errors import CtxaugError, printable
from ctxaug_jax.detector.settings import DetectorSettings
from ctxaug_jax.experiments.report import TABLES, verdicts
from ctxaug_jax.experiments.results import Results
from ctxaug_jax.experiments.run import run_experiment
from ctxaug_jax.experiments.settings import Experiment, load_experiment
from ctxaug_jax.networks import backend


def run(
    grid: Path,
    /,
    *,
    out: Path,
    data: str | None = None,
    images: Path | None = None,
    split: str | None = None,
    test_data: str | None = None,
    test_split: str | None = None,
    unlabelled: Path | None = None,
    seeds: tuple[int, ...] | None = None,
    steps: int | None = None,
    backbone: str | None = None,
    precision: backend.Precision = "auto",
    part: tuple[int, int] = (1, 1),
) -> None:
    """Train and score a grid of detectors. The same command goes on where it stopped.

    Args:
        grid: A YAML file of arms, seeds, classes and fractions. The flags override it.
        out: A new or empty folder, or that of the experiment to go on with.
        data: The training images: a folder, an annotation file, or tfds:NAME.
        images: Their folder, if they are not with the labels.
        split: The split to learn from.
        test_data: The images to score on, if they are another data set.
        test_split: The split to score on.
        unlabelled: The folder of photos for the arms that have unlabelled ones.
        seeds: The seeds to run.
        steps: The length of each detector's training.
        backbone: Each detector's ImageNet ResNet.
        precision: Of activations. `auto` is bfloat16 where that is faster, and else float32.
        part: `2 3` runs the second third of the grid, for one of three machines.
    """
    flags = {"data": data, "split": split, "test_data": test_data, "test_split": test_split}
    experiment = with_flags(load_experiment(grid), **flags, images=images, seeds=seeds)
    if unlabelled:
        experiment = _with_photos(experiment, unlabelled)
    detector = with_flags(experiment.detector, steps=steps, backbone=backbone)
    with backend.precision(precision):
        show(run_experiment(replace(experiment, detector=detector), out, *part), out)


def _with_photos(experiment: Experiment, folder: Path) -> Experiment:
    arms = experiment.arms
    changed = {
        name: replace(arm, unlabelled=folder) for name, arm in arms.items() if arm.unlabelled
    }
    if not changed:
        raise CtxaugError("No arm has unlabelled photos. Add one with `unlabelled: FOLDER`.")
    return replace(experiment, arms=arms | changed)


def with_flags[T: (Experiment, DetectorSettings)](settings: T, **flags: Any) -> T:
    given = {name: value for name, value in flags.items() if value is not None}
    return replace(settings, **given)


def show(results: Results, out: Path) -> None:
    for sentence in verdicts(results):
        print(printable(sentence))
    print(f"{results.finished_runs} of {results.planned_runs} runs are finished: {out / TABLES}")
