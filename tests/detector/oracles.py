"""Slow, plain versions of what the detector does in fixed shapes."""

import numpy as np


def random_boxes(rng, count):
    corners = rng.uniform(0, 0.5, (count, 2))
    return np.hstack([corners, corners + rng.uniform(0.05, 0.5, (count, 2))]).astype(np.float32)


def area(box):
    return max(box[2] - box[0], 0) * max(box[3] - box[1], 0)


def shared(a, b):
    return area([*np.maximum(a[:2], b[:2]), *np.minimum(a[2:], b[2:])])


def iou(a, b):
    return shared(a, b) / (area(a) + area(b) - shared(a, b))


def match(anchors, boxes, valid, ignored, min_iou=0.5):
    """For each anchor: the index of its object, "background" or "ignored"."""
    objects = np.flatnonzero(valid)
    overlaps = {i: [iou(boxes[i], anchor) for anchor in anchors] for i in objects}
    parts = []
    for a, anchor in enumerate(anchors):
        claims = [i for i in objects if np.argmax(overlaps[i]) == a and overlaps[i][a] > 0]
        options = claims or [i for i in objects if overlaps[i][a] >= min_iou]
        if options:
            parts.append(max((overlaps[i][a], i) for i in options)[1])
        elif any(shared(anchor, box) > area(anchor) / 2 for box in boxes[ignored]):
            parts.append("ignored")
        else:
            parts.append("background")
    return parts
