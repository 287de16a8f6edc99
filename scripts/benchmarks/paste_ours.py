"""Random placement with a Gaussian edge: one sample in memory, and a whole folder."""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

import ctxaug_jax as ca

# Like the peers, it gives every image two pastes of any class.
SETTINGS = ca.PasteSettings(blends=("gaussian",), balance=False, repeat_rare=False)
PASSES, COPIES = 5, 4


def paste(inputs: Path) -> tuple[str, Callable[[], float]]:
    """An item is two pasted objects, so an image that gets fewer counts for less."""
    cv2.setNumThreads(1)
    data = ca.load_dataset(inputs)
    copy_paste, rng = ca.CopyPaste.fit(data, settings=SETTINGS), np.random.default_rng(0)
    samples = [replace(one, masks=tuple(m and m.decode() for m in one.masks)) for one in data]

    def turn() -> float:
        return sum(int(copy_paste(sample, rng).pasted.sum()) for sample in samples * PASSES) / 2

    return "One thread. Searches for free places, and refits masks and boxes.", turn


def folder(inputs: Path) -> tuple[str, Callable[[], int]]:
    options = ca.AugmentSettings(placement="random", masks="none", copies=COPIES, paste=SETTINGS)

    def turn() -> int:
        with tempfile.TemporaryDirectory() as out:
            return ca.augment(inputs, Path(out) / "out", options).copies

    return f"`augment` with {COPIES} copies, its report included. For each copy.", turn
