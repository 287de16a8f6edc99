"""Measure masks from boxes against a data set's true masks, which are hidden from the method.

python -m scripts.analysis.mask_quality VOC2007 --split Segmentation/train --part rest
"""

import tempfile
import time
from dataclasses import replace
from typing import Literal

import numpy as np
import PIL.Image
import tyro

from ctxaug_jax.core.bitmaps import Mask
from ctxaug_jax.core.boxes import area
from ctxaug_jax.datasets.formats.instance_maps import InstanceMask
from ctxaug_jax.datasets.load import load_dataset
from ctxaug_jax.masks.estimate import Method, fill_masks
from ctxaug_jax.runtime.process import reuse_freed_memory


def overlaps(guess: np.ndarray, truth: Mask) -> tuple[float, float]:
    """The IoU with VOC's void pixels left out, as VOC scores, and with them as background."""
    true = truth.decode().to_array()
    either, both = guess | true, (guess & true).sum()
    void = np.array(PIL.Image.open(truth.path)) == 255 if isinstance(truth, InstanceMask) else False
    return both / max((either & np.logical_not(void)).sum(), 1), both / max(either.sum(), 1)


def rectangle(box: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    left, top, right, bottom = np.rint(box).astype(int)
    pixels = np.zeros(size, bool)
    pixels[top:bottom, left:right] = True
    return pixels


def main(
    data: str,
    /,
    split: str | None = None,
    method: Method = "auto",
    weights: str | None = None,
    part: Literal["all", "tuning", "rest"] = "all",
    images: int | None = None,
) -> None:
    """Print mean IoUs, the share of objects that the gate keeps, and the time with no cache.

    Args:
        data: A data set with instance masks.
        split: The split to measure on.
        method: How to estimate masks.
        weights: Other weights than the method's default.
        part: `tuning` is every fourth image from the first, and `rest` the others.
        images: Measure on a seeded random sample of this many.
    """
    reuse_freed_memory()
    truth = load_dataset(data, split)
    chosen = [n for n in range(len(truth)) if part == "all" or (n % 4 == 0) == (part == "tuning")]
    truth = truth.subset(sorted(np.random.default_rng(0).permutation(chosen)[:images]))
    hidden = truth.with_records(replace(record, masks=()) for record in truth.records)
    with tempfile.TemporaryDirectory() as cache:
        start, start_cpu = time.perf_counter(), time.process_time()
        filled = fill_masks(hidden, method, weights, cache)
        seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - start_cpu

    rows = []
    for record, estimate in zip(truth.records, filled.records, strict=True):
        objects = zip(record.boxes, record.masks, estimate.masks, record.crowd, strict=True)
        for box, true, guess, crowd in objects:
            if true and not crowd:
                ours = overlaps(guess.decode().to_array(), true) if guess else (np.nan, np.nan)
                rows.append((area(box), *ours, *overlaps(rectangle(box, record.size), true)))
    table = np.array(rows)
    areas, kept = table[:, 0], ~np.isnan(table[:, 1])

    print(f"{len(truth)} images, {len(table)} objects; {method} keeps {kept.mean():.1%}")
    print(f"{seconds / len(truth):.3f} s an image ({cpu_seconds / len(truth):.3f} s of CPU)")
    print("Mean IoU without void pixels (and with them as background):")
    print(f"  all objects: rectangle {table[:, 3].mean():.3f} ({table[:, 4].mean():.3f})")
    groups = {"kept": kept, "kept, box of 64 x 64 or more": kept & (areas >= 64**2)}
    for name, members in groups.items():
        _, ours, ours_strict, box, box_strict = table[members].mean(0)
        print(
            f"  {name} ({members.sum()}): {method} {ours:.3f} ({ours_strict:.3f}), "
            f"rectangle {box:.3f} ({box_strict:.3f}); under 0.5: "
            f"{(table[members, 1] < 0.5).mean():.1%}"
        )


if __name__ == "__main__":
    tyro.cli(main)
