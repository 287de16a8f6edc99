import inspect
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
import safetensors.numpy

from ctxaug_jax.core.bitmaps import Bitmap
from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.core.sample import Sample
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.datasets.images.files import encode
from ctxaug_jax.masks import estimate
from ctxaug_jax.masks.estimate import fill_masks
from tests.hub_dinov2 import random_dinov2

# An arrowhead fills under half of its box, and no centred blob resembles it.
ARROW = np.array([[30, 20], [130, 60], [30, 100], [55, 60]])
BOX = [30, 20, 131, 101]


def arrow(zoom=1, seed=0):
    """An image of a red arrowhead on noisy green, and its true mask."""
    truth = np.zeros((120 * zoom, 160 * zoom), np.uint8)
    truth = cv2.fillPoly(truth, [ARROW * zoom], 1).view(bool)
    noise = np.random.default_rng(seed).integers(0, 20, (*truth.shape, 1), np.uint8)
    return np.uint8([[30, 140, 60], [220, 40, 40]])[truth.view(np.uint8)] + noise, truth


def dataset(image, boxes, label=0, **fields):
    labels = np.full(len(boxes), label)
    sample = Sample(id="a", image=image, boxes=np.array(boxes), labels=labels, **fields)
    return Dataset(records=[encode(sample, "a.png")], classes=("arrow", "other"))


def overlap(mask, truth):
    pixels = mask.decode().to_array()
    return (pixels & truth).sum() / (pixels | truth).sum()


@pytest.fixture
def fill(tiny_dinov2, tmp_path):
    def masks(data, weights=tiny_dinov2, cache=tmp_path / "cache"):
        return fill_masks(data, weights=weights, cache=cache).records[0].masks

    return masks


@pytest.fixture
def loads(monkeypatch):
    """A list that grows each time a network is loaded."""
    calls, load = [], estimate._load_segmenter
    monkeypatch.setattr(estimate, "_load_segmenter", lambda *a: calls.append(a) or load(*a))
    return calls


@pytest.mark.parametrize("zoom", [1, 12])
def test_the_mask_follows_the_object_and_not_its_box(fill, zoom):
    image, truth = arrow(zoom)
    (mask,) = fill(dataset(image, [Bitmap.from_array(truth).box]))
    assert mask.estimated
    assert mask.decode().estimated
    assert overlap(mask, truth) > 0.9


def test_a_box_that_reaches_out_of_the_image_is_clipped(fill):
    image, truth = arrow()
    (mask,) = fill(dataset(image[:, 50:].copy(), [[-20, 28, 81, 93]]))
    assert overlap(mask, truth[:, 50:]) > 0.85


@pytest.mark.parametrize("box", [[40, 30, 120, 100], [0, 0, 160, 120], [0, 0, 160, 9]])
def test_a_box_around_nothing_is_refused(fill, box):
    assert fill(dataset(np.full((120, 160, 3), 90, np.uint8), [box])) == (None,)


def test_given_masks_stay_and_crowds_and_slivers_get_none(fill):
    image, truth = arrow()
    given = Bitmap.from_array(truth)
    boxes = [[0, 0, 20, 15], BOX, [140, 0, 143, 90], [200, 200, 300, 300], BOX]
    data = dataset(image, boxes, masks=(given, *[None] * 4), crowd=np.arange(5) == 1)
    kept, crowd, sliver, outside, estimated = fill(data)
    assert kept is given
    assert crowd is sliver is outside is None
    assert overlap(estimated, truth) > 0.9


def test_data_that_lacks_nothing_is_returned_without_loading_weights():
    image, truth = arrow()
    data = dataset(image, [BOX], masks=(Bitmap.from_array(truth),))
    assert fill_masks(data, weights="absent.safetensors") is data


def test_the_module_imports_no_jax():
    code = "import sys, ctxaug_jax.masks.estimate; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_second_run_reads_masks_and_refusals_from_the_cache(fill, loads):
    data = dataset(arrow()[0], [BOX, [135, 5, 155, 30]])
    first, second = fill(data), fill(data)
    assert len(loads) == 1
    assert second[0].counts == first[0].counts
    assert second[0].estimated
    assert second[1] is first[1] is None


def test_an_estimate_is_the_same_whatever_else_is_in_the_data(fill, tmp_path):
    data = dataset(arrow()[0], [BOX])
    other = replace(dataset(arrow(seed=1)[0], [BOX]).records[0], id="b")
    (alone,) = fill(data)
    (among,) = fill(data.with_records([*data.records, other]), cache=tmp_path / "fresh")
    assert alone.counts == among.counts


def test_a_changed_image_box_label_or_weights_file_is_estimated_anew(fill, loads, tmp_path):
    weights = str(tmp_path / "own.safetensors")
    safetensors.numpy.save_file(random_dinov2(depth=1), weights)
    image = arrow()[0]
    for data in [
        dataset(image, [BOX]),
        dataset(arrow(seed=1)[0], [BOX]),
        dataset(image, [[30, 20, 131, 101.5]]),
        dataset(image, [BOX], label=1),
    ]:
        fill(data, weights)
    safetensors.numpy.save_file(random_dinov2(depth=1, seed=1), weights)
    fill(dataset(image, [BOX]), weights)
    assert len(loads) == 5


def test_a_damaged_or_unwritable_cache_changes_nothing(fill, tmp_path):
    data = dataset(arrow()[0], [BOX])
    (first,) = fill(data)
    (file,) = (tmp_path / "cache").iterdir()
    file.write_bytes(file.read_bytes()[:20])
    assert fill(data)[0].counts == first.counts
    assert fill(data, cache=file / "below a file")[0].counts == first.counts


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": "absent.safetensors"}, "absent.safetensors"),
        ({}, "facebook/dinov2-small"),
        ({"method": "grabcut"}, "Choose auto or sam"),
        ({"method": "sam"}, r"pip install '\.\[sam\]'"),
    ],
)
def test_what_is_missing_is_named(options, message, monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(CtxaugError, match=message):
        # As users call it: without the type checks that only tests have.
        inspect.unwrap(fill_masks)(dataset(arrow()[0], [BOX]), cache=tmp_path, **options)
