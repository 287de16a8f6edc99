"""Convolution by Winograd's minimal filtering (Lavin and Gray, 2016).

With a 3 x 3 kernel, a tile of m x m outputs takes (m + 2)^2 products for each pair of channels
instead of 9 m^2: a quarter as many for m = 4. It is built from ordinary operations, so gradients
share the saving.
"""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ctxaug_jax.networks.products import product

# The transforms of input, kernel and output along one axis, by the side of the output tile.
_INPUT = {
    2: [[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, 1, 0, -1]],
    4: [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ],
}
_KERNEL = {
    2: np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]]) / 2,
    4: np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24,
}
_OUTPUT = {
    2: np.array([[1, 1, 1, 0], [0, 1, -1, -1]]),
    4: np.array(
        [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
    ),
}
# The same three for a 2 x 2 kernel and tiles of 2.
_PAIR_INPUT = [[1, -1, 0], [0, 1, 0], [0, -1, 1]]
_PAIR_KERNEL = [[1, 0], [1, 1], [0, 1]]
_PAIR_OUTPUT = [[1, 1, 0], [0, 1, 1]]

# Transforming a kernel takes about as long as multiplying this many tiles by it.
_KERNEL_COST = 64


def best_tile(batch: int, height: int, width: int) -> int | None:
    """The cheapest tile side for this input, or `None` if a direct product is cheaper."""
    costs: dict[int | None, int] = {None: 9 * batch * height * width}
    for tile in _INPUT:
        tiles = batch * math.ceil(height / tile) * math.ceil(width / tile)
        costs[tile] = (tile + 2) ** 2 * (tiles + _KERNEL_COST)
    return min(costs, key=costs.__getitem__)


def _mix(matrix: Sequence[Sequence[int]], parts: Sequence[Array]) -> list[Array]:
    """A sparse matrix product spelled as sums, which XLA fuses with the slicing of `parts`."""
    terms = ([w * part for w, part in zip(row, parts, strict=True) if w] for row in matrix)
    return [sum(rest, first) for first, *rest in terms]


def _on_both_axes(matrix: np.ndarray, x: Array) -> Array:
    return jnp.asarray(np.kron(matrix, matrix), x.dtype) @ x.reshape(matrix.shape[1] ** 2, -1)


def convolve(
    x: Float[Array, "batch height width inputs"],
    kernel: Float[Array, "3 3 inputs outputs"],
    tile: int,
) -> Float[Array, "batch height width outputs"]:
    batch, height, width, inputs = x.shape
    span, rows, columns = tile + 2, math.ceil(height / tile), math.ceil(width / tile)
    full_height, full_width = rows * tile, columns * tile
    x = jnp.pad(x, [(0, 0), (1, full_height - height + 1), (1, full_width - width + 1), (0, 0)])

    x = jnp.stack(_mix(_INPUT[tile], [x[:, i : i + full_height : tile] for i in range(span)]))
    # Fused with the second axis, the first would be computed again for each of its uses.
    x = jax.lax.optimization_barrier(x)
    x = jnp.stack(
        _mix(_INPUT[tile], [x[:, :, :, j : j + full_width : tile] for j in range(span)]), axis=1
    )

    weights = _on_both_axes(_KERNEL[tile], kernel).reshape(span**2, inputs, -1)
    y = _on_both_axes(_OUTPUT[tile], x.reshape(span**2, -1, inputs) @ weights)
    y = y.reshape(tile, tile, batch, rows, columns, -1).transpose(2, 3, 0, 4, 1, 5)
    return y.reshape(batch, full_height, full_width, -1)[:, :height, :width]


def convolve_pairs(
    x: Float[Array, "batch height width inputs"], kernel: Float[Array, "2 2 inputs outputs"]
) -> Float[Array, "batch height-1 width-1 outputs"]:
    """An unpadded 2 x 2 convolution with even output sides, in 9 products for every 16."""
    batch, height, width, _ = x.shape
    rows = _mix(_PAIR_INPUT, [x[:, :-2:2], x[:, 1::2], x[:, 2::2]])
    results = []
    for row, weights in zip(rows, _mix(_PAIR_KERNEL, list(kernel)), strict=True):
        columns = _mix(_PAIR_INPUT, [row[:, :, :-2:2], row[:, :, 1::2], row[:, :, 2::2]])
        products = list(map(product, columns, _mix(_PAIR_KERNEL, list(weights)), strict=True))
        results.append(jnp.stack(_mix(_PAIR_OUTPUT, products), axis=3))
    return jnp.stack(_mix(_PAIR_OUTPUT, results), axis=2).reshape(batch, height - 1, width - 1, -1)
