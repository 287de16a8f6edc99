"""The difference in all-point mAP between two kinds of run of any detector, with its interval.

python -m scripts.analysis.compare_results TEST --before a0.json a1.json --after b0.json b1.json
"""

import sys
from pathlib import Path

import numpy as np
import tyro

import ctxaug_jax as ca
from ctxaug_jax.evaluation.coco_results import read_results
from ctxaug_jax.evaluation.intervals import paired_difference, resamples
from ctxaug_jax.evaluation.voc import weighted_ap
from ctxaug_jax.experiments.report import verdict


def main(
    data: str, /, before: list[Path], after: list[Path], classes: tuple[str, ...] = ()
) -> None:
    """Print each run's mAP, and the verdict.

    Args:
        data: The labels to score against.
        before: The baseline's COCO results lists, one for each seed.
        after: Those to compare with it, for the same seeds in the same order.
        classes: Score only these.
    """
    if len(before) != len(after):
        sys.exit("error: --before and --after need the same number of files.")
    test = ca.load_dataset(data, need_images=False)
    if unknown := set(classes) - set(test.classes):
        sys.exit(f"error: There is no class {min(unknown)!r}.")
    labels = [label for label, name in enumerate(test.classes) if name in (classes or [name])]
    weights = resamples(len(test))
    gains = []
    for pair in zip(before, after, strict=True):
        old, new = (
            weighted_ap(test.records, read_results(path, test), labels, weights, eleven_point=False)
            for path in pair
        )
        print(
            f"{pair[0]}: {100 * np.nanmean(old[0]):.1f}, {pair[1]}: {100 * np.nanmean(new[0]):.1f}"
        )
        gains.append(new - old)
    print(verdict(paired_difference(np.array(gains), len(test))))


if __name__ == "__main__":
    tyro.cli(main)
