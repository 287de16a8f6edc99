"""`ctxaug detect`."""

from pathlib import Path

from ctxaug_jax.networks import backend
from ctxaug_jax.storage.buckets import ModelFolder
from ctxaug_jax.workflows.detect import detect


def run(
    model: ModelFolder,
    data: str,
    /,
    *,
    out: Path,
    images: Path | None = None,
    split: str | None = None,
    draw: Path | None = None,
    draw_above: float = 0.3,
    precision: backend.Precision = "auto",
) -> None:
    """Run a trained detector on images.

    Args:
        model: A folder from train-detector.
        data: A data set, a folder of plain images, or one image.
        out: The COCO results list to write, a JSON file.
        images: The folder of the images, if they are not with the labels.
        split: Only this split. The default is every image.
        draw: Also write each image with its boxes, into this folder.
        draw_above: The least score of a box that is drawn. The results keep all down to 0.01.
        precision: Of activations. `auto` is bfloat16 where that is faster, and else float32.
    """
    with backend.precision(precision):
        detections = detect(model, data, out, split, draw, draw_above, images)
    scores = [score for found in detections for score in found.scores.tolist()]
    confident = sum(score >= draw_above for score in scores)
    print(
        f"Wrote {len(scores)} detections in {len(detections)} images to {out}; "
        f"{confident} score {draw_above:g} or more."
    )
    if draw:
        print(f"Pictures: {draw}")
