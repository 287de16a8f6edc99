"""A data set from a user's own arrays."""

import pickle

import numpy as np
import pytest

from ctxaug_jax import CtxaugError, Dataset, Sample, load_dataset, save_dataset
from tests.datasets.builders import objects, pixels
from tests.paste.builders import rectangle

MASKS = rectangle(5, 8, 25, 18, (40, 60))[None]


def sample(id="a", boxes=((5, 8, 25, 18),), labels=(0,), **fields):
    fields = {"image": pixels(), **fields}
    return Sample(id=id, boxes=np.array(boxes), labels=np.array(labels), **fields)


def test_samples_make_a_data_set_like_any_other(tmp_path):
    samples = (one for one in [sample(masks=MASKS), sample("b", [(50, 30, 70, 45)])])
    data = Dataset(records=samples, classes=("owl",), splits={"train": ("a",), "val": ("b",)})
    save_dataset(pickle.loads(pickle.dumps(data)), tmp_path / "out")
    again = load_dataset(tmp_path / "out")
    assert objects(again) == {"a": [("owl", 5, 8, 25, 18)], "b": [("owl", 50, 30, 60, 40)]}
    [first] = again.training_split()
    np.testing.assert_array_equal(first.image, pixels())
    np.testing.assert_array_equal(first.mask_array(), MASKS)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"boxes": [(0.1, 0.2, 0.5, 0.6)]}, "normalised"),
        ({"boxes": [(25, 18, 5, 8)]}, "left, top, right, bottom"),
        ({"labels": [1]}, "count from 0"),
        ({"labels": [0.5]}, "whole numbers"),
        ({"labels": ["owl"]}, "indices of classes"),
        ({"masks": MASKS.transpose(1, 2, 0)}, "a mask has the shape"),
        ({"id": "b"}, "'b' repeat"),
    ],
)
def test_faults_are_named(fields, message):
    with pytest.raises(CtxaugError, match=message):
        Dataset(records=[sample(**fields), sample("b")], classes=("owl",))


def test_other_things_than_samples_are_refused():
    with pytest.raises(CtxaugError, match="made of samples"):
        Dataset(records=[{"image": pixels()}], classes=("owl",))
