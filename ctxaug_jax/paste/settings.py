"""What is pasted, where, and how."""

from dataclasses import field
from typing import Annotated, Literal

import numpy as np
from jaxtyping import Float
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from ctxaug_jax.core.errors import CtxaugError, listed
from ctxaug_jax.core.settings import Share, settings

Blend = Literal["none", "gaussian", "linear", "motion", "poisson"]


@settings
class PasteSettings:
    """How objects are chosen, placed and blended."""

    max_pastes: PositiveInt = 2
    """The most objects added to one image."""
    classes: tuple[str, ...] = ()
    """Paste only these classes. Empty means all."""
    class_weights: dict[str, NonNegativeFloat] = field(default_factory=dict)
    """Relative chances by class name, in place of `balance`. A class that is not named has 1, and 0
    only leaves one out."""
    balance: bool = True
    """Give each class a chance of its repeat factor over its number of objects, and end an image's
    pastes at the first of a rare class. Otherwise all have the same chance."""
    repeat_rare: bool = True
    """Show the images of rare classes more often: by sampling, or in `augment` by more copies."""
    exclude: tuple[str, ...] = ()
    """Cut-outs never to paste, by their names in the report, such as 000032#2."""
    blends: Annotated[tuple[Blend, ...], Field(min_length=1)] = ("none", "gaussian", "linear")
    """One of these is drawn for each image. `motion` blurs the whole image; `poisson` is slow."""
    scale: tuple[PositiveFloat, PositiveFloat] = (0.02, 1.25)
    """The least and the most that a cut-out is rescaled by. Enlarging blurs it."""
    area: tuple[Share, Share] = (0.0, 0.6)
    """The least and the most of the image that a paste's box takes."""
    min_size: PositiveInt | None = None
    """The smallest box that is cut out or pasted, as the side of a square of its area, in pixels.
    By default 36, or less for a class whose objects are that small."""
    max_hidden: Annotated[float, Field(ge=0, lt=1)] = 0.3
    """The most of any object, old or new, that pasting may hide."""
    min_fill: Share = 0.5
    """Context placement: the least of a candidate box that the cut-out's box fills."""
    candidates: PositiveInt = 1500
    """Context placement: boxes scored in each image, unless the model can afford fewer."""
    min_score: Share | None = None
    """Context placement: the least probability at which a class is pasted into a box. By default
    0.1, or less for a class with few objects or where most images would have no place."""
    top_share: PositiveFloat | None = 0.15
    """Context placement: about what share of a class's places, best first, gets its pastes.
    None draws evenly from all that reach `min_score`."""
    random_share: Share = 0.0
    """Context placement: the share of the images whose pastes go at random all the same."""

    def __post_init__(self) -> None:
        for name in ("scale", "area"):
            low, high = getattr(self, name)
            if low > high:
                raise ValueError(f"{name}: the least, {low}, is over the most, {high}")

    @property
    def asked_for(self) -> list[str]:
        """The classes that the user named to be pasted."""
        names = self.classes or self.class_weights
        return [name for name in names if self.class_weights.get(name, 1)]

    def weights(self, classes: tuple[str, ...]) -> Float[np.ndarray, " classes"]:
        """Each class's relative chance of being pasted, before any balancing."""
        if unknown := sorted({*self.classes, *self.class_weights} - set(classes)):
            raise CtxaugError(f"There is no class {listed(unknown)}. There are {listed(classes)}.")
        chosen = self.classes or classes
        return np.array(
            [self.class_weights.get(name, 1) * (name in chosen) for name in classes], float
        )

    def pixel_areas(self, size: tuple[int, int], min_size: int) -> tuple[float, float]:
        """The least and the most area of a paste's box in an image of `(height, width)`."""
        least, most = (share * size[0] * size[1] for share in self.area)
        return max(least, float(min_size**2)), most
