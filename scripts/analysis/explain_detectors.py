"""Show where detectors go wrong, and how hard they find pasted objects beside real ones.

python -m scripts.analysis.explain_detectors VOC2007 MODEL ... --split SPLIT --held-out val
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
import tyro

import ctxaug_jax as ca
from ctxaug_jax.core.boxes import area, extent, iou
from ctxaug_jax.core.sample import Record
from ctxaug_jax.detector.matching import match_anchors
from ctxaug_jax.evaluation.voc import match_detections
from ctxaug_jax.loaders.classical import resize
from ctxaug_jax.runtime.process import reuse_freed_memory

SMALL, LARGE, LARGEST_PASTE = 0.03, 0.15, 0.4  # shares of the image
TOUCHES = 0.1  # the IoU from which a detection is taken to be of an object
LOSS_IMAGES = 200


def errors(truths: Sequence[Record], detections: Sequence[ca.Detections]) -> dict[str, float]:
    """What each class's best detections are, taking as many as it has objects, and what they find.

    The first four shares are means over the classes, and the others over the objects.
    """
    counts = np.bincount(np.concatenate([truth.scored_labels for truth in truths]))
    scores = np.concatenate([found.scores for found in detections])
    labels = np.concatenate([found.labels for found in detections])
    floors = np.full(max(len(counts), labels.max() + 1), np.inf)
    for label in np.intersect1d(labels, np.flatnonzero(counts)):
        floors[label] = np.sort(scores[labels == label])[-counts[label] :][0]
    kinds, shares, hits = np.zeros((len(floors), 4)), [], []
    for truth, found in zip(truths, detections, strict=True):
        true, false = match_detections(truth, found)
        best = found.scores >= floors[found.labels]
        overlap, same = iou(found.boxes, truth.boxes), found.labels[:, None] == truth.labels[None]
        near = [((overlap >= TOUCHES) & which).any(1) for which in (same, ~same)]
        kind, judged = np.select([true, *near], [0, 1, 2], 3), best & (true | false)
        np.add.at(kinds, (found.labels[judged], kind[judged]), 1)
        scored = ~truth.difficult & ~truth.crowd
        shares.extend(area(truth.boxes / extent(truth.size))[scored])
        hits.extend(((overlap >= 0.5) & same)[best].any(0)[scored])
    kinds, sizes = kinds[kinds.any(1)], np.digitize(shares, [SMALL, LARGE])
    names = ("true", "badly placed or repeated", "another class", "background")
    result = dict(zip(names, (kinds / kinds.sum(1, keepdims=True)).mean(0).tolist(), strict=True))
    for size, name in enumerate(("small", "medium", "large")):
        result[f"found, {name}"] = float(np.mean(hits, where=sizes == size))
    return result


def surprise(detector: ca.Detector, samples: Sequence[ca.Sample], pasted: bool) -> float:
    """The mean cross-entropy of objects of a paste's size, each at its best matched anchor."""
    side, losses = detector.network.settings.input_size, []
    predict = partial(jax.jit(detector.network.apply), jax.device_put(detector.variables))
    match = jax.jit(partial(match_anchors, min_iou=ca.LossSettings().match_iou))
    for sample in samples:
        outputs: Any = predict(resize(sample.image, (side, side))[None])
        boxes = sample.boxes / extent(sample.size)
        objects, positive, _ = jax.device_get(
            match(outputs.anchors, boxes, ~sample.crowd, sample.crowd)
        )
        logs = np.asarray(jax.nn.log_softmax(outputs.logits[0]))
        wanted = (sample.pasted == pasted) & ~sample.difficult
        for index in np.flatnonzero(wanted & (area(boxes) > SMALL) & (area(boxes) < LARGEST_PASTE)):
            if (own := positive & (objects == index)).any():
                losses.append(-logs[own, sample.labels[index]].max())
    return float(np.mean(losses))


def main(data: str, models: list[Path], /, split: str, held_out: str) -> None:
    """Print figures for each model.

    Args:
        data: A data set with masks.
        models: Folders of detectors for all its classes.
        split: The images that they were trained on.
        held_out: Images that they have not seen.
    """
    reuse_freed_memory()
    training, unseen = ca.load_dataset(data, split), ca.load_dataset(data, held_out)
    seen, new = ([one.load() for one in part.records[:LOSS_IMAGES]] for part in (training, unseen))
    paste, rng = ca.CopyPaste.fit(training), np.random.default_rng(0)
    pasted = [paste(sample, rng) for sample in seen]
    for folder in models:
        detector = ca.load_detector(folder)
        found = list(detector.detect_all(unseen.records, classes=unseen.classes))
        figures = {"mAP": ca.evaluate(unseen.records, found, unseen.classes).map}
        figures |= errors(unseen.records, found)
        print(folder, *(f"  {name}: {share:.1%}" for name, share in figures.items()), sep="\n")
        for name, samples in {"training": seen, "held-out": new, "pasted": pasted}.items():
            print(f"  loss on {name} objects: {surprise(detector, samples, name == 'pasted'):.2f}")


if __name__ == "__main__":
    tyro.cli(main)
