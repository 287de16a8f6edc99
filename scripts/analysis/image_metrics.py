"""Measures of generated images: drawn rectangles, and realism."""

import numpy as np
from jaxtyping import Float

from ctxaug_jax.core.sample import Image


def edge_strengths(image: Image, boxes: Float[np.ndarray, "n 4"]) -> list[float]:
    """For each box, the mean change in RGB values across its outline, from one pixel to the next.

    A drawn rectangle raises it, and blur lowers it. Sides on the image's edge don't count.
    """
    pixels, strengths = image.astype(np.float32), []
    across, down = np.abs(np.diff(pixels, axis=1)), np.abs(np.diff(pixels, axis=0))
    for left, top, right, bottom in boxes.round().astype(int):
        sides = [across[top:bottom, x - 1] for x in (left, right) if 0 < x < image.shape[1]]
        sides += [down[y - 1, left:right] for y in (top, bottom) if 0 < y < image.shape[0]]
        if sum(map(len, sides)):
            strengths.append(float(np.concatenate(sides).mean()))
    return strengths


def kernel_distance(
    real: Float[np.ndarray, "n features"], generated: Float[np.ndarray, "m features"]
) -> float:
    """KID: the unbiased squared MMD under a cubic kernel (Bińkowski et al., 2018)."""

    def kernel(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return (a.astype(float) @ b.T.astype(float) / a.shape[1] + 1) ** 3

    def within(a: np.ndarray) -> float:
        pairs = kernel(a, a)
        return (pairs.sum() - pairs.trace()) / (len(a) * (len(a) - 1))

    return float(within(real) + within(generated) - 2 * kernel(real, generated).mean())
