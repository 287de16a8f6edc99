"""Measure generators on the layouts of held-out images, beside the real windows of those layouts.

    python -m scripts.analysis.gan_quality DATA --split test --models GAN [GAN ...] [--judge JUDGE]

Nothing is filtered. The judge is a folder from `train-detector`, or a detector on Hugging Face such
as facebook/detr-resnet-50, which needs PyTorch and transformers. No part of it should have helped
to train the generators. Tune without it, by KID on DINOv2's features of a validation split.
"""

import json
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # PyTorch needs some of the GPU too.

import cv2
import numpy as np
import tyro

import ctxaug_jax as ca
from ctxaug_jax.core.boxes import iou
from ctxaug_jax.evaluation.generated import confirm
from ctxaug_jax.networks.resnet import IMAGENET_MEAN, IMAGENET_STD
from ctxaug_jax.reports.sheets import save_sheet, with_boxes
from ctxaug_jax.teacher.features import extract_features, load_backbone_weights
from scripts.analysis.image_metrics import edge_strengths, kernel_distance

MIN_SCORE = ca.GenerateSettings().min_score
FEATURE_SIDE, JUDGE_SIDE, BATCH, SHOWN = 112, 320, 50, 12
VOC_TO_COCO = {
    "aeroplane": "airplane",
    "diningtable": "dining table",
    "motorbike": "motorcycle",
    "pottedplant": "potted plant",
    "sofa": "couch",
    "tvmonitor": "tv",
}


class HubJudge:
    """A COCO detector of the transformers library, with `Detector.detect_all`."""

    def __init__(self, name: str) -> None:
        import torch
        import transformers

        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        model = transformers.AutoModelForObjectDetection.from_pretrained(name)
        self._model = model.float().eval().requires_grad_(False).to(self._device)

    def detect_all(self, images: Sequence[np.ndarray], classes: Sequence[str]) -> Iterator:
        import torch
        from torchvision.ops import box_convert

        ours = {VOC_TO_COCO.get(name, name): label for label, name in enumerate(classes)}
        theirs = self._model.config.id2label
        labels = np.array([ours.get(theirs[n], -1) for n in range(len(theirs))])
        for start in range(0, len(images), BATCH):
            pixels = enlarged(images[start : start + BATCH], JUDGE_SIDE)
            pixels = torch.tensor((pixels - IMAGENET_MEAN) / IMAGENET_STD, device=self._device)
            outputs = self._model(pixel_values=pixels.permute(0, 3, 1, 2))
            scores, found = (
                one.cpu().numpy() for one in outputs.logits.softmax(2)[..., :-1].max(2)
            )
            boxes = len(images[0]) * box_convert(outputs.pred_boxes, "cxcywh", "xyxy").cpu().numpy()
            for columns in zip(boxes, scores, labels[found], strict=True):
                yield ca.Detections(*(column[columns[2] >= 0] for column in columns))


def enlarged(images: Sequence[np.ndarray], side: int) -> np.ndarray:
    return np.stack(
        [cv2.resize(one, (side, side), interpolation=cv2.INTER_CUBIC) for one in images]
    )


def real_examples(data: ca.Dataset, gan: ca.Gan, count: int) -> tuple[np.ndarray, ca.Layout]:
    """Windows as the generator saw them in training, or whole images, with their layouts."""
    images = ca.gan_images(data, gan.size, gan.window, gan.classes)
    if images.classes != gan.classes:
        sys.exit("The data must have the generators' classes, in their order.")
    plain = ca.ClassicalSettings(colour=0, zoom_out=1, min_crop=1, flip=gan.flip)
    slots = gan.generator.settings.max_objects
    examples = ca.LayoutExamples(images, gan.size, slots, plain, windows=bool(gan.window))
    [batch] = ca.load_batches(examples, len(images), batch_size=count, steps=1)
    return batch


def as_samples(images: np.ndarray, layouts: ca.Layout) -> list[ca.Sample]:
    return [
        ca.Sample(id="", image=image, boxes=boxes[valid] * len(image), labels=labels[valid])
        for image, boxes, labels, valid in zip(images, *layouts, strict=True)
    ]


