"""Run an experiment's arms side by side, with one pass of the frozen backbone for each image.

    python -m scripts.analysis.shared_backbone EXPERIMENT --data DATA --out OUT --splits val test

The arms of a seed see mostly the same examples, so five arms take half the time. The detections
are those of `ctxaug experiment` up to rounding, and that command reports on them, given
`--out OUT/SPLIT --test-split SPLIT`. No detector is kept, and a broken run starts its seed again.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import numpy as np
import tyro
from jaxtyping import Float, UInt8

import ctxaug_jax as ca
from ctxaug_jax.detector.model import find_objects, to_detections
from ctxaug_jax.detector.network import DetectorNetwork
from ctxaug_jax.detector.settings import DetectorSettings
from ctxaug_jax.detector.training import init_detector, make_detector_step
from ctxaug_jax.evaluation.detections import Detections
from ctxaug_jax.experiments.arm_augmenter import ArmAugmenter
from ctxaug_jax.experiments.data import load_images_of, take_fraction
from ctxaug_jax.experiments.run import trial_identities
from ctxaug_jax.experiments.settings import Arm, load_experiment
from ctxaug_jax.experiments.trial import CACHE, Trial, save_detections, with_photos
from ctxaug_jax.loaders.batches import load_batches
from ctxaug_jax.loaders.classical import resize
from ctxaug_jax.networks.resnet import ResNet, normalise
from ctxaug_jax.runs.folder import open_run
from ctxaug_jax.training.mesh import pad_rows
from ctxaug_jax.training.step import Variables

# Images for each pass, and steps whose images are pooled so that few passes are part empty.
CHUNK, POOLED_STEPS = 8, 8

ExperimentData = UInt8[np.ndarray, "batch size size 3"]
Stages = list[Float[np.ndarray, "batch _ _ _"]]


class FrozenBackbone:
    """Computes a network's backbone stages, and runs functions of the network on such stages."""

    def __init__(self, network: DetectorNetwork, variables: Variables) -> None:
        self._unused = unused = network.settings.first_stage - 1
        self._weights = jax.device_put({k: tree["backbone"] for k, tree in variables.items()})
        apply: Any = ResNet(network.architecture, bfloat16=network.bfloat16_backbone).apply
        self._apply = jax.jit(lambda weights, x: [*apply(weights, normalise(x)).values()][unused:])

    def stages(self, batches: Sequence[ExperimentData]) -> list[Stages]:
        """Those of each batch. An image that is in several is computed once."""
        distinct = {image.tobytes(): image for batch in batches for image in batch}
        keys, known = iter(distinct), {}
        while chunk := list(islice(keys, CHUNK)):
            images = pad_rows(np.stack([distinct[key] for key in chunk]), CHUNK)
            maps = jax.device_get(self._apply(self._weights, images))
            known |= {key: [one[row] for one in maps] for row, key in enumerate(chunk)}
        rows = ([known[image.tobytes()] for image in batch] for batch in batches)
        return [list(map(np.stack, zip(*batch, strict=True))) for batch in rows]

    def skipped_in(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function`, with a further first argument that takes the place of the backbone."""

        def skipping(stages: Stages, *arguments: Any) -> Any:
            def intercept(call: Any, args: Any, kwargs: Any, context: Any) -> Any:
                if isinstance(context.module, ResNet) and context.method_name == "__call__":
                    return dict(enumerate([*[None] * self._unused, *stages]))
                return call(*args, **kwargs)

            with nn.intercept_methods(intercept):
                return function(*arguments)

        return skipping


def train_and_detect(
    data: ca.Dataset,
    recipe: DetectorSettings,
    arms: Sequence[Arm],
    tests: Sequence[ca.Dataset],
    cache: Path,
) -> list[list[list[Detections]]]:
    """For each test set and each arm, the detections in each image."""
    if recipe.frozen_stages < 4 or recipe.network.resolution or any(one.generated for one in arms):
        raise SystemExit("This needs a wholly frozen backbone, and no generated images.")
    size, loaders = recipe.network.size, []
    for arm in arms:
        augmenter = ArmAugmenter.fit(arm, data, None, recipe.seed, cache)
        schedule = arm.paste_schedule or recipe.paste_schedule
        training = with_photos(data, arm, [record for test in tests for record in test.records])
        examples = ca.DetectionExamples(
            training, size, recipe.classical, augmenter, schedule, recipe.steps
        )
        run = {"batch_size": recipe.batch_size, "steps": recipe.steps, "seed": recipe.seed}
        loaders.append(load_batches(examples, len(training), **run))

    network, state = init_detector(len(data.classes), recipe)
    backbone, key = FrozenBackbone(network, state.variables), jax.random.key(recipe.seed)
    step = jax.jit(backbone.skipped_in(make_detector_step(network, recipe)), donate_argnums=1)
    states = [jax.tree.map(jax.numpy.array, state) for _ in arms]
    queue = (pair for batches in zip(*loaders, strict=True) for pair in enumerate(batches))
    while pooled := list(islice(queue, POOLED_STEPS * len(arms))):
        computed = backbone.stages([batch.images for _, batch in pooled])
        for (index, batch), stages in zip(pooled, computed, strict=True):
            states[index], _ = step(stages, states[index], batch, key)

    find = jax.jit(backbone.skipped_in(partial(find_objects.__wrapped__, network)))
    results = []
    for test in tests:
        labels = np.array([test.classes.index(name) for name in data.classes], np.int32)
        found: list[list[Detections]] = [[] for _ in arms]
        for start in range(0, len(test), CHUNK):
            records = test.records[start : start + CHUNK]
            squares = [resize(record.file.decode(), (size, size)) for record in records]
            [stages] = backbone.stages([images := pad_rows(np.stack(squares), CHUNK)])
            for own, state in zip(found, states, strict=True):
                kept = find(stages, state.variables, images)
                own += to_detections(kept, [record.size for record in records], labels)
        results.append(found)
    return results


def main(
    experiment: str,
    /,
    data: str,
    out: Path,
    splits: tuple[str, ...] = ("test",),
    seeds: tuple[int, ...] = (),
) -> None:
    """Do the seeds of an experiment that are not finished.

    Args:
        experiment: A file or a shipped name, with one detector for all classes and no fractions.
        data: The labelled images.
        out: Gets an experiment's folder for each split.
        splits: Those to detect in.
        seeds: The default is the experiment's.
    """
    grid = replace(load_experiment(experiment), data=data)
    images = [load_images_of(replace(grid, test_split=split)) for split in splits]
    for seed in seeds or grid.seeds:
        trials = [Trial(1.0, seed, None, arm) for arm in grid.arms]
        if all(trial.is_finished(out / split) for trial in trials for split in splits):
            continue
        results = train_and_detect(
            take_fraction(images[0].training, 1, seed, None),
            replace(grid.detector, seed=seed),
            list(grid.arms.values()),
            [one.test for one in images],
            out / CACHE,
        )
        for split, scored, found in zip(splits, images, results, strict=True):
            identities = trial_identities(grid, scored, trials)
            for trial, detections in zip(trials, found, strict=True):
                with open_run(folder := trial.folder(out / split), identities[trial]):
                    save_detections(folder, detections)


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    ca.reuse_freed_memory()
    tyro.cli(main)
