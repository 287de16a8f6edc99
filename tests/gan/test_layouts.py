import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ctxaug_jax as ca
from ctxaug_jax.core.boxes import area, intersection
from ctxaug_jax.datasets.images.files import encode
from ctxaug_jax.gan.layouts import draw_layout, layouts_of
from ctxaug_jax.loaders.batches import ExampleIndex
from tests.gan.tiny import layout_of


def one_image(boxes, **fields):
    image = np.zeros((100, 200, 3), np.uint8)
    for left, top, right, bottom in boxes:
        image[top:bottom, left:right] = 255
    labels = np.arange(len(boxes))
    sample = ca.Sample(id="a", image=image, boxes=np.array(boxes), labels=labels, **fields)
    return ca.Dataset(records=[encode(sample, "a.png")], classes=tuple("abcd"))


def test_a_layout_has_the_largest_objects_but_no_crowd_or_speck(caplog):
    boxes = [[0, 0, 40, 20], [0, 0, 200, 100], [100, 50, 200, 100], [0, 0, 5, 5]]
    data = one_image(boxes, crowd=np.array([False, True, False, False]))
    assert layouts_of(data, 64).labels.tolist() == [[0, 2]]
    assert layouts_of(data, 64, max_objects=1).boxes.tolist() == [[[0.5, 0.5, 1, 1]]]
    assert "1 objects, in 'a'" in caplog.text
    assert "holds its 1 largest: 1 objects" in caplog.text
    with pytest.raises(ca.CtxaugError, match="no object that covers 4 x 4 pixels"):
        layouts_of(one_image([[0, 0, 5, 5]]), 64)


def test_an_examples_box_is_on_its_object_even_when_the_crop_cuts_it():
    classical = ca.ClassicalSettings(colour=0, zoom_out=1, min_crop=0.5)
    examples = ca.LayoutExamples(one_image([[20, 10, 120, 70]]), 64, 2, classical)
    for position in range(20):
        image, layout = examples(ExampleIndex(0, 0, position, 0))
        rows, columns = np.nonzero(image[..., 0] > 127)
        assert layout.valid.tolist() == [True, False]
        bright = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
        np.testing.assert_allclose(64 * layout.boxes[0], bright, atol=1)


@pytest.mark.parametrize("flip", [False, True])
def test_layouts_are_mirrored_only_if_the_images_were(flip):
    known, rng = layout_of([[0, 0, 0.3, 0.3, 0]]), np.random.default_rng(0)
    lefts = [draw_layout(known, "training", 64, flip, rng).boxes[0, 0] for _ in range(20)]
    assert (max(lefts) > 0.5) == flip


@given(st.integers(0, 10**6), st.sampled_from(["training", "small", "corners", "hard"]))
def test_drawn_layouts_are_in_the_image_and_as_hard_as_asked(seed, kind):
    rng = np.random.default_rng(seed)
    corners, spans = rng.uniform(0, 0.5, (3, 2)), rng.uniform(0.07, 0.5, (3, 2))
    known = layout_of(np.column_stack([corners, corners + spans, range(3)]))
    before = known.boxes.copy()
    layout = draw_layout(known, kind, 64, True, rng)
    boxes = layout.boxes[layout.valid]
    np.testing.assert_array_equal(known.boxes, before)
    assert -1e-6 <= boxes.min() <= boxes.max() <= 1 + 1e-6
    assert area(boxes).min() * 64**2 > 15.99

    alone = (intersection(boxes, boxes) > 0).sum(axis=1) == 1
    small = alone & (area(boxes) <= 0.1501**2)
    cornered = alone & (np.minimum(boxes[:, :2], 1 - boxes[:, 2:]) <= 0.0401).all(axis=1)
    wanted = {"small": small, "corners": cornered, "hard": small | cornered}
    assert len(boxes) == 3 if kind == "training" else wanted[kind].any()
