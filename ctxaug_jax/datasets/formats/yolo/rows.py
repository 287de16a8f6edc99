"""YOLO's rows: boxes, polygons or keypoints, perhaps with a confidence and a track id after."""

import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.datasets.file_tree import read_text
from ctxaug_jax.datasets.formats.fields import polygons
from ctxaug_jax.datasets.formats.outlines import is_box_outline
from ctxaug_jax.datasets.formats.raw import RawObject
from ctxaug_jax.datasets.validation import MAX_FRACTION

# A row's length doesn't tell its kind, so this many long rows of the data set are compared.
_COMPARED = 500


def read_rows(path: Path) -> Iterator[tuple[int, list[float]]]:
    """Each row's line number and numbers."""
    for number, line in enumerate(io.StringIO(read_text(path)), 1):
        line = line.partition("#")[0].strip()
        # Commas with no space after them, among words that spaces part, are decimal commas.
        decimal = len(line.split()) > 4 and ", " not in line
        words = line.replace(",", "." if decimal else " ").split()
        try:
            if words:
                yield number, [float(word) for word in words]
        except ValueError:
            raise CtxaugError(
                f"{path}, line {number}, is not a valid YOLO row: expected a class index and "
                f"numbers, not {line[:60]!r}."
            ) from None


@dataclass(frozen=True)
class RowReader:
    """Reads a data set's label files.

    Attributes:
        paths: All of them, in every split.
        kpt_shape: The number of keypoints and of the values of each, if the config gives them.
    """

    paths: Sequence[Path]
    kpt_shape: tuple[int, int] | None

    def objects(
        self, path: Path | None, labels: Mapping[int, int], frame: tuple[int, int]
    ) -> Iterator[RawObject]:
        for number, (index, *values) in read_rows(path) if path else ():
            where = f"{path}, line {number}"
            shape, rest = self._part(values, where)
            if not index.is_integer() or int(index) not in labels:
                raise CtxaugError(
                    f"{where}, has the class index {index:g}, which is not among the {len(labels)} "
                    "classes that are named. Indices count from 0."
                )
            keypoints = None
            if self.kpt_shape and len(shape) > 4:
                shape, keypoints = shape[:4], _keypoints(shape[4:], self.kpt_shape, frame, where)
            _check_fractions(shape, where)
            found = _found(labels[int(index)], shape, frame)
            if rest or keypoints is not None:
                found = found._replace(keypoints=keypoints, extras=_scores(rest, where))
            yield found

    def _part(self, values: list[float], where: str) -> tuple[list[float], list[float]]:
        """Part a row's coordinates from its confidence and its track id."""
        if self.kpt_shape and len(values) != 4:
            length = 4 + self.kpt_shape[0] * self.kpt_shape[1]
            if not length <= len(values) <= length + 2:
                raise CtxaugError(
                    f"{where}, has {len(values)} numbers after the class, but a box and the "
                    f"keypoints of `kpt_shape` {list(self.kpt_shape)} make {length}."
                )
        elif len(values) < 4:
            raise CtxaugError(
                f"{where}, is incomplete or malformed: expected 4 numbers for a box, or pairs for "
                f"a polygon, after the class, and found {len(values)}."
            )
        elif len(values) < 6:
            length = 4
        elif self._are_poses:
            raise CtxaugError(
                f"{where}, looks like a box with keypoints. Give their number in data.yaml, as in "
                "`kpt_shape: [17, 3]` for 17 keypoints of x, y and visibility."
            )
        else:
            length = len(values) - (len(values) % 2 or 2 * self._is_tracked(values))
        return values[:length], values[length:]

    def _is_tracked(self, values: Sequence[float]) -> bool:
        """Whether the last two numbers are a confidence and an id, in either order."""
        score, track = sorted(values[-2:])
        return (track >= 2 and track.is_integer() and 0 <= score <= 1) or self._all_tracked

    @cached_property
    def _long_rows(self) -> list[list[float]]:
        rows = (row[1:] for path in self.paths for _, row in read_rows(path) if len(row) > 6)
        return list(islice(rows, _COMPARED))

    @cached_property
    def _all_tracked(self) -> bool:
        rows = [row for row in self._long_rows if len(row) % 2 == 0]
        for column in (-1, -2):
            ids = [row[column] for row in rows]
            if all(one.is_integer() for one in ids) and max(ids, default=0) > 1:
                return True
        # A polygon that ends on the image's lower edge has other points there too.
        return bool(rows) and all(row[-1] == 1 and max(row[1:-1:2]) < 1 for row in rows)

    @cached_property
    def _are_poses(self) -> bool:
        rows = self._long_rows
        if all(len(row) % 3 and set(row[6::3]) <= {0, 1, 2} and len(row) > 8 for row in rows):
            return True
        if len({len(row) for row in rows}) > 1 or self._all_tracked:
            return False
        return any(_lie_in_their_boxes(np.array(rows), dimensions) for dimensions in (2, 3))


