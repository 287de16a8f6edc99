import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from pycocotools import mask as coco_mask

from ctxaug_jax.core.bitmaps import Bitmap
from ctxaug_jax.datasets.formats.outlines import outline
from ctxaug_jax.datasets.stored_masks import Polygons, RunLengths, turn_mask

bitmaps = arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=9))


@given(bitmaps)
def test_run_lengths_equal_those_of_pycocotools(pixels):
    mask = RunLengths.encode(Bitmap.from_array(pixels))
    assert mask.counts == coco_mask.encode(np.asfortranarray(pixels, np.uint8))["counts"].decode()
    assert np.array_equal(mask.decode().to_array(), pixels)


@given(arrays(int, (2, 5, 2), elements=st.integers(-40, 200)))
def test_polygons_fill_as_in_pycocotools(quarters):
    rings = quarters / 4
    expected = coco_mask.frPyObjects([ring.ravel().tolist() for ring in rings], 30, 40)
    filled = Polygons(tuple(rings), (30, 40)).decode().to_array()
    # A pixel whose centre is exactly on an edge can round either way once the ring is moved.
    assert np.count_nonzero(filled != coco_mask.decode(coco_mask.merge(expected))) <= 2


@pytest.mark.parametrize("orientation", range(2, 9))
def test_polygons_and_pixels_turn_alike(orientation):
    ring = np.array([[1, 2], [9, 2], [9, 4], [3, 4], [3, 7], [1, 7]], float)
    mask = Polygons((ring,), (10, 14))
    turned = turn_mask(mask, orientation)
    assert isinstance(turned, Polygons)
    expected = turn_mask(mask.decode(), orientation).decode().to_array()
    assert np.array_equal(turned.decode().to_array(), expected)


@settings(max_examples=200)
@given(bitmaps.filter(np.any), st.sampled_from([0, 3]))
def test_an_outline_keeps_parts_and_holes_and_spans_its_box(pixels, margin):
    bitmap = Bitmap.from_array(np.pad(pixels, 3))
    box = bitmap.box + margin * np.array([-1, -1, 1, 1])
    ring = outline(bitmap, box)
    assert [*ring.min(0), *ring.max(0)] == box.tolist()
    assert np.array_equal(Polygons((ring,), bitmap.frame).decode().to_array(), bitmap.to_array())


@given(st.lists(st.integers(0, 5000), min_size=1, max_size=12))
def test_long_and_empty_runs_decode_as_in_pycocotools(runs):
    listed = RunLengths([*runs, 300 * 200 - sum(runs)], (300, 200))
    packed = RunLengths(listed.compressed()["counts"].decode(), listed.frame)
    expected = Bitmap.from_array(coco_mask.decode(listed.compressed()).astype(bool))
    assert listed.decode().content() == packed.decode().content() == expected.content()
