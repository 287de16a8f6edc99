"""Cutting an image into tiles, and embedding each tile from its own pixels alone."""

from functools import partial
from itertools import product
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from jaxtyping import Array, Float, Float32, Int, UInt8

from ctxaug_jax.core.boxes import extent
from ctxaug_jax.core.sample import Image
from ctxaug_jax.loaders.classical import resize
from ctxaug_jax.networks.resnet import Architecture, ResNet, normalise

GRID, SIDE = 5, 64
DIMENSIONS = 256

Tiles = UInt8[np.ndarray, "tiles side side 3"]

_PIXEL_CELLS = 4


def _pixel_boxes(size: tuple[int, int]) -> Int[np.ndarray, "tiles 4"]:
    def spans(length: int) -> list[tuple[int, int]]:
        starts = [length * n // GRID for n in range(GRID + 1)]
        return [(starts[n], max(starts[n + 1], starts[n] + 1)) for n in range(GRID)]

    cells = product(spans(size[0]), spans(size[1]))
    return np.array([(left, top, right, bottom) for (top, bottom), (left, right) in cells])


def tile_boxes(size: tuple[int, int]) -> Float32[np.ndarray, "tiles 4"]:
    """Exactly where the tiles of an image of `(height, width)` lie, in fractions of it."""
    return _pixel_boxes(size).astype(np.float32) / extent(size)


def cut_tiles(image: Image) -> Tiles:
    """Each tile is cut first and resized after, so that no pixel bleeds into a neighbour."""
    boxes = _pixel_boxes((image.shape[0], image.shape[1]))
    return np.stack([resize(image[y0:y1, x0:x1], (SIDE, SIDE)) for x0, y0, x1, y1 in boxes])


@partial(jax.jit, static_argnums=0)
def embed_tiles(
    architecture: Architecture | None, backbone: Any, tiles: UInt8[Array, "images tiles s s 3"]
) -> Float32[Array, "images tiles features"]:
    """Pooled features of the backbone's last two stages; with no backbone, local colours."""
    x = normalise(tiles.reshape(-1, SIDE, SIDE, 3))
    if architecture is None:
        cells = x.reshape(-1, *(_PIXEL_CELLS, SIDE // _PIXEL_CELLS) * 2, 3).astype(jnp.float32)
        features = jnp.concatenate([cells.mean((2, 4)), jnp.sqrt(cells.std((2, 4)))], -1)
    else:
        maps: Any = ResNet(architecture).apply(backbone, x)
        pooled = [maps[stage].astype(jnp.float32).mean((1, 2)) for stage in ("stage3", "stage4")]
        # The root tames the few large activations.
        features = jnp.sqrt(jnp.concatenate(pooled, -1))
    return features.reshape(*tiles.shape[:2], -1)


def fit_whitening(features: Float32[np.ndarray, "tiles features"]) -> dict[str, np.ndarray]:
    """Find the leading principal components of standardised features.

    They are scaled only halfway to equal variance: the weak ones are mostly noise, which the head
    would overfit.
    """
    mean, spread = features.mean(0), features.std(0)
    spread += 0.1 * spread.mean() + 1e-6
    standard = (features - mean) / spread
    count = len(mean)
    leading = (max(count - DIMENSIONS, 0), count - 1)
    covariance = standard.T @ standard / len(standard)
    variances, axes = scipy.linalg.eigh(covariance, subset_by_index=leading)
    deviations = np.sqrt(np.maximum(variances, 1e-6))
    matrix = axes / spread[:, None] / np.sqrt(deviations * deviations.mean())
    return {"mean": mean, "matrix": np.ascontiguousarray(matrix, np.float32)}


@jax.jit
def whiten(
    whitening: Any, features: Float[Any, "tiles features"]
) -> Float32[Array, "tiles dimensions"]:
    return (features - whitening["mean"][None]) @ whitening["matrix"]
