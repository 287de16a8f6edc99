"""Time every command and public call on a small input, and on one ten times as large.

    python -m scripts.benchmarks.time_commands DATA [--split SPLIT] [--images 15]

DATA needs masks. Commands are timed from start to exit, with the compilation cache as it is, and
calls as the best of three. For the detector and the GAN, the number of steps grows tenfold too.
"""

import pickle
import tempfile
import timeit
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tyro

import ctxaug_jax as ca
from ctxaug_jax.core.boxes import extent
from scripts.benchmarks.timing import measure, repeated

# They run in this order, in a folder with `data` and `boxes`. A line is a name and its arguments.
COMMANDS = """
inspect: inspect data
convert to COCO: convert data --out coco --format coco
convert to VOC: convert data --out voc --format voc
convert to YOLO: convert data --out yolo --format yolo
convert --masks auto: convert boxes --out masked --masks auto
augment --placement random: augment data --out random --placement random
train-context: train-context data --out context
augment --context: augment data --out scored --context context
augment --placements: augment data --out again --placements scored/placements.safetensors
train-detector: train-detector data --out detector --steps {steps} --placement random
detect: detect detector data --out results.json
evaluate: evaluate data results.json
train-gan: train-gan data --out gan --steps {images} --detectors.steps {steps}
generate: generate gan --out generated --count {images} --keep-all
compare: compare data --out compared --seeds 0 --steps {steps} --config small.yaml
"""
SMALL_RECIPE = "{backbone: timm/resnet18.a1_in1k, network: {size: 96}, batch_size: 8}"


def commands(folder: Path, images: int) -> Iterator[tuple[str, Callable[[], float]]]:
    for line in COMMANDS.format(images=images, steps=images // 15).strip().splitlines():
        name, arguments = line.split(": ")
        yield name, lambda words=arguments.split(): measure(words, folder).seconds


def calls(folder: Path) -> dict[str, Callable[[], Any]]:
    """The calls that no command is a thin wrapper of. They use what the commands left."""
    data, rng = ca.load_dataset(folder / "data"), np.random.default_rng(0)
    table = ca.Placements.load(folder / "scored" / "placements.safetensors")
    paste, samples = ca.CopyPaste.fit(data, placements=table), list(data)
    context, gan = ca.load_context_model(folder / "context"), ca.load_gan(folder / "gan")
    detector, boxes = ca.load_detector(folder / "detector"), np.tile([0.2, 0.3, 0.5, 0.6], (200, 1))
    found = [ca.Detections(one.boxes, np.ones(len(one.labels)), one.labels) for one in samples]
    examples = ca.DetectionExamples(data, 192, paste=paste)
    return {
        "make_scenes": lambda: ca.make_scenes(len(data)),
        "load_dataset": lambda: ca.load_dataset(folder / "data"),
        "load_images": lambda: ca.load_images(folder / "data" / "images"),
        "data[i]": lambda: list(data),
        "CopyPaste.fit": lambda: ca.CopyPaste.fit(data),
        "paste(sample)": lambda: [paste(one, rng) for one in samples],
        "pickling a CopyPaste": lambda: pickle.loads(pickle.dumps(paste)),
        "Placements.load": lambda: ca.Placements.load(folder / "scored" / "placements.safetensors"),
        "load_batches": lambda: list(
            ca.load_batches(examples, len(data), batch_size=10, steps=len(data) // 10)
        ),
        "model.score": lambda: [
            context.score(one.image, boxes * extent(one.size)) for one in samples[::10]
        ],
        "detector.detect": lambda: [detector.detect(one.image) for one in samples[::10]],
        "gan.draw": lambda: gan.draw(gan.layouts),
        "evaluate()": lambda: ca.evaluate(data.records, found, data.classes),
    }


def seconds(call: Callable[[], Any]) -> float:
    return min(timeit.repeat(call, number=1, repeat=3))


def main(data: str, /, *, split: str | None = None, images: int = 15) -> None:
    """Time every command and public call at two sizes, and print a Markdown table.

    Args:
        data: A data set with masks. Its images are repeated if there are too few.
        split: Its split.
        images: The small size.
    """
    source, sizes = ca.load_dataset(data, split).training_split(), (images, 10 * images)
    ca.reuse_freed_memory()
    print(f"| Seconds | {images} images | {10 * images} images | Growth |\n|---|---|---|---|")

    def show(name: str, small: float, large: float) -> None:
        print(f"| `{name}` | {small:.3g} | {large:.3g} | {large / small:.1f}x |", flush=True)

    with tempfile.TemporaryDirectory() as root:
        folders = [Path(root) / str(size) for size in sizes]
        for folder, size in zip(folders, sizes, strict=True):
            part = repeated(source, size)
            ca.save_dataset(part, folder / "data", "coco")
            # Shifted boxes are new to the cache of estimated masks.
            shift = np.random.default_rng().uniform(0.01, 0.2)
            bare = (replace(one, masks=(), boxes=one.boxes + shift) for one in part.records)
            ca.save_dataset(part.with_records(bare), folder / "boxes", "coco")
            (folder / "small.yaml").write_text(SMALL_RECIPE)
        for (name, small), (_, large) in zip(
            *map(commands, folders, sizes, strict=False), strict=True
        ):
            show(name, small(), large())
        few, many = map(calls, folders)
        for name, call in few.items():
            show(name, seconds(call), seconds(many[name]))


if __name__ == "__main__":
    tyro.cli(main)
