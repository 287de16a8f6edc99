"""Time `inspect` on each format that is only read, at a usual size and at ten times that.

    python -m scripts.benchmarks.time_formats [--counts 1500 15000]

Images are 640 x 480, with seven objects each. They are links to one file, so they take no disk.
"""

import json
import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np
import tyro

from scripts.benchmarks.time_large import ring
from scripts.benchmarks.timing import measure

HEIGHT, WIDTH = 480, 640
RINGS = [ring(np.array([50 + 90 * n, 100 + 45 * n]), 40, 28) for n in range(7)]


def link_images(folder: Path, stems: Sequence[str], suffix: str, pixels: np.ndarray) -> None:
    folder.mkdir()
    first, *others = (folder / f"{stem}{suffix}" for stem in stems)
    cv2.imwrite(str(first), pixels)
    for path in others:
        os.link(first, path)


def via(folder: Path, stems: Sequence[str]) -> None:
    shapes = [
        {"name": "polygon", "all_points_x": one[:, 0].tolist(), "all_points_y": one[:, 1].tolist()}
        for one in RINGS
    ]
    regions = [{"shape_attributes": one, "region_attributes": {"class": "disc"}} for one in shapes]
    entries = {stem: {"filename": f"{stem}.jpg", "regions": regions} for stem in stems}
    (folder / "via.json").write_text(json.dumps(entries))


def cvat(folder: Path, stems: Sequence[str]) -> None:
    points = (";".join(f"{x},{y}" for x, y in one.tolist()) for one in RINGS)
    shapes = "".join(f'<polygon label="disc" points="{one}"/>' for one in points)
    images = "".join(f'<image name="{stem}.jpg">{shapes}</image>' for stem in stems)
    (folder / "annotations.xml").write_text(f"<annotations>{images}</annotations>")


def imagefolder(folder: Path, stems: Sequence[str], suffix: str = ".jpg") -> None:
    objects = {"bbox": [[*one.min(0), 80, 80] for one in RINGS], "category": [0] * len(RINGS)}
    rows = ({"file_name": f"images/{stem}{suffix}", "objects": objects} for stem in stems)
    (folder / "metadata.jsonl").write_text("\n".join(map(json.dumps, rows)))


def masks(folder: Path, stems: Sequence[str]) -> None:
    ids = np.zeros((HEIGHT, WIDTH), np.uint8)
    for number, one in enumerate(RINGS, 1):
        cv2.fillPoly(ids, [one.astype(np.int32)], number)
    link_images(folder / "masks", stems, ".png", ids)
    (folder / "classes.txt").write_text("disc")


#: What writes each input's labels, and its images' suffix and type.
INPUTS: dict[str, tuple[Callable[[Path, Sequence[str]], None], str, type]] = {
    "VIA": (via, ".jpg", np.uint8),
    "CVAT's XML": (cvat, ".jpg", np.uint8),
    "`metadata.jsonl`": (imagefolder, ".jpg", np.uint8),
    "The same, with 16-bit TIFFs": (lambda *at: imagefolder(*at, ".tif"), ".tif", np.uint16),
    "Instance masks": (masks, ".jpg", np.uint8),
}


def main(counts: tuple[int, ...] = (1500, 15_000)) -> None:
    """Print a Markdown table of the CPU time and the peak memory.

    Args:
        counts: The numbers of images.
    """
    print("| Input |", *(f"{count:,} images |" for count in counts))
    print("|---" * (len(counts) + 1) + "|")
    noise = np.random.default_rng(0).integers(256, size=(HEIGHT, WIDTH))
    for name, (write_labels, suffix, dtype) in INPUTS.items():
        cells = []
        for count in counts:
            with tempfile.TemporaryDirectory() as temporary:
                folder, stems = Path(temporary), [str(n) for n in range(count)]
                link_images(folder / "images", stems, suffix, noise.astype(dtype))
                write_labels(folder, stems)
                cost = measure(["inspect", "."], folder)
            cells.append(f"{cost.cpu_seconds:.1f} s, {cost.gigabytes:.1f} GB |")
        print(f"| {name} |", *cells, flush=True)


if __name__ == "__main__":
    tyro.cli(main)