def _lie_in_their_boxes(rows: np.ndarray, dimensions: int) -> bool:
    """Whether rows make sense as a box and its keypoints, and not as polygons."""
    count, rest = divmod(rows.shape[1] - 4, dimensions)
    centres, sides = rows[:, None, :2], rows[:, None, 2:4]
    if rest > 1 or not count or (np.abs(centres - 0.5) + sides / 2 > 0.52).any():
        return False
    points = rows[:, 4 : 4 + count * dimensions].reshape(len(rows), count, -1)[..., :2]
    inside = (np.abs(points - centres) <= 0.55 * sides).all(2) | (points <= 0).all(2)
    # Were these polygons, `sides` would be a corner too, and as near as the others.
    apart = (np.abs(sides - centres) > 0.55 * sides).any(2)
    return bool(inside.mean() > 0.9 and apart.mean() > 0.3)


def _check_fractions(values: Sequence[float], where: str) -> None:
    if (largest := max(map(abs, values))) > MAX_FRACTION:
        raise CtxaugError(
            f"{where}, has the coordinate {largest:g}. YOLO's are normalised to fractions of "
            "the image between 0 and 1, not pixels."
        )


def _scores(values: Sequence[float], where: str) -> dict[str, Any]:
    """A confidence and a track id by name. Of two, the id is the whole number, or else the last."""
    if odd := [one for one in values if not (0 <= one <= 1 or (one > 1 and one.is_integer()))]:
        raise CtxaugError(
            f"{where}, ends in {odd[0]:g}, which is neither a confidence nor a track id. If it is "
            "an angle, give the rotated box as its four corners."
        )
    if len(values) == 2:
        score, track = values if values[1].is_integer() and values[0] <= 1 else values[::-1]
        return {"score": score, "track_id": int(track)}
    return dict(("track_id", int(one)) if one > 1 else ("score", one) for one in values)


def _keypoints(
    values: Sequence[float], shape: tuple[int, int], frame: tuple[int, int], where: str
) -> np.ndarray:
    points = np.reshape(values, shape)
    _check_fractions(points[:, :2].ravel().tolist(), where)
    if shape[1] == 2:
        points = np.column_stack([points, 2 * ((points >= 0).all(1) & points.any(1))])
    return (points * [[frame[1], frame[0], 1]]).round(4)


def _found(label: int, values: Sequence[float], frame: tuple[int, int]) -> RawObject:
    if len(values) == 4:
        x, y, width, height = (v * side for v, side in zip(values, frame[::-1] * 2, strict=True))
        return RawObject(label, (x - width / 2, y - height / 2, x + width / 2, y + height / 2))
    ring = (np.reshape(values, (-1, 2)) * frame[::-1]).round(3)
    box = (*ring.min(0).tolist(), *ring.max(0).tolist())
    return RawObject(label, box, None if is_box_outline(ring) else polygons([ring], frame))
