"""Random boxes with the shapes that the objects of a data set have."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Float32

from ctxaug_jax.core.boxes import sizes
from ctxaug_jax.core.errors import CtxaugError

BINS = 30


@dataclass(frozen=True, eq=False)
class ShapeHistogram:
    """The joint distribution of scale and aspect ratio, for boxes in fractions of their image.

    Both axes are logarithmic, so that small objects are resolved as finely as large ones.

    Attributes:
        probabilities: Rows are scales, `sqrt(width * height)`; columns are `width / height`.
        scale_edges: The logarithms of the rows' edges.
        aspect_edges: The logarithms of the columns' edges.
    """

    probabilities: Float[np.ndarray, "scales aspects"]
    scale_edges: Float[np.ndarray, " scales+1"]
    aspect_edges: Float[np.ndarray, " aspects+1"]

    @classmethod
    def fit(cls, boxes: Float[np.ndarray, "n 4"]) -> "ShapeHistogram":
        """Count the shapes of fractional boxes. Boxes with no area are passed over."""
        shapes = sizes(boxes).astype(np.float64)
        width, height = np.log(shapes[(shapes > 0).all(1)]).T
        if not len(width):
            raise CtxaugError("There are no objects to learn box shapes from.")
        scale, aspect = (width + height) / 2, width - height
        # NumPy would widen the range of identical values to 1, and invent shapes.
        ranges = [(axis.min() - 1e-6, axis.max() + 1e-6) for axis in (scale, aspect)]
        counts, scale_edges, aspect_edges = np.histogram2d(scale, aspect, bins=BINS, range=ranges)
        return cls(counts / counts.sum(), scale_edges, aspect_edges)

    def sample(self, rng: np.random.Generator, count: int) -> Float32[np.ndarray, "count 4"]:
        """Draw fractional boxes, each placed uniformly inside the image."""
        cells = rng.choice(self.probabilities.size, count, p=self.probabilities.ravel())
        rows, columns = np.unravel_index(cells, self.probabilities.shape)
        scale = rng.uniform(self.scale_edges[rows], self.scale_edges[rows + 1])
        aspect = rng.uniform(self.aspect_edges[columns], self.aspect_edges[columns + 1])
        size = np.minimum(np.exp(np.stack([scale + aspect / 2, scale - aspect / 2], 1)), 1)
        corner = rng.random((count, 2)) * (1 - size)
        return np.concatenate([corner, corner + size], 1).astype(np.float32)
