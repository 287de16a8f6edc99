"""Parsing the fields that formats share: numbers, flags, sizes, polygons and run lengths."""

import math
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from ctxaug_jax.datasets.stored_masks import Polygons, RunLengths


def number(value: Any) -> float:
    """A number, or the text of one; NaN for anything else."""
    try:
        return float(value)
    except TypeError, ValueError, OverflowError:
        return math.nan


def flag(value: Any) -> bool:
    return bool(value) and str(value).strip().lower() in ("1", "1.0", "true", "yes")


def declared_size(height: Any, width: Any) -> tuple[int, int] | None:
    """A stated size; `None` for the zeros and blanks that tools write when they don't know it."""
    rows, columns = number(height), number(width)
    return (round(rows), round(columns)) if 1 <= rows < 1e9 and 1 <= columns < 1e9 else None


def polygons(
    rings: Iterable[np.ndarray], frame: tuple[int, int], estimated: bool = False
) -> Polygons | None:
    """The mask of those (N, 2) rings that can enclose anything, if there are any."""
    # Filling costs memory in proportion to a ring's length. The bound also rules out NaN.
    bound = (10 * max(frame)) ** 2
    usable = []
    for ring in rings:
        if (count := len(ring)) >= 3 and np.vdot(ring, ring) < bound * count:
            usable.append(ring)
    return Polygons(tuple(usable), frame, estimated) if usable else None


def run_lengths(counts: Any, frame: tuple[int, int], estimated: bool) -> RunLengths | None:
    """The mask of COCO's `counts` in either form, unless they are malformed."""
    if isinstance(counts, str):
        whole = re.fullmatch(r"[0-o]*[0-O]", counts) is not None
    else:
        whole = (
            isinstance(counts, list)
            and all(isinstance(count, int) and count >= 0 for count in counts)
            and sum(counts) == frame[0] * frame[1]
        )
    return RunLengths(counts, frame, estimated) if whole else None
