"""How far a difference in mAP between paired runs could be from the true one."""

import numpy as np
from jaxtyping import Float, Int
from scipy.special import stdtrit

from ctxaug_jax.evaluation.detections import Difference

_RESAMPLES, _LEVEL = 500, 0.95


def resamples(images: int) -> Int[np.ndarray, "resamples images"]:
    """How often each image counts: once in the first row, then as drawn with replacement."""
    drawn = np.random.default_rng(0).multinomial(images, np.full(images, 1 / images), _RESAMPLES)
    return np.vstack([np.ones(images, int), drawn])


def paired_difference(
    gains: Float[np.ndarray, "seeds resamples classes"], images: int
) -> Difference:
    """The mean gain, and its 95% interval for other seeds and other test images.

    Seeds and resamples each give the half-width of a Student's interval, and the two are added in
    quadrature (Banerjee, 1961). That covers at least 95% whichever noise is larger. Welch's
    degrees of freedom do not: two or three seeds often agree by chance, and then count for nothing.
    What varies with both is counted twice, which errs on the wide side.

    Args:
        gains: One arm's AP less another's, on each row of `resamples`. NaN for an absent class.
        images: How many test images were resampled.
    """
    seeds, present = len(gains), ~np.isnan(gains[0]).all(axis=1)
    maps = np.nanmean(gains[:, present], axis=2)
    mean = float(maps[:, 0].mean())
    if seeds == 1:
        return Difference(mean, None, seeds)
    of_seeds, of_images = maps[:, 0].var(ddof=1) / seeds, maps[:, 1:].mean(0).var()
    dof = np.array([seeds - 1, max(images - 1, 1)])
    variances = np.array([of_seeds, of_images * images / dof[1]])
    half_width = float(np.linalg.norm(stdtrit(dof, (1 + _LEVEL) / 2) * np.sqrt(variances)))
    return Difference(mean, (mean - half_width, mean + half_width), seeds)
