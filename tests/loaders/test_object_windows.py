from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ctxaug_jax as ca
from ctxaug_jax.core.boxes import sizes
from ctxaug_jax.loaders.batches import ExampleIndex
from tests.paste.builders import dataset_of

CLASSES, WINDOW = ("red", "green", "blue"), (1.2, 2.0)
PLAIN = ca.ClassicalSettings(colour=0, zoom_out=1)


def painted(boxes, labels, **fields):
    """Each object fills its box in the channel of its label, on black."""
    image = np.zeros((300, 400, 3), np.uint8)
    for (left, top, right, bottom), label in zip(boxes, labels, strict=True):
        image[top:bottom, left:right, label] = 255
    sample = ca.Sample(
        id="a", image=image, boxes=np.array(boxes), labels=np.array(labels), **fields
    )
    return dataset_of(sample, classes=CLASSES, category_ids=(4, 7, 9))


@given(st.integers(0, 10**6))
def test_an_example_holds_its_object_whole_at_a_zoom_in_the_range(seed):
    rng = np.random.default_rng(seed)
    span = rng.integers(40, 140, 2)
    corner = rng.integers(0, (400, 300) - span + 1)
    windows = ca.gan_images(painted([[*corner, *corner + span]], [0]), 32, WINDOW)
    image, layout = ca.LayoutExamples(windows, 32, 1, PLAIN, windows=True)(
        ExampleIndex(0, 0, 0, seed)
    )
    rows, columns = np.nonzero(image[..., 0] > 127)
    bright = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
    np.testing.assert_allclose(32 * layout.boxes[0], bright, atol=1)
    np.testing.assert_allclose(sizes(layout.boxes[0]) * span.max() / span, 0.67, atol=0.2)
    assert np.ptp(sizes(layout.boxes[0]) / span * span.max()) < 0.06  # not stretched


def test_no_window_shows_an_object_of_another_class():
    near, ridden, rider = [20, 100, 100, 180], [250, 100, 330, 180], [280, 60, 300, 120]
    data = painted([near, [110, 100, 130, 180], ridden, rider], [2, 1, 2, 1])
    windows = ca.gan_images(data, 32, WINDOW, ["blue"])
    assert (windows.classes, windows.category_ids) == (("blue",), (9,))
    [window] = windows
    assert (window.id, window.labels.tolist()) == ("a#1", [0])
    assert window.image[..., 2].any()
    assert not window.image[..., 1].any()
    assert [len(one.labels) for one in ca.gan_images(data, 32, WINDOW)] == [2] * 4
    with pytest.raises(ca.CtxaugError, match="no object of 'blue'"):
        ca.gan_images(data, 32, None, ["blue"])


def test_held_out_images_give_no_window():
    scenes = ca.make_scenes(4)
    ids = tuple(record.id for record in scenes.records)
    windows = ca.gan_images(replace(scenes, splits={"train": ids[:2], "val": ids[2:]}), 32, WINDOW)
    assert {one.id.partition("#")[0] for one in windows.records} == set(ids[:2])


@pytest.mark.parametrize("flags", [{"crowd": np.array([False, True])}, {"scores": (0.9, 0.8)}])
def test_crowds_and_pseudo_labels_are_not_learned_from(flags):
    data = painted([[100, 100, 200, 200], [150, 150, 250, 250]], [0, 0], **flags)
    with pytest.raises(ca.CtxaugError, match="has no object"):
        ca.gan_images(data, 32, WINDOW)
