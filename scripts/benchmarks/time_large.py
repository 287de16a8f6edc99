"""Time large and awkward jobs: COCO's size, 15,000 images, 24 megapixels, 500 objects an image.

    python -m scripts.benchmarks.time_large DATA [--split SPLIT] [--jobs coco many ...]

DATA needs masks; its images are repeated and enlarged. The jobs take about 12 GB of temporary disk.
"""

import json
import os
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import tyro

import ctxaug_jax as ca
from ctxaug_jax.core.sample import Annotation
from ctxaug_jax.datasets.images.files import encode, encode_pixels
from ctxaug_jax.datasets.stored_masks import Polygons, RunLengths
from ctxaug_jax.paste.mask_ops import in_frame
from scripts.benchmarks.timing import measure, repeated

Commands = Iterator[tuple[str, str]]

AT_RANDOM = "augment data --placement random"
# The backbone's cost is the same for every image, and would take an hour of a CPU.
WITH_CONTEXT = "augment data --context-model.backbone pixels"


def coco(data: ca.Dataset, folder: Path) -> Commands:
    """As in COCO's `train2017`, an outline has about 28 points."""
    images, objects, rng = 118_000, 860_000, np.random.default_rng(0)
    (folder / "data" / "images").mkdir(parents=True)
    for n in range(images):
        path = folder / "data" / "images" / f"{n}.jpg"
        if n % 1000:
            os.link(path.with_stem(str(n - n % 1000)), path)
        else:
            pixels = cv2.resize(data[n // 1000 % len(data)].image, (640, 480))
            path.write_bytes(encode_pixels(pixels, path.name).content)
    head = {
        "categories": [{"id": n, "name": f"class {n}"} for n in range(80)],
        "images": [
            {"id": n, "file_name": f"{n}.jpg", "height": 480, "width": 640} for n in range(images)
        ],
    }
    rings = [ring(rng.uniform(100, 380, 2), rng.uniform(5, 99), 28) for _ in range(1000)]
    shapes = [
        json.dumps(
            {
                "segmentation": [one.ravel().tolist()],
                "bbox": [*one.min(0), *np.ptp(one, 0).round(2)],
                "area": np.ptp(one, 0).prod(),
                "iscrowd": 0,
            }
        )[:-1]
        for one in rings
    ]
    rows = (
        f'{shapes[n % 1000]}, "id": {n}, "image_id": {image}, "category_id": {n % 80}}}'
        for n, image in enumerate(rng.integers(images, size=objects).tolist())
    )
    text = f'{json.dumps(head)[:-1]}, "annotations": [{", ".join(rows)}]}}'
    (folder / "data" / "annotations.json").write_text(text)
    yield "118,000 images, 860,000 outlines, 80 classes", "inspect data"


def ring(centre: np.ndarray, radius: float, points: int) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, points, endpoint=False)
    return (centre + radius * np.stack([np.cos(angles), np.sin(angles)], 1)).round(2)


def many(data: ca.Dataset, folder: Path, command: str = AT_RANDOM) -> Commands:
    data = data.with_records(with_masks_in(one, one.size) for one in data.records)
    for count in (1500, 15_000):
        ca.save_dataset(repeated(data, count), folder / "data", "coco")
        yield f"{count:,} images", f"{command} --out out{count}"


def with_masks_in[A: Annotation](record: A, size: tuple[int, int]) -> A:
    masks = (mask and RunLengths.encode(in_frame(mask.decode(), size)) for mask in record.masks)
    return replace(record, masks=tuple(masks))


def photos(data: ca.Dataset, folder: Path) -> Commands:
    def enlarged(sample: ca.Sample) -> ca.Sample:
        boxes = sample.boxes * np.tile(np.divide((6000, 4000), sample.size[::-1]), 2)
        large = replace(sample, image=cv2.resize(sample.image, (6000, 4000)), boxes=boxes)
        return with_masks_in(large, large.size)

    records = [encode(enlarged(data[n % len(data)]), f"{n}.jpg") for n in range(20)]
    ca.save_dataset(ca.Dataset(records=records, classes=data.classes), folder / "data", "coco")
    yield "20 photos of 24 megapixels", "augment data --out out --placement context"


def crowds(data: ca.Dataset, folder: Path) -> Commands:
    rng, size, records = np.random.default_rng(0), (1500, 2000), []
    for n in range(20):
        rings = [
            ring(rng.uniform(30, 1470, 2) * (1.3, 1), rng.uniform(8, 30), 28) for _ in range(500)
        ]
        sample = ca.Sample(
            id=str(n),
            image=cv2.resize(data[n % len(data)].image, size[::-1]),
            boxes=np.array([[*one.min(0), *one.max(0)] for one in rings]),
            labels=rng.integers(len(data.classes), size=len(rings)),
            masks=tuple(Polygons((one,), size) for one in rings),
        )
        records.append(encode(sample, f"{n}.jpg"))
    ca.save_dataset(ca.Dataset(records=records, classes=data.classes), folder / "data", "coco")
    yield "20 images of 500 objects", "augment data --out out --placement context"
    yield "The same", "train-detector data --out run --steps 3 --placement random"


JOBS = {
    "coco": coco,
    "many": many,
    "many_with_context": partial(many, command=WITH_CONTEXT),
    "photos": photos,
    "crowds": crowds,
}


def main(data: str, /, *, split: str | None = None, jobs: tuple[str, ...] = tuple(JOBS)) -> None:
    """Time large and awkward jobs, and print a Markdown table.

    Args:
        data: A data set with masks.
        split: Its split.
        jobs: Which to run.
    """
    source = ca.load_dataset(data, split).training_split()
    print("| Input | Command | Time | CPU time | Peak memory |\n|---|---|---|---|---|")
    for job in jobs:
        with tempfile.TemporaryDirectory() as folder:
            for name, command in JOBS[job](source, Path(folder)):
                wall, cpu, memory = measure(command.split(), Path(folder))
                cells = f"{wall:.0f} s | {cpu:.0f} s | {memory:.1f} GB"
                print(f"| {name} | `{command}` | {cells} |", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
