"""What the ways of proposing pastes share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from ctxaug_jax.paste.bank import Bank
from ctxaug_jax.paste.plan import Paste, PixelBox, Refusal
from ctxaug_jax.paste.settings import PasteSettings
from ctxaug_jax.paste.stage import Stage
from ctxaug_jax.paste.vetting import Cut

# Proposals made for each paste that is wanted, before an image is given up on.
_ATTEMPTS = 12


class Placer(ABC):
    """Proposes pastes, which the stage then accepts or refuses."""

    def __init__(self, bank: Bank, settings: PasteSettings) -> None:
        self._settings = settings
        self._attempts = _ATTEMPTS * settings.max_pastes
        self._entries = bank.entries
        labels = bank.entries["label"]
        self._members = {int(label): np.flatnonzero(labels == label) for label in np.unique(labels)}

    @abstractmethod
    def propose(
        self, image_id: str, stage: Stage, rng: np.random.Generator
    ) -> Iterator[Paste | Refusal]:
        """Yield a limited number of proposals. The stage may change between them."""


def position(
    left: float, top: float, size: tuple[int, int], cut: int, frame: tuple[int, int]
) -> PixelBox:
    """A box of `size` near a corner, inside the frame, with any cut side on the frame's edge."""
    lowest, rightmost = frame[0] - size[0], frame[1] - size[1]
    x = 0 if left < 0 else rightmost if left > rightmost else round(left)
    y = 0 if top < 0 else lowest if top > lowest else round(top)
    if cut == Cut.BOTTOM:
        y = lowest
    elif cut != Cut.NONE:
        x = 0 if cut == Cut.LEFT else rightmost
    return x, y, x + size[1], y + size[0]
