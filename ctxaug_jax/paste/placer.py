"""What the ways of proposing pastes share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from ctxaug_jax.paste.bank import Bank
from ctxaug_jax.paste.compositor import Compositor
from ctxaug_jax.paste.plan import Paste, PasteFailure, PixelBox
from ctxaug_jax.paste.profile import ClassProfile
from ctxaug_jax.paste.selection import Truncation
from ctxaug_jax.paste.settings import PasteSettings

#: A paste is shrunk for want of room down to this share of its class's median side, and no further.
SHRINK_LIMIT = 0.9

# Plain numbers, since `&` on a flag is slow.
_LEFT, _RIGHT, _BOTTOM, _TOP = map(
    int, (Truncation.LEFT, Truncation.RIGHT, Truncation.BOTTOM, Truncation.TOP)
)


class Placer(ABC):
    """Proposes pastes, which the compositor then accepts or refuses."""

    def __init__(self, bank: Bank, settings: PasteSettings, profile: ClassProfile) -> None:
        self._settings, self._profile = settings, profile
        self._entries = entries = bank.entries
        by_area = np.argsort(entries["height"] * entries["width"], kind="stable")
        labels = entries["label"][by_area]
        #: Each class's cut-outs, smallest first.
        self._members = {int(label): by_area[labels == label] for label in np.unique(labels)}

    @abstractmethod
    def propose(
        self, image_id: str, compositor: Compositor, region: PixelBox, rng: np.random.Generator
    ) -> Iterator[Paste | PasteFailure]:
        """Yield a few proposals in a region. The compositor may change between them."""


def position(
    left: float, top: float, size: tuple[int, int], cut: int, region: PixelBox
) -> PixelBox:
    """A box of `size` near a corner, inside the region, with any cut side on the region's edge."""
    x0, y0, x1, y1 = region[0], region[1], region[2] - size[1], region[3] - size[0]
    x = x0 if left < x0 else x1 if left > x1 else round(left)
    y = y0 if top < y0 else y1 if top > y1 else round(top)
    if cut:
        x = x0 if cut & _LEFT else x1 if cut & _RIGHT else x
        y = y1 if cut & _BOTTOM else y0 if cut & _TOP else y
    return x, y, x + size[1], y + size[0]
