import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.core.sample import Annotation
from ctxaug_jax.evaluation.detections import Detections
from ctxaug_jax.evaluation.metrics import evaluate

A, B, C = [0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10]
NOWHERE = [90, 90, 99, 99]
METRICS = ("voc07", "voc", "coco")


def truth(boxes, labels=None, **flags):
    columns = {"boxes": boxes, "labels": labels or [0] * len(boxes), **flags}
    return Annotation(id="x", **{name: np.array(column) for name, column in columns.items()})


def found(boxes, labels=None):
    """Detections in falling order of score."""
    return Detections(
        np.array(boxes, float).reshape(-1, 4),
        np.linspace(0.9, 0.1, len(boxes)),
        np.array(labels or [0] * len(boxes), int),
    )


def mean_ap(labels, detections, metric="voc"):
    return evaluate([labels], [detections], ["cat", "dog"], metric).map


def test_a_curve_worked_out_on_paper():
    # True, false, false, true, with one object missed: precision 1 to recall 1/3, then 1/2 to 2/3.
    case = truth([A, B, C]), found([A, NOWHERE, A, B])
    assert mean_ap(*case, "voc") == pytest.approx((1 + 1 / 2) / 3)
    assert mean_ap(*case, "voc07") == pytest.approx((4 + 3 / 2) / 11)
    assert mean_ap(*case, "coco") == pytest.approx((34 + 33 / 2) / 101)


def test_coco_averages_over_ten_thresholds():
    scores = evaluate([truth([A])], [found([[0, 0, 10, 7.2]])], ["cat"], "coco")
    assert scores.map == pytest.approx(0.5)
    assert scores.at_iou == pytest.approx({"map50": 1, "map75": 0})


def test_an_overlap_of_exactly_a_half_counts():
    assert mean_ap(truth([A]), found([[0, 0, 10, 5]])) == 1
    assert mean_ap(truth([A]), found([[0, 0, 10, 4.99]])) == 0


@pytest.mark.parametrize("metric", METRICS)
def test_a_difficult_object_is_neither_rewarded_nor_punished(metric):
    labels = truth([A, B], difficult=[True, False])
    assert mean_ap(labels, found([A, B]), metric) == pytest.approx(1)
    assert mean_ap(labels, found([B]), metric) == pytest.approx(1)
    assert mean_ap(labels, found([A]), metric) == 0


@pytest.mark.parametrize("metric", METRICS)
def test_detections_in_a_crowd_of_their_class_are_excused(metric):
    inside = [[20, 0, 25, 5], [50, 20, 55, 25], A]
    own = truth([A, [15, 0, 80, 50]], crowd=[False, True])
    other = truth([A, [15, 0, 80, 50]], [0, 1], crowd=[False, True])
    assert mean_ap(own, found(inside), metric) == pytest.approx(1)
    assert mean_ap(other, found(inside), metric) == pytest.approx(1 / 3)


@pytest.mark.parametrize("metric", METRICS)
def test_a_class_with_no_ground_truth_stays_out_of_the_mean(metric):
    scores = evaluate([truth([A], [1])], [found([B, A], [0, 1])], ["cat", "dog"], metric)
    assert list(scores.classes) == ["dog"]
    assert scores.map == pytest.approx(1)


@pytest.mark.parametrize("metric", METRICS)
def test_no_detections_score_zero(metric):
    assert mean_ap(truth([A]), found([]), metric) == 0


def test_no_labels_are_an_error():
    with pytest.raises(CtxaugError, match="no labelled objects"):
        mean_ap(truth([]), found([A]))


def devkit_ap(truths, detections, label):
    """The development kit's loop, on its own 1-based inclusive pixels."""

    def overlap(a, b):
        a, b = np.add(a, [1, 1, 0, 0]), np.add(b, [1, 1, 0, 0])
        shared = np.prod(np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]) + 1, 0))
        return shared / (np.prod(a[2:] - a[:2] + 1) + np.prod(b[2:] - b[:2] + 1) - shared)

    rows = [
        (-score, image, box.tolist())
        for image, one in enumerate(detections)
        for box, score, kind in zip(one.boxes, one.scores, one.labels, strict=True)
        if kind == label
    ]
    taken, hits = set(), []
    for _, image, box in sorted(rows):
        labels = truths[image]
        options = [(overlap(box, labels.boxes[i]), -i) for i in np.where(labels.labels == label)[0]]
        best, index = max(options, default=(0, 0))
        if best >= 0.5 and labels.difficult[-index]:
            continue
        hits.append(best >= 0.5 and (image, index) not in taken)
        if hits[-1]:
            taken.add((image, index))
    precision = [np.mean(hits[: n + 1]) for n in range(len(hits))]
    objects = sum(((one.labels == label) & ~one.difficult).sum() for one in truths)
    return sum(max(precision[n:]) for n, hit in enumerate(hits) if hit) / objects


@given(st.integers(0, 2**32))
def test_voc_agrees_with_the_development_kit(seed):
    rng = np.random.default_rng(seed)

    def boxes(count):
        corners = rng.integers(0, 6, (count, 2))
        return np.hstack([corners, corners + rng.integers(5, 10, (count, 2))]).astype(float)

    truths = [truth([A])] + [
        truth(boxes(n), rng.integers(0, 2, n).tolist(), difficult=rng.random(n) < 0.3)
        for n in rng.integers(0, 5, 3)
    ]
    detections = [
        Detections(boxes(n), rng.random(n), rng.integers(0, 2, n)) for n in rng.integers(0, 9, 4)
    ]
    for label, score in evaluate(truths, detections, ["0", "1"]).classes.items():
        assert score.ap == pytest.approx(devkit_ap(truths, detections, int(label)))
