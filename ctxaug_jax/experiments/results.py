"""From an experiment's finished runs to each arm's score and its differences from the baselines."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress, product
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Float

from ctxaug_jax.datasets.dataset import match_classes
from ctxaug_jax.evaluation.detections import Difference
from ctxaug_jax.evaluation.intervals import paired_difference, resamples
from ctxaug_jax.evaluation.voc import weighted_ap
from ctxaug_jax.experiments.data import ExperimentData
from ctxaug_jax.experiments.settings import Experiment
from ctxaug_jax.experiments.trial import Trial, load_detections
from ctxaug_jax.paste.balance import class_repeat_factors, is_rare

Scores = Float[np.ndarray, "resamples classes"]


@dataclass(frozen=True)
class ArmResult:
    """One arm at one fraction of the data. Scores are from 0 to 1.

    Attributes:
        arm: Its name.
        fraction: The share of the training images.
        map: The mean over the finished seeds.
        seeds: The mAP of each of them.
        classes: Each class's AP, as a mean over them.
        against: By baseline, the difference in mAP on the seeds that both have finished.
        groups: If some classes are rare, the same for the `rare` and the `other` classes apart.
    """

    arm: str
    fraction: float
    map: float
    seeds: dict[int, float]
    classes: dict[str, float]
    against: dict[str, Difference]
    groups: dict[str, "ArmResult"] = field(default_factory=dict)


@dataclass(frozen=True)
class Results:
    """An experiment as far as it has run. `results.json` has the same fields."""

    metric: str
    training_images: int
    test_images: int
    test_name: str
    dropped_test_images: int
    one_class_detectors: bool
    finished_runs: int
    planned_runs: int
    arms: list[ArmResult]


class ResultsCollector:
    """Scores each run once, whichever machine finished it."""

    def __init__(
        self,
        experiment: Experiment,
        images: ExperimentData,
        classes: Sequence[str],
        trials: Sequence[Trial],
        out: Path,
    ) -> None:
        self._experiment, self._images, self._out = experiment, images, out
        self._classes, self._trials = classes, trials
        self._weights = resamples(len(images.test))
        self._scores: dict[Trial, Scores] = {}
        factors = class_repeat_factors(images.training)
        self._rare = np.isin(classes, list(compress(images.training.classes, is_rare(factors))))

    def results(self) -> Results:
        experiment, images = self._experiment, self._images
        for trial in self._trials:
            if trial not in self._scores and trial.is_finished(self._out):
                self._scores[trial] = self._score(trial)
        cells = product(experiment.fractions, experiment.arms)
        return Results(
            metric=experiment.metric,
            training_images=len(images.training),
            test_images=len(images.test),
            test_name=images.test_name,
            dropped_test_images=images.dropped,
            one_class_detectors=bool(experiment.classes),
            finished_runs=len(self._scores),
            planned_runs=len(self._trials),
            arms=[self._summary(*cell) for cell in cells if self._by_seed(*cell)],
        )

    def _score(self, trial: Trial) -> Scores:
        test, names = self._images.test, self._classes if trial.only is None else [trial.only]
        labels = [label for label in match_classes(names, test.classes) if label is not None]
        detections = list(load_detections(trial, self._out))
        eleven_point = self._experiment.metric == "voc07"
        return weighted_ap(test.records, detections, labels, self._weights, eleven_point)

    def _by_seed(self, fraction: float, arm: str) -> dict[int, Scores]:
        """The seeds for which every class is finished."""
        found = {}
        for seed in self._experiment.seeds:
            cell = fraction, seed, arm
            trials = [one for one in self._trials if (one.fraction, one.seed, one.arm) == cell]
            if all(trial in self._scores for trial in trials):
                found[seed] = np.hstack([self._scores[trial] for trial in trials])
        return found

    def _summary(self, fraction: float, arm: str) -> ArmResult:
        whole = self._over(np.ones(len(self._classes), bool), fraction, arm)
        if self._rare.all() or not self._rare.any():
            return whole
        groups = {"rare": self._rare, "other": ~self._rare}
        return replace(
            whole, groups={name: self._over(own, fraction, arm) for name, own in groups.items()}
        )

    def _over(self, classes: Bool[np.ndarray, " classes"], fraction: float, arm: str) -> ArmResult:
        ours, against = self._by_seed(fraction, arm), {}
        for baseline in self._experiment.baselines or [next(iter(self._experiment.arms))]:
            if baseline == arm:  # Later baselines are compared with this one in their own rows.
                break
            theirs = self._by_seed(fraction, baseline)
            if gains := [ours[seed] - theirs[seed] for seed in ours if seed in theirs]:
                chosen = np.array(gains)[..., classes]
                against[baseline] = paired_difference(chosen, len(self._images.test))
        plain = np.array([scores[0, classes] for scores in ours.values()])
        return ArmResult(
            arm,
            fraction,
            float(plain.mean()),
            dict(zip(ours, plain.mean(1).tolist(), strict=True)),
            dict(zip(compress(self._classes, classes), plain.mean(0).tolist(), strict=True)),
            against,
        )
