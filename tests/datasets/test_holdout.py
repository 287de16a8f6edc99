import numpy as np
import pytest

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.datasets.load import load_dataset
from ctxaug_jax.datasets.splits.holdout import with_val_split
from tests.datasets.builders import lay_out, png, yolo_images

CLASSES = {"classes.txt": "owl\nbat\n"}


def test_copies_stay_together_and_a_class_keeps_its_only_image(tmp_path):
    files = yolo_images({f"{n}": n for n in range(8)} | {"twin": 0})
    files |= yolo_images({"rare": 9}, row="1 0.5 0.5 0.2 0.2")
    data = load_dataset(lay_out(tmp_path, files | CLASSES))
    choices = [set(with_val_split(data, 0.5, seed).splits["val"]) for seed in range(6)]
    assert len(set(map(frozenset, choices))) > 1
    for val in choices:
        assert len(val) in (5, 6)
        assert "rare" not in val
        assert ("0" in val) == ("twin" in val)


def test_a_named_split_still_loses_its_copy_of_a_val_image(tmp_path):
    seeds = {"train/a": 1, "train/b": 2, "train/c": 3, "train/copy": 4, "val/d": 4}
    data = load_dataset(lay_out(tmp_path, yolo_images(seeds) | CLASSES), "train")
    assert sorted(sum(with_val_split(data, 0.3).splits.values(), ())) == ["a", "b", "c"]


def test_the_pixel_range_is_fitted_again_without_the_held_out_images(tmp_path):
    tops = {"a": 1000, "b": 2000}
    files = {f"{k}.png": png(np.array([[100, top]] * 3, np.uint16)) for k, top in tops.items()}
    files |= {f"{key}.txt": "" for key in tops}
    data = with_val_split(load_dataset(lay_out(tmp_path, files | CLASSES)), 0.5)
    assert data.pixel_range.high == tops[data.splits["train"][0]]


@pytest.mark.parametrize(
    ("seeds", "share", "message"),
    [
        ({"train/a": 1, "train/b": 2, "val/c": 3}, 0.5, "already has the validation split 'val'"),
        ({"a": 1}, 0.5, "too few"),
        ({"a": 1, "b": 2}, 20, "above 0 and below 1"),
    ],
)
def test_refusals(tmp_path, seeds, share, message):
    with pytest.raises(CtxaugError, match=message):
        with_val_split(load_dataset(lay_out(tmp_path, yolo_images(seeds) | CLASSES)), share)
