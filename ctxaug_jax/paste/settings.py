"""What is pasted, where, and how."""

from dataclasses import field, replace
from typing import Annotated, Literal

import numpy as np
from jaxtyping import Float
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from ctxaug_jax import boxes
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.datasets.splits import listed
from ctxaug_jax.errors import CtxaugError
from ctxaug_jax.settings import Share, settings

Blend = Literal["none", "gaussian", "linear", "motion", "poisson"]

_MIN_SIZE, _LEAST_MIN_SIZE = 36, 8
#: The range of the default `min_score`.
USUAL_FLOOR, LOWEST_FLOOR = 0.1, 0.01


@settings
class PasteSettings:
    """How objects are chosen, placed and blended."""

    max_pastes: PositiveInt = 2
    """The most objects added to one image."""
    classes: tuple[str, ...] = ()
    """Paste only these classes. Empty means all."""
    class_weights: dict[str, NonNegativeFloat] = field(default_factory=dict)
    """Relative chances by class name. A class that is not named has 1, and 0 leaves one out."""
    blends: Annotated[tuple[Blend, ...], Field(min_length=1)] = (
        "none",
        "gaussian",
        "linear",
        "motion",
    )
    """One of these is drawn for each image. `motion` blurs the whole image; `poisson` is slow."""
    scale: tuple[PositiveFloat, PositiveFloat] = (0.02, 1.25)
    """The least and the most that a cut-out is rescaled by. Enlarging blurs it."""
    area: tuple[Share, Share] = (0.0, 0.4)
    """The least and the most of the image that a paste's box takes."""
    min_size: PositiveInt | None = None
    """The smallest box that is cut out or pasted, as the side of a square of its area, in pixels.
    By default 36, or less where the data's objects are that small."""
    max_hidden: Annotated[float, Field(ge=0, lt=1)] = 0.2
    """The most of any object, old or new, that pasting may hide."""
    min_fill: Share = 0.65
    """Context placement: the least of a candidate box that the cut-out's box fills."""
    candidates: PositiveInt = 1500
    """Context placement: boxes scored in each image, unless the model can afford fewer."""
    min_score: Share | None = None
    """Context placement: the least probability at which a class is pasted into a box. By default
    0.1, or down to 0.01 if that would leave over a tenth of the images with no place."""
    top_share: PositiveFloat | None = 0.15
    """Context placement: about what share of a class's places, best first, gets its pastes.
    None draws evenly from all that reach `min_score`."""

    def __post_init__(self) -> None:
        for name in ("scale", "area"):
            low, high = getattr(self, name)
            if low > high:
                raise ValueError(f"{name}: the least, {low}, is over the most, {high}")

    @property
    def smallest(self) -> int:
        return self.min_size or _MIN_SIZE

    def suited_to(self, data: Dataset) -> "PasteSettings":
        """These settings, with a default `min_size` that most of the data's objects reach."""
        areas = np.concatenate([boxes.area(record.boxes) for record in data.records])
        if self.min_size is not None or not len(areas):
            return self
        size = np.clip(0.8 * np.sqrt(np.median(areas)), _LEAST_MIN_SIZE, _MIN_SIZE)
        return replace(self, min_size=int(size))

    def weights(self, classes: tuple[str, ...]) -> Float[np.ndarray, " classes"]:
        """Each class's relative chance of being pasted."""
        if unknown := sorted({*self.classes, *self.class_weights} - set(classes)):
            raise CtxaugError(f"There is no class {listed(unknown)}. There are {listed(classes)}.")
        chosen = self.classes or classes
        return np.array(
            [self.class_weights.get(name, 1) * (name in chosen) for name in classes], float
        )

    def pixel_areas(self, size: tuple[int, int]) -> tuple[float, float]:
        """The least and the most area of a paste's box in an image of `(height, width)`."""
        least, most = (share * size[0] * size[1] for share in self.area)
        return max(least, float(self.smallest**2)), most
