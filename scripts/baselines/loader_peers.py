"""The detector's loader as an AlbumentationsX pipeline, in the order that makes it fastest."""

import json
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path

import albumentations
import cv2
import numpy as np

from scripts.baselines.paste_peers import in_memory, paster

SIZE, BATCH, STEPS = 300, 16, 20


def albumentations_loader(inputs: Path) -> tuple[str, Callable[[], int]]:
    samples, donors = in_memory(inputs)
    entries = json.loads((inputs / "annotations.json").read_bytes())["images"]
    files = [str(inputs / "images" / entry["file_name"]) for entry in entries]
    stream, paste = cycle(zip(files, samples, strict=True)), paster(donors)
    # Masks are dropped after pasting, and all but the crop works on the small image.
    classical = albumentations.Compose(
        [
            albumentations.RandomResizedCrop((SIZE, SIZE), scale=(0.09, 1), ratio=(0.5, 2)),
            albumentations.PhotoMetricDistort(p=1),
            albumentations.Affine(scale=(0.25, 1), translate_percent=(-0.2, 0.2), fill=114, p=0.5),
            albumentations.HorizontalFlip(p=0.5),
        ],
        bbox_params=albumentations.BboxParams(coord_format="coco", label_fields=["labels"]),
        telemetry=False,
    )

    def example(file: str, sample: dict) -> np.ndarray:
        pasted = paste(sample | {"image": cv2.imread(file, cv2.IMREAD_COLOR_RGB)})
        return classical(**{key: pasted[key] for key in ("image", "bboxes", "labels")})["image"]

    def turn() -> int:
        for _ in range(STEPS):
            np.stack([example(*pair) for pair in islice(stream, BATCH)])
        return STEPS * BATCH

    version = albumentations.__version__
    return f"AlbumentationsX {version}, one thread. Its masks are decoded beforehand.", turn
