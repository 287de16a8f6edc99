"""Which images are learned from, by the names of folders or by the split that is named."""

import pytest

from ctxaug_jax.datasets.load import load_dataset
from ctxaug_jax.datasets.splits.names import role
from tests.datasets.builders import lay_out, yolo_images


@pytest.mark.parametrize(
    ("expected", "names"),
    [
        ("train", ["trainset", "trainImages", "TRAINDATA", "my_training_set", "imgtrain2"]),
        ("val", ["ValData", "validationset", "valid_imgs", "evaluation", "valxml"]),
        ("test", ["testset", "TestImages", "test-dev", "heldout"]),
        (None, ["contest", "latest", "valves", "trains", "VOCdevkit", "interval"]),
    ],
)
def test_a_role_is_found_in_joined_words_but_not_inside_other_words(expected, names):
    assert [role(name) for name in names] == [expected] * len(names)


def test_folders_with_joined_names_are_not_merged(tmp_path):
    files = yolo_images({"trainset/a": 1, "testset/b": 2}) | {"classes.txt": "owl"}
    data = load_dataset(lay_out(tmp_path, files))
    assert data.splits == {"testset": ("b",), "trainset": ("a",)}
    assert [record.id for record in data.training_split().records] == ["a"]


def test_a_named_split_is_learned_from_without_its_copy_of_a_val_image(tmp_path):
    files = yolo_images({"train/a": 1, "train/copy": 2, "val/b": 2}) | {"classes.txt": "owl"}
    named = load_dataset(lay_out(tmp_path, files), "train")
    assert [record.id for record in named.records] == ["a", "copy"]
    assert [record.id for record in named.training_split().records] == ["a"]
