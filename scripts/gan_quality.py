"""Measure generators on the layouts of held-out images, beside those images themselves.

    python scripts/gan_quality.py DATA --split test --judge DETECTOR --models GAN [GAN ...]

Nothing is filtered. The judge should be a detector that steered none of the generators.
"""

import json
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import jax
import numpy as np
import tyro

import ctxaug_jax as ca
from ctxaug_jax.boxes import area, extent
from ctxaug_jax.evaluation.generated import confirm, edge_strengths, kernel_distance
from ctxaug_jax.loaders.classical import resize
from ctxaug_jax.loaders.layouts import drawable, make_layout, stack_layouts
from ctxaug_jax.networks.pretrained import load_backbone
from ctxaug_jax.networks.resnet import ResNet, normalise
from ctxaug_jax.reports.sheets import save_sheet, with_boxes
from ctxaug_jax.training.mesh import pad_rows

MIN_SCORE = ca.GenerateSettings().min_score
FEATURE_SIDE, BATCH, SHOWN = 128, 20, 10


def shrunken(sample: ca.Sample, size: int, max_objects: int | None = None) -> ca.Sample:
    """A real image at a generator's size, with the objects that the generator would be given."""
    boxes = sample.boxes / extent(sample.size)
    kept = drawable(boxes, size) & ~sample.crowd
    layout = make_layout(boxes[kept], sample.labels[kept], max_objects or len(boxes))
    boxes, labels = layout.boxes[layout.valid] * size, layout.labels[layout.valid]
    image = resize(sample.image, (size, size))
    return ca.Sample(id=sample.id, image=image, boxes=boxes, labels=labels)


def redrawn(gan: ca.Gan, real: Sequence[ca.Sample]) -> list[ca.Sample]:
    slots = gan.generator.settings.max_objects
    asked = [shrunken(one, gan.size, slots) for one in real]
    layouts = [make_layout(one.boxes / gan.size, one.labels, slots) for one in asked]
    images = gan.draw(stack_layouts(layouts))
    return [replace(one, image=image) for one, image in zip(asked, images, strict=True)]


def feature_extractor(backbone: str) -> Callable[[Sequence[ca.Sample]], np.ndarray]:
    architecture, variables = load_backbone(backbone)

    @jax.jit
    def pooled(variables: dict, images: np.ndarray) -> jax.Array:
        return ResNet(architecture).apply(variables, normalise(images))["stage4"].mean((1, 2))

    def extract(samples: Sequence[ca.Sample]) -> np.ndarray:
        images = np.stack([resize(one.image, (FEATURE_SIDE, FEATURE_SIDE)) for one in samples])
        parts = [pad_rows(images[at : at + BATCH], BATCH) for at in range(0, len(images), BATCH)]
        return np.concatenate([pooled(variables, part) for part in parts])[: len(images)]

    return extract


def judged(samples: Sequence[ca.Sample], judge: ca.Detector, classes: Sequence[str]) -> list:
    found = judge.detect_all((one.image for one in samples), classes=classes)
    return [confirm(*pair, MIN_SCORE) for pair in zip(samples, found, strict=True)]


def main(
    data: str,
    /,
    *,
    judge: Path,
    models: tuple[Path, ...],
    split: str | None = None,
    images: int = 500,
    backbone: str = "timm/resnet50.tv_in1k",
    sheet: Path | None = None,
) -> None:
    """Print a line of JSON for the real images, and one for each generator.

    Args:
        data: Images that no model has learned from, with the generators' classes.
        judge: A model from `train-detector`.
        models: Models from `train-gan`, all of one size.
        split: The data's split.
        images: How many layouts to draw. KID compares with as many other images of the data.
        backbone: The ResNet whose pooled features KID compares.
        sheet: Write the first images here, a row for the real ones and for each generator.
    """
    ca.reuse_freed_memory()
    dataset, detector = ca.load_dataset(data, split), ca.load_detector(judge)
    gans, features = {str(path): ca.load_gan(path) for path in models}, feature_extractor(backbone)
    size = gans[str(models[0])].size
    if split is None and len(dataset.splits) > 1:
        sys.exit("Name a held-out split with --split.")
    if any(gan.classes != dataset.classes for gan in gans.values()):
        sys.exit("The data must have the generators' classes, in their order.")
    small = (shrunken(sample, size) for sample in dataset)
    usable = list(islice((one for one in small if len(one.labels)), 2 * images))
    real, reference = usable[::2], features(usable[1::2])
    cells = []
    for name, gan in {"real": None, **gans}.items():
        samples = redrawn(gan, real) if gan else real
        verdicts = judged(samples, detector, dataset.classes)
        edges = [edge for one in samples for edge in edge_strengths(one.image, one.boxes)]
        # A generator of fewer objects is compared with the same boxes in the real images.
        pairs = zip(real, samples, strict=True)
        true_edges = [edge for a, b in pairs for edge in edge_strengths(a.image, b.boxes)]
        row = {
            "images": len(samples),
            "boxes_found": np.concatenate([verdict.found for verdict in verdicts]).mean(),
            "largest_found": np.mean(
                [
                    v.found[area(one.boxes).argmax()]
                    for one, v in zip(samples, verdicts, strict=True)
                ]
            ),
            "images_confirmed": np.mean([verdict.confirmed for verdict in verdicts]),
            "edge_ratio": np.mean(edges) / np.mean(true_edges),
            "kid": kernel_distance(reference, features(samples)),
        }
        if gan and gan.detector:
            own = judged(samples, gan.detector, dataset.classes)
            kept = [theirs for ours, theirs in zip(own, verdicts, strict=True) if ours.confirmed]
            row["kept_by_own_detector"] = len(kept)
            row["of_those_confirmed"] = sum(verdict.confirmed for verdict in kept)
        print(json.dumps({"model": name} | {k: round(float(v), 4) for k, v in row.items()}))
        for one in samples[:SHOWN]:
            shown = np.ones(len(one.labels), bool)
            cells.append(
                with_boxes(one.image, one.boxes / size, one.labels, shown, classes=dataset.classes)
            )
        cells += [one.image for one in samples[:SHOWN]] if gan else []
    if sheet:
        save_sheet(cells, SHOWN, sheet)


if __name__ == "__main__":
    tyro.cli(main)
