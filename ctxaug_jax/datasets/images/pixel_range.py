"""Mapping images of more than 8 bits to 8, by one range for a whole data set."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from jaxtyping import Shaped, UInt8

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.core.limits import read_limited

#: Output has its range in this file. In a data set's folder, the file sets the range.
RANGE_FILE = "pixel_range.json"

_VALUES_PER_IMAGE = 1 << 16
# The percentage at each end that is clipped, so that a few hot pixels don't flatten the rest.
_CLIPPED = 0.01
# What cameras and maps write where they have no value.
_NO_DATA, _LARGEST = (-(2**31), -32768, -32767, -9999, 0, 65535, 2**31 - 1, 2**32 - 1), 1e30


@dataclass(frozen=True)
class PixelRange:
    """The stored values that become 0 and 255, and whether they were fitted rather than given."""

    low: float
    high: float
    fitted: bool = field(default=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not 0 < self.high - self.low < math.inf:
            raise CtxaugError(f"A pixel range must rise, and {self} does not.")

    def __str__(self) -> str:
        return f"{self.low:.7g} to {self.high:.7g}"

    def apply(self, values: Shaped[np.ndarray, " *shape"]) -> UInt8[np.ndarray, " *shape"]:
        """Scale linearly and clip. NaN becomes 0."""
        scaled = values.astype(np.promote_types(values.dtype, np.float32))
        np.fmin(np.fmax(scaled, self.low, out=scaled), self.high, out=scaled)
        scaled -= self.low
        scaled *= 255 / (self.high - self.low)
        return np.rint(scaled, out=scaled).astype(np.uint8)

    def to_json(self) -> str:
        return json.dumps({"low": self.low, "high": self.high}) + "\n"


def fit_range(images: Iterable[np.ndarray]) -> PixelRange:
    """The range of nearly all of the images' values."""
    rng = np.random.default_rng(0)
    drawn = [
        image.ravel()
        if image.size <= _VALUES_PER_IMAGE
        else image.ravel()[rng.integers(image.size, size=_VALUES_PER_IMAGE)]
        for image in images
    ]
    values = np.concatenate(drawn, dtype=float)
    values = values[np.abs(values) < _LARGEST]  # nor NaN
    if (real := values[~np.isin(values, _NO_DATA)]).size and (span := np.ptp(real)):
        values = values[(values >= real.min() - 2 * span) & (values <= real.max() + 2 * span)]
    if not values.size:
        return PixelRange(0.0, 1.0, fitted=True)
    low, high = np.percentile(values, [_CLIPPED, 100 - _CLIPPED], method="nearest").tolist()
    return PixelRange(low, high if high > low else low + max(abs(low), 1), fitted=True)


def read_range(path: Path) -> PixelRange:
    try:
        stored = json.loads(read_limited(path, "text"))
        return PixelRange(float(stored["low"]), float(stored["high"]))
    except CtxaugError, ValueError, LookupError, TypeError, OverflowError, RecursionError:
        raise CtxaugError(
            f'{path} must hold a rising range, as in {{"low": 0, "high": 4095}}.'
        ) from None
