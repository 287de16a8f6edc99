"""An experiment's results as Markdown, as JSON and as a plot."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from ctxaug_jax.core.errors import printable
from ctxaug_jax.evaluation.detections import Difference
from ctxaug_jax.experiments.results import ArmResult, Results
from ctxaug_jax.reports.curves import save_differences
from ctxaug_jax.storage.output import write_atomically

TABLES, NUMBERS, PLOT = "results.md", "results.json", "results.png"

_METRICS = {"voc": "all-point", "voc07": "11-point"}


def write_report(results: Results, out: Path) -> None:
    write_atomically(out / NUMBERS, json.dumps(asdict(results), indent=2).encode())
    write_atomically(out / TABLES, "\n".join(_markdown(results)).encode())
    if rows := {printable(name): difference for name, difference in _comparisons(results)}:
        save_differences(rows, out / PLOT)


def verdicts(results: Results) -> Iterator[str]:
    """A plain sentence for each comparison."""
    return (f"{name}: {verdict(difference)}" for name, difference in _comparisons(results))


def _comparisons(results: Results) -> Iterator[tuple[str, Difference]]:
    for one in results.arms:
        share = "" if one.fraction == 1 else f", on {one.fraction:.0%} of the images"
        for baseline, difference in one.against.items():
            yield f"{one.arm} against {baseline}{share}", difference
            for group, part in one.groups.items():
                yield (
                    f"{one.arm} against {baseline}{share}, {group} classes",
                    part.against[baseline],
                )


def verdict(difference: Difference) -> str:
    """Better, worse or within noise, and by how much."""
    change = f"{100 * difference.mean:+.1f} mAP"
    if difference.interval is None:
        return f"{change} on one seed, which can't be told from noise."
    low, high = difference.interval
    finding = "better" if low > 0 else "worse" if high < 0 else "within noise"
    return f"{finding}, {change} (95% interval {_span(difference)}, {difference.seeds} seeds)."


def _span(difference: Difference) -> str:
    return " to ".join(f"{100 * end:+.1f}" for end in difference.interval or ())


def _markdown(results: Results) -> Iterator[str]:
    kind = "A detector for each class" if results.one_class_detectors else "One detector"
    yield "# Results\n"
    yield (
        f"{results.finished_runs} of {results.planned_runs} runs are finished. {kind}, trained on "
        f"{results.training_images} images. Scores are {_METRICS[results.metric]} AP on "
        f"{results.test_images} images ({_text(results.test_name)}).\n"
    )
    if dropped := results.dropped_test_images:
        yield f"{dropped} more test images were dropped, for being training images too.\n"
    yield from (f"- {_text(sentence)}" for sentence in verdicts(results))
    baselines = list(dict.fromkeys(name for one in results.arms for name in one.against))
    for fraction in dict.fromkeys(one.fraction for one in results.arms):
        arms = [one for one in results.arms if one.fraction == fraction]
        yield f"\n## {fraction:.0%} of the training images\n"
        header = ["Arm", "mAP", "Each seed", *(f"Against {name}" for name in baselines)]
        yield from _table(header, (_row(one, baselines) for one in arms))
        for group, part in arms[0].groups.items():
            names = f": {', '.join(part.classes)}" if group == "rare" else ""
            yield f"\nThe {len(part.classes)} {group} classes{_text(names)}.\n"
            yield from _table(header, (_row(one.groups[group], baselines) for one in arms))
        yield ""
        yield from _table(
            ["Class", *(one.arm for one in arms)],
            ([name, *(_percent(one.classes[name]) for one in arms)] for name in arms[0].classes),
        )
    yield "\nDifferences are paired by seed, and their 95% intervals cover seeds and test images.\n"


def _row(one: ArmResult, baselines: Sequence[str]) -> list[str]:
    cells = [one.arm, _percent(one.map), ", ".join(map(_percent, one.seeds.values()))]
    for difference in map(one.against.get, baselines):
        span = f" ({_span(difference)})" if difference and difference.interval else ""
        cells.append(f"{100 * difference.mean:+.1f}{span}" if difference else "")
    return cells


def _percent(score: float) -> str:
    return f"{100 * score:.1f}"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    for cells in (header, ["---"] * len(header), *rows):
        yield f"| {' | '.join(map(_text, cells))} |"


def _text(words: str) -> str:
    """Names stay text, whatever they would mean in Markdown."""
    return re.sub(r"([\\`*_\[\]<>|&~$#!])", r"\\\1", printable(words))
