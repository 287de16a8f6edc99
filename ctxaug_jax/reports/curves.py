"""Plots: precision against recall, the curves of a training run, and differences in mAP."""

import io
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.evaluation.detections import Difference, Evaluation
from ctxaug_jax.storage.buckets import AnyPath
from ctxaug_jax.storage.output import write_atomically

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
    _save(figure, path, kind)


def save_training_curves(
    rows: Sequence[Mapping[str, float]], panels: Mapping[str, Sequence[str]], path: AnyPath
) -> None:
    """Draw logged metrics over the steps as a PNG, with a panel for each group that has any."""
    logged = {title: names for title, names in panels.items() if any(names[0] in r for r in rows)}
    figure = Figure(figsize=(3.6 * len(logged), 3), layout="constrained")
    for number, (title, names) in enumerate(logged.items(), start=1):
        panel = figure.add_subplot(1, len(logged), number, title=title, xlabel="Step")
        for name in names:
            steps, values = zip(*((r["step"], r[name]) for r in rows if name in r), strict=True)
            panel.plot(steps, values, linewidth=1, label=name.replace("_", " "))
        if len(names) > 1:
            panel.legend()
    _save(figure, path, "png")


def save_differences(rows: Mapping[str, Difference], path: Path) -> None:
    """Draw each named difference with its interval, as a PNG."""
    figure = Figure(figsize=(8, 1.2 + 0.4 * len(rows)), layout="constrained")
    panel = figure.add_subplot(xlabel="Difference in mAP, with its 95% interval")
    panel.axvline(0, color="0.6", linewidth=1)
    for place, difference in enumerate(rows.values()):
        reach = difference.interval and 100 * (difference.interval[1] - difference.mean)
        panel.errorbar(100 * difference.mean, place, xerr=reach, fmt="o", color="C0", capsize=4)
    panel.set_yticks(range(len(rows)), list(rows), parse_math=False)
    panel.set_ylim(len(rows) - 0.5, -0.5)
    _save(figure, path, "png")


def _save(figure: Figure, path: AnyPath, kind: str) -> None:
    content = io.BytesIO()
    figure.savefig(content, format=kind)
    write_atomically(path, content.getvalue())