def feature_extractor(backbone: str) -> Callable[[np.ndarray], np.ndarray]:
    weights = load_backbone_weights(backbone)

    def extract(images: np.ndarray) -> np.ndarray:
        parts = np.split(enlarged(images, FEATURE_SIDE), len(images) // BATCH)
        patches = np.concatenate([extract_features(weights, part) for part in parts])
        return patches.mean((1, 2), np.float32)

    return extract


def judged(samples: Sequence[ca.Sample], judge: ca.Detector, classes: Sequence[str]) -> dict:
    """For each box, whether it is found and its best IoU; for each image, whether all is well."""
    detections = list(judge.detect_all([one.image for one in samples], classes=classes))
    verdicts = [confirm(*pair, MIN_SCORE) for pair in zip(samples, detections, strict=True)]
    overlaps = []
    for sample, found in zip(samples, detections, strict=True):
        fitting = (sample.labels[:, None] == found.labels[None]) & (found.scores >= MIN_SCORE)
        overlaps.append((iou(sample.boxes, found.boxes) * fitting).max(axis=1, initial=0))
    return {
        "found": np.concatenate([verdict.found for verdict in verdicts]),
        "iou": np.concatenate(overlaps),
        "confirmed": np.array([verdict.confirmed for verdict in verdicts]),
    }


def judged_row(
    samples: Sequence[ca.Sample], judge: ca.Detector, gan: ca.Gan | None, classes: Sequence[str]
) -> dict[str, float]:
    """What the judge finds, and how often it confirms what `generate` would keep."""
    results = judged(samples, judge, classes)
    row = {
        "boxes": len(results["found"]),
        "boxes_found": results["found"].mean(),
        "iou_of_found": results["iou"][results["found"]].mean(),
        "images_confirmed": results["confirmed"].mean(),
    }
    if own := gan and (gan.confirming_detector or gan.detector):
        kept = judged(samples, own, classes)["confirmed"]
        row |= {"kept": kept.mean(), "kept_confirmed": results["confirmed"][kept].mean()}
    return row


def nearest(features: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, float]:
    """Each row's most similar among the others, and the mean cosine distance to it."""
    ours, theirs = (one / np.linalg.norm(one, axis=1, keepdims=True) for one in (features, others))
    similarity = ours @ theirs.T
    return similarity.argmax(axis=1), 1 - similarity.max(axis=1).mean()


def main(
    data: str,
    /,
    *,
    models: tuple[Path, ...],
    judge: str | None = None,
    truncations: tuple[float, ...] = (),
    split: str | None = None,
    training_data: str | None = None,
    training_split: str | None = None,
    images: int = 1000,
    backbone: str = ca.TeacherSettings().backbone,
    sheet: Path | None = None,
) -> None:
    """Print a line of JSON for the real windows, and one for each generator.

    Args:
        data: The data set, with the generators' classes.
        models: Models from `train-gan`, all of one size, window and set of classes.
        judge: A model from `train-detector`, or the name of one on Hugging Face.
        truncations: Measure each generator at these, in place of its own.
        split: A split that no model has learned from.
        training_data: What they learned from, for nearest neighbours. The default is `data`.
        training_split: Its split.
        images: How many layouts to draw, as a multiple of 50.
        backbone: The DINOv2 whose pooled features KID and the nearest neighbours compare.
        sheet: A picture: the first real windows, then for each generator two draws of their
            layouts, and the training windows that are nearest to the second.
    """
    if not (split or training_data):
        sys.exit("Name a held-out split with --split, or the training data with --training-data.")
    ca.reuse_freed_memory()
    detector = judge and (ca.load_detector(judge) if Path(judge).is_dir() else HubJudge(judge))
    gans = {
        f"{path} at {truncation}": replace(gan, truncation=truncation)
        for path, gan in zip(models, map(ca.load_gan, models), strict=True)
        for truncation in truncations or [gan.truncation]
    }
    first, features = next(iter(gans.values())), feature_extractor(backbone)
    real, layouts = real_examples(ca.load_dataset(data, split), first, images)
    training = ca.load_dataset(training_data or data, training_split).training_split()
    known, _ = real_examples(training, first, 2 * images)
    of_real, of_known, cells = features(real), features(known), []
    true_edges = [
        e for one in as_samples(real, layouts) for e in edge_strengths(one.image, one.boxes)
    ]
    for name, gan in {"real": None, **gans}.items():
        drawn = gan.draw(layouts) if gan else real
        samples, of_drawn = as_samples(drawn, layouts), features(drawn)
        neighbours, distance = nearest(of_drawn, of_known)
        edges = [edge for one in samples for edge in edge_strengths(one.image, one.boxes)]
        row = {
            "edge_ratio": np.mean(edges) / np.mean(true_edges),
            "kid": kernel_distance(of_real, of_drawn) if gan else 0,
            "distance_to_training": distance,
        }
        if detector:
            row |= judged_row(samples, detector, gan, first.classes)
        shown = zip(drawn[:SHOWN], *layouts, strict=False)
        boxed = [with_boxes(*one, classes=first.classes) for one in shown]
        if gan is None:
            cells += boxed
        else:
            again = gan.draw(layouts, seed=1)
            row["change_between_draws"] = np.abs(again.astype(int) - drawn).mean()
            cells += [*again[:SHOWN], *boxed, *known[neighbours[:SHOWN]]]
        print(json.dumps({"model": name} | {k: round(float(v), 4) for k, v in row.items()}))
    if sheet:
        save_sheet(cells, SHOWN, sheet)


if __name__ == "__main__":
    tyro.cli(main)
