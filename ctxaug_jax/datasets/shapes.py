"""The shapes that labelling tools draw, as rings of `xy` points."""

from collections.abc import Sequence

import numpy as np

from ctxaug_jax.datasets.outlines import Ring

_ANGLES = np.linspace(0, 2 * np.pi, 64, endpoint=False)


def rotate(points: Ring, centre: Sequence[float], radians: float) -> Ring:
    """Turn points about a centre, clockwise as an image is shown."""
    cos, sin = np.cos(radians), np.sin(radians)
    return ((points - centre) @ np.array([[cos, sin], [-sin, cos]]) + centre).round(3)


def ellipse(x: float, y: float, x_radius: float, y_radius: float, radians: float = 0) -> Ring:
    unit = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], 1)
    return rotate(unit * (x_radius, y_radius) + (x, y), (x, y), radians)


def is_closed(line: Ring) -> bool:
    """Whether a polyline was drawn as an outline: its ends are no further apart than its points."""
    steps = np.linalg.norm(line - np.roll(line, 1, axis=0), axis=1)
    return len(line) > 2 and bool(steps[0] <= steps[1:].max())
