"""The shapes that labelling tools draw, as rings of `xy` points and as masks."""

from collections.abc import Sequence

import numpy as np

from ctxaug_jax.core.bitmaps import Bitmap, Mask
from ctxaug_jax.datasets.formats.outlines import Ring
from ctxaug_jax.datasets.stored_masks import Polygons

_ANGLES = np.linspace(0, 2 * np.pi, 64, endpoint=False)


def rotate(points: Ring, centre: Sequence[float], radians: float) -> Ring:
    """Turn points about a centre, clockwise as an image is shown."""
    cos, sin = np.cos(radians), np.sin(radians)
    return ((points - centre) @ np.array([[cos, sin], [-sin, cos]]) + centre).round(3)


def ellipse(x: float, y: float, x_radius: float, y_radius: float, radians: float = 0) -> Ring:
    unit = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], 1)
    return rotate(unit * (x_radius, y_radius) + (x, y), (x, y), radians)


def rotated_box(box: Sequence[float], degrees: float) -> tuple[tuple[float, ...], list[float]]:
    """The box around one that is turned about its centre, and its `[cx, cy, w, h, degrees]`."""
    left, top, right, bottom = box
    centre = (left + right) / 2, (top + bottom) / 2
    corners = np.array([[left, top], [right, top], [right, bottom], [left, bottom]], float)
    turned = rotate(corners, centre, np.radians(degrees))
    described = [round(one, 3) for one in (*centre, right - left, bottom - top, degrees)]
    return (*turned.min(0).tolist(), *turned.max(0).tolist()), described


def is_closed(line: Ring) -> bool:
    """Whether a polyline was drawn as an outline: its ends are no further apart than its points."""
    steps = np.linalg.norm(line - np.roll(line, 1, axis=0), axis=1)
    return len(line) > 2 and bool(steps[0] <= steps[1:].max())


def union(parts: Sequence[Mask]) -> Mask | None:
    """The parts of one object as one mask. Polygons stay polygons."""
    drawn = [part for part in parts if isinstance(part, Polygons)]
    if len(parts) < 2:
        return parts[0] if parts else None
    if len(drawn) == len(parts):
        return Polygons(tuple(ring for part in drawn for ring in part.rings), drawn[0].frame)
    return Bitmap.from_array(np.any([part.decode().to_array() for part in parts], axis=0))
