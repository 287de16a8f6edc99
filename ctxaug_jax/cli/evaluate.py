"""`ctxaug evaluate`."""

from json import dumps
from pathlib import Path

from ctxaug_jax.core.errors import printable
from ctxaug_jax.evaluation.detections import Evaluation
from ctxaug_jax.evaluation.metrics import Metric
from ctxaug_jax.workflows.evaluate import evaluate_results

_TITLES = {
    "voc07": "VOC07 11-point mAP",
    "voc": "VOC all-point mAP",
    "coco": "COCO mAP",
    "map50": "at IoU 0.5",
    "map75": "at IoU 0.75",
}


def run(
    data: str,
    results: Path,
    /,
    *,
    metric: Metric = "voc",
    images: Path | None = None,
    split: str | None = None,
    json: bool = False,
    plot: Path | None = None,
) -> None:
    """Score detections against a data set's labels.

    Args:
        data: A folder, an annotation file, or tfds:NAME.
        results: A COCO results list, from `detect` or any other detector.
        metric: VOC's 11-point or all-point AP at an IoU of 0.5, or COCO's over 0.5 to 0.95.
        images: The folder of the images. They are needed only if the labels lack their sizes.
        split: The split to score. The default is the held-out one, or else every image.
        json: Print one JSON object, with scores from 0 to 1.
        plot: Draw each class's precision-recall curve in this .png, .svg or .pdf file.
    """
    scores = evaluate_results(data, results, metric, split, images)
    if plot:
        from ctxaug_jax.reports.curves import save_precision_recall  # matplotlib is slow to import

        save_precision_recall(scores, plot)
    print(_as_json(scores) if json else _as_table(scores))


def _as_json(scores: Evaluation) -> str:
    classes = {name: {"ap": one.ap, "objects": one.objects} for name, one in scores.classes.items()}
    return dumps({"metric": scores.metric, "map": scores.map, **scores.at_iou, "classes": classes})


def _as_table(scores: Evaluation) -> str:
    rows = [
        f"{100 * one.ap:5.1f} {one.objects:8}  {printable(name)}"
        for name, one in scores.classes.items()
    ]
    means = {scores.metric: scores.map, **scores.at_iou}
    summary = ", ".join(f"{_TITLES[name]} {100 * value:.1f}" for name, value in means.items())
    return "\n".join(["   AP  objects  class", *rows, summary])
