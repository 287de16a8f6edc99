"""The outcome of choosing: plain data that says what to draw."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from ctxaug_jax.paste.settings import Blend

PixelBox = tuple[int, int, int, int]


class PasteFailure(StrEnum):
    """Why a place was passed over."""

    NO_PLACE = "no free place in the image scored high enough"
    NO_FIT = "no cut-out had the shape and size for the place"
    OCCLUDES = "it would have hidden too much of an object"
    OCCLUDED = "it would have stood behind a nearer object"
    OVERUSED = "the cut-outs had been pasted often enough"


class Budget(NamedTuple):
    """The most pastes for an image, and by index, how many more times a cut-out may be pasted."""

    pastes: int
    uses_left: Callable[[int], int]


@dataclass(frozen=True)
class Paste:
    """One object to add.

    Attributes:
        cutout: Its index in the bank.
        box: Where the whole cut-out goes, as `xyxy` in whole pixels.
        score: The context model's probability for the class in this place, if one was asked.
    """

    cutout: int
    box: PixelBox
    score: float | None = None


@dataclass(frozen=True)
class Plan:
    """Everything random about augmenting one image.

    Attributes:
        pastes: In the order of drawing.
        blend: How their edges meet the image.
        motion: For the motion blend, the `(x, y)` of one end of the blur from its middle.
        refusals: One for each attempt that failed.
    """

    pastes: tuple[Paste, ...]
    blend: Blend = "none"
    motion: tuple[int, int] = (0, 0)
    refusals: tuple[PasteFailure, ...] = ()
