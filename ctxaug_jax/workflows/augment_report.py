"""Gathering the pictures and counts of `report.html`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ctxaug_jax.core.boxes import extent
from ctxaug_jax.core.sample import Image, Sample
from ctxaug_jax.datasets.dataset import match_classes
from ctxaug_jax.paste.placements import Placements
from ctxaug_jax.paste.plan import Paste
from ctxaug_jax.reports.drawing import heat_map, shrink
from ctxaug_jax.reports.pages import render_page
from ctxaug_jax.runtime.parallel import thread_map
from ctxaug_jax.workflows.augment_result import AugmentResult
from ctxaug_jax.workflows.unlabelled_report import PSEUDO_REPORT, render_pseudo_report

REPORT = "report.html"

# A page stays at a few megabytes whatever the size of the data.
_PAIRS, _HEAT_MAPS, _LANDINGS, _CUTOUTS = 16, 10, 20, 500
_PICTURE, _HEAT_MAP, _THUMBNAIL = (400, 480), (220, 300), (96, 104)


def render_report(result: AugmentResult, seed: int) -> Iterator[tuple[str, bytes]]:
    """The files for a finished run: the report, and the pages that it links to."""
    if result.photos:
        yield PSEUDO_REPORT, render_pseudo_report(result.photos)
    path, entries = result.training.path, result.paste.bank.entries
    order = np.argsort(entries["label"], kind="stable").tolist()
    starts = range(0, len(order), _CUTOUTS)
    pages = [REPORT, *(f"report-cutouts-{n}.html" for n in range(2, len(starts) + 1))]
    uses = Counter(paste.cutout for _, _, paste in result.pastes)
    for page, start in zip(pages, starts, strict=True):
        cutouts = [_cutout(result, index, uses[index]) for index in order[start:][:_CUTOUTS]]
        template, values = ("cutouts.html", {}) if start else ("augment.html", _summary(result))
        name = path.resolve().name if path else "Data set"
        yield (
            page,
            render_page(template, name=name, seed=seed, pages=pages, cutouts=cutouts, **values),
        )


def _cutout(result: AugmentResult, index: int, uses: int) -> dict[str, Any]:
    bank = result.paste.bank
    entry = bank.entries[index]
    return {
        "image": shrink(bank.pixels(index, _THUMBNAIL), _THUMBNAIL),
        "label": result.paste.classes[entry["label"]],
        "name": bank.sources[index].name,
        "uses": uses,
        "estimated": entry["estimated"],
        "fallback": entry["fallback"],
    }


def _summary(result: AugmentResult) -> dict[str, Any]:
    """What the first page shows above its cut-outs."""
    paste, training = result.paste, result.training
    labels = np.concatenate([record.labels for record in training.records])
    labelled, pasted = np.bincount(labels, minlength=len(paste.classes)), result.per_class
    commonest = [label for label in np.argsort(-pasted, kind="stable").tolist() if pasted[label]]
    table = paste.placements
    shown = _spread(result.pasted_into, _PAIRS)
    rows = zip(paste.classes, labelled, paste.cutouts_per_class, pasted, strict=True)
    return {
        "result": result,
        "pseudo_report": PSEUDO_REPORT,
        "pairs": list(thread_map(lambda index: _pair(result, index), shown)),
        "heat_maps": _heat_maps(result, table, commonest) if table else [],
        "classes": [row for row in rows if any(row[1:])],
        "longest": (labelled + pasted).max(),
        "landings": [_landings(result, label) for label in sorted(commonest[:_LANDINGS])],
        "estimated": int(paste.bank.entries["estimated"].sum()),
    }


def _spread[T](items: Sequence[T], count: int) -> list[T]:
    """Evenly spaced items, so that the page shows a fair sample and not the best."""
    count = min(count, len(items))
    return [items[step * len(items) // count] for step in range(count)]


def _pair(result: AugmentResult, index: int) -> dict[str, Any]:
    before, classes = result.training[index], result.paste.classes
    plan = next(plan for plan in result.plans[index] if plan.pastes)
    return {
        "before": _labelled(before, classes, ()),
        "after": _labelled(result.paste.draw(before, plan), classes, plan.pastes),
        "caption": f"{before.id} · blend: {plan.blend}",
    }


def _labelled(sample: Sample, classes: Sequence[str], pastes: Sequence[Paste]) -> dict[str, Any]:
    """A picture and its boxes in percent. The page draws them, so captions can be in any script."""
    boxes = []
    percent = (100 * sample.boxes / extent(sample.size)).tolist()
    sources = [*[None] * (len(percent) - len(pastes)), *pastes]
    for box, label, mask, paste in zip(percent, sample.labels, sample.masks, sources, strict=True):
        score = "" if paste is None or paste.score is None else f" {paste.score:.2f}"
        kind = "old" if paste is None else "guess" if mask and mask.estimated else "new"
        boxes.append((kind, classes[label] + score, box))
    return {"image": shrink(sample.image, _PICTURE), "boxes": boxes}


def _heat_maps(
    result: AugmentResult, table: Placements, labels: list[int]
) -> list[tuple[str, Image]]:
    """For each class, its places in the image where it was pasted with the middling score."""
    maps = []
    scored = match_classes(table.classes, result.paste.classes)
    for label in _spread([label for label in labels if label in scored], _HEAT_MAPS):
        name = result.paste.classes[label]
        pastes = [
            (one.score, record) for record, own, one in result.pastes if own == label and one.score
        ]
        if not pastes:  # All of them went at random.
            continue
        record = sorted(pastes, key=lambda pair: pair[0])[len(pastes) // 2][1]
        rows = table.rows(record.id)
        own = table.labels[rows] == scored.index(label)
        boxes, scores = table.boxes[rows][own], table.scores[rows][own]
        picture = heat_map(shrink(record.file.decode(), _HEAT_MAP), boxes, scores)
        maps.append((f"{name} {scores.max():.2f} · {record.id}", picture))
    return maps


def _landings(result: AugmentResult, label: int) -> tuple[str, Image]:
    boxes = [one.box / extent(record.size) for record, own, one in result.pastes if own == label]
    frame = np.zeros((90, 120, 3), np.uint8)
    return result.paste.classes[label], heat_map(frame, np.array(boxes), np.ones(len(boxes)))
