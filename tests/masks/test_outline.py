import numpy as np
import pytest

from ctxaug_jax.masks.outline import sharpen

# At four pixels a cell, this outline lies at column 40.
SCORES = np.tile(np.where(np.arange(20) < 10, 5, -5).astype(np.float32), (20, 1))


@pytest.mark.parametrize("edge", [38, 41])
def test_the_outline_moves_to_an_edge_between_cells(edge):
    pixels = np.full((80, 80, 3), 255, np.uint8)
    pixels[:, :edge] = (200, 0, 0)
    assert ((sharpen(SCORES, pixels) > 0) == (np.arange(80) < edge)).all()


def test_the_outline_stays_where_colour_says_nothing():
    pixels = np.full((80, 80, 3), 120, np.uint8)
    assert ((sharpen(SCORES, pixels) > 0) == (np.arange(80) < 40)).all()
