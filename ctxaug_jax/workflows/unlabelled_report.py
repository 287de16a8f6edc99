"""Gathering the pictures and estimates of the page on pseudo-labels."""

from collections import defaultdict
from typing import Any

import numpy as np

from ctxaug_jax.core.boxes import centres, extent, from_centres, sizes
from ctxaug_jax.core.sample import Record
from ctxaug_jax.reports.drawing import shrink
from ctxaug_jax.reports.pages import render_page
from ctxaug_jax.runtime.parallel import thread_map
from ctxaug_jax.workflows.unlabelled import PseudoLabels

PSEUDO_REPORT = "report-pseudo-labels.html"

# The page stays at a few megabytes whatever the number of classes.
_PICTURES, _MAX_SHOWN, _THUMBNAIL = 800, 6, (130, 170)
_CONTEXT = 1.5


def render_pseudo_report(labels: PseudoLabels) -> bytes:
    """Each class's estimates, an even sample of its labels by score, and its least sure ones."""
    found = defaultdict(list)
    for record in labels.records:
        for index in np.flatnonzero(~record.crowd).tolist():
            found[int(record.labels[index])].append((record, index))
    shown = int(np.clip(_PICTURES // (2 * max(len(found), 1)), 1, _MAX_SHOWN))
    teacher, classes = labels.teacher, []
    for label in np.flatnonzero(teacher.calibration.objects).tolist():
        ranked = sorted(found[label], key=lambda pair: -(pair[0].scores[pair[1]] or 0))
        surer, least_sure = ranked[:-shown], ranked[-shown:]
        sample = surer[:: max(-(-len(surer) // shown), 1)]
        classes.append(
            {
                "name": labels.classes[label],
                "objects": teacher.calibration.objects[label],
                "trusted": teacher.trusted[label],
                "count": len(ranked),
                **{name: values[label] for name, values in teacher.points._asdict().items()},
                "sample": list(thread_map(_picture, sample)),
                "least_sure": list(thread_map(_picture, least_sure)),
            }
        )
    return render_page("pseudo_labels.html", labels=labels, classes=classes)


def _picture(label: tuple[Record, int]) -> dict[str, Any]:
    """The box with some of its surroundings, and where it is in that picture, in percent."""
    record, index = label
    box = record.boxes[index]
    window = from_centres(centres(box), _CONTEXT * sizes(box) + 4).clip(0, extent(record.size))
    left, top, right, bottom = window.round().astype(int).tolist()
    percent = 100 * (box - [left, top] * 2) / ([right - left, bottom - top] * 2)
    return {
        "image": shrink(record.file.decode()[top:bottom, left:right], _THUMBNAIL),
        "box": percent.tolist(),
        "score": record.scores[index],
        "name": record.file.name,
    }
