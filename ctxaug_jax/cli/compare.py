"""`ctxaug compare`."""

from pathlib import Path

from ctxaug_jax.cli.experiment import show, with_flags
from ctxaug_jax.core.recipes import find_recipe
from ctxaug_jax.experiments.run import run_experiment
from ctxaug_jax.experiments.settings import Experiment, load_recipe, usual_arms


def run(
    data: str,
    /,
    *,
    out: Path,
    images: Path | None = None,
    split: str | None = None,
    test_split: str | None = None,
    unlabelled: Path | None = None,
    config: Path = Path("detector_quick"),
    seeds: tuple[int, ...] = (0, 1, 2, 3, 4),
    steps: int | None = None,
) -> None:
    """Find out if pasting helps on your data: no pasting, random placement and context placement.

    A detector is trained for each of the three and each seed, and rare classes are also
    reported apart. The same command goes on where it stopped.

    Args:
        data: A folder, an annotation file, or tfds:NAME.
        out: A new or empty folder, or that of the comparison to go on with.
        images: The folder of the images, if they are not with the labels.
        split: The split to learn from. The default is the one named for training.
        test_split: The default is the validation split, or the test split, or else a quarter of
            the images.
        unlabelled: A folder of photos with no labels, for a fourth arm that learns from them too.
        config: A recipe for the detector, as for `train-detector`.
        seeds: The seeds to run. An interval needs two or more.
        steps: The length of each detector's training.
    """
    detector = load_recipe(find_recipe(config))
    experiment = Experiment(
        data=data,
        images=images,
        split=split,
        test_split=test_split,
        detector=with_flags(detector, steps=steps),
        arms=usual_arms(unlabelled),
        baselines=("none", "random"),
        seeds=seeds,
    )
    show(run_experiment(experiment, out), out)
