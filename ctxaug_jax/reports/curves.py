"""Precision-recall curves."""

import io
import math
from pathlib import Path

from matplotlib.figure import Figure

from ctxaug_jax.errors import CtxaugError
from ctxaug_jax.evaluation.detections import Evaluation
from ctxaug_jax.output import write_atomically

_FORMATS = ("png", "svg", "pdf")


def save_precision_recall(scores: Evaluation, path: Path) -> None:
    """Draw a panel for each class, in the format that the path's suffix names."""
    kind = path.suffix.lower().removeprefix(".")
    if kind not in _FORMATS:
        raise CtxaugError(f"The plot {path} must end in .png, .svg or .pdf.")
    columns = math.ceil(math.sqrt(len(scores.classes)))
    rows = math.ceil(len(scores.classes) / columns)
    width, height = 2.2 * columns + 2, 1.9 * rows + 1.4
    figure = Figure(figsize=(width, height))
    figure.subplots_adjust(0.9 / width, 0.8 / height, 1 - 0.3 / width, 1 - 0.8 / height, 0.3, 0.45)
    for number, (name, score) in enumerate(scores.classes.items(), start=1):
        panel = figure.add_subplot(rows, columns, number, xlim=(0, 1), ylim=(0, 1.02))
        panel.plot(score.recall, score.precision, drawstyle="steps-pre")
        panel.fill_between(score.recall, score.precision, step="pre", alpha=0.15)
        panel.set_title(f"{name}: {100 * score.ap:.1f}", fontsize=10, parse_math=False)
        panel.set(xticks=(0, 0.5, 1), yticks=(0, 0.5, 1))
    figure.suptitle(f"mAP ({scores.metric}): {100 * scores.map:.1f}", y=1 - 0.15 / height)
    figure.supxlabel("Recall, at an IoU of 0.5", y=0.1 / height)
    figure.supylabel("Precision", x=0.1 / width)
    content = io.BytesIO()
    figure.savefig(content, format=kind)
    write_atomically(path, content.getvalue())
