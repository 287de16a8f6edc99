"""What pasting does for very small training sets, each drawn anew from all of a data set's images.

python -m scripts.analysis.small_sets DATA --out OUT [--images 20] [--seeds 0 1 2 3 4]
"""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import tyro

import ctxaug_jax as ca
from ctxaug_jax.evaluation.coco_results import read_results, write_results
from ctxaug_jax.evaluation.intervals import paired_difference, resamples
from ctxaug_jax.evaluation.voc import weighted_ap
from ctxaug_jax.experiments.report import verdict
from scripts.analysis.shared_backbone import train_and_detect

ARMS = {
    "none": ca.Arm(placement="none"),
    "random": ca.Arm(placement="random"),
    "context": ca.Arm(placement="context"),
    "mix": ca.Arm(placement="context", paste=ca.PasteSettings(random_share=0.5)),
}


def main(
    data: str,
    /,
    out: Path,
    images: int = 20,
    seeds: tuple[int, ...] = (0, 1, 2, 3, 4),
    arms: tuple[str, ...] = tuple(ARMS),
    steps: int = 400,
) -> None:
    """Train `detector_quick` for each arm and seed, and compare the arms with the first.

    Args:
        data: Labelled images. Its splits are pooled.
        out: A folder for the detections. The same command goes on where it stopped.
        images: How many to train on. Each seed is scored on all of the others.
        seeds: The seeds to run.
        arms: Some of none, random, context and mix.
        steps: The length of each run.
    """
    pool = replace(ca.load_dataset(data), splits={})
    recipe = ca.load_settings(ca.TrainDetectorSettings, "detector_quick")
    out.mkdir(parents=True, exist_ok=True)
    weights, labels = resamples(len(pool)), range(len(pool.classes))
    ap50, coco = ({arm: [] for arm in arms} for _ in range(2))
    for seed in seeds:
        order = np.random.default_rng(seed).permutation(len(pool))
        training, test = pool.subset(order[:images]), pool.subset(order[images:])
        files = {arm: out / f"{arm}{seed}.json" for arm in arms}
        if missing := [arm for arm in arms if not files[arm].exists()]:
            options, chosen = (
                replace(recipe, steps=steps, seed=seed),
                [ARMS[arm] for arm in missing],
            )
            [results] = train_and_detect(training, options, chosen, [test], out / "cache")
            for arm, found in zip(missing, results, strict=True):
                write_results(files[arm], test, found)
        for arm in arms:
            found, counts = read_results(files[arm], test), weights[:, order[images:]]
            ap50[arm].append(weighted_ap(test.records, found, labels, counts, eleven_point=False))
            coco[arm].append(ca.evaluate(test.records, found, test.classes, "coco").map)
    for arm in arms:
        scores = 100 * np.nanmean(np.array(ap50[arm])[:, 0], axis=1)
        print(f"{arm}: AP50 {scores.mean():.1f}, by seed {scores.round(1)}")
        print(f"  COCO AP {100 * np.mean(coco[arm]):.1f}")
        if arm != arms[0]:
            gains = np.subtract(ap50[arm], ap50[arms[0]])
            print("  AP50:", verdict(paired_difference(gains, len(pool))))
            gains = np.subtract(coco[arm], coco[arms[0]])[:, None, None].repeat(2, axis=1)
            print("  COCO AP, over seeds alone:", verdict(paired_difference(gains, len(pool))))


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    ca.reuse_freed_memory()
    tyro.cli(main)
