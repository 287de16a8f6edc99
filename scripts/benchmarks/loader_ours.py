"""The detector's loader on one thread, pasting on every sample."""

from collections.abc import Callable
from pathlib import Path

import cv2

import ctxaug_jax as ca
from scripts.benchmarks.paste_ours import SETTINGS

SIZE, BATCH, STEPS = 300, 16, 20


def loader(inputs: Path) -> tuple[str, Callable[[], int]]:
    cv2.setNumThreads(1)
    data = ca.load_dataset(inputs)
    paste = ca.CopyPaste.fit(data, settings=SETTINGS)
    ssd = ca.ClassicalSettings(zoom_out=4, min_crop=0.3)
    examples = ca.DetectionExamples(data, SIZE, ssd, paste, paste_schedule=(1.0,))

    def turn() -> int:
        batches = ca.load_batches(examples, len(data), batch_size=BATCH, steps=STEPS)
        return sum(len(batch.images) for batch in batches)

    return "Grain, one thread. Decodes masks as it needs them.", turn
