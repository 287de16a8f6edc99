import pickle

import numpy as np
import pytest

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.core.sample import Record
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.datasets.images.files import EncodedImage
from tests.datasets.builders import picture, pixels, png


def with_splits(splits, ids="abcdeA"):
    """Ids are letters, and a capital is a copy of its small letter's image."""
    files = {key: EncodedImage(picture(ord(key.lower())), f"{key}.jpg") for key in ids}
    empty = {"boxes": np.zeros((0, 4)), "labels": np.zeros(0)}
    records = [Record(id=key, file=file, **empty) for key, file in files.items()]
    splits = {name: tuple(members) for name, members in splits.items()}
    return Dataset(records=records, classes=("owl",), splits=splits)


def ids(data):
    return "".join(record.id for record in data.records)


@pytest.mark.parametrize(
    ("splits", "expected"),
    [
        ({}, "abcdeA"),
        ({"test": "ab"}, "ab"),
        ({"default": "ab", "unlisted": "c"}, "ab"),
        ({"Train2017": "ab", "val2017": "c"}, "ab"),
        ({"train": "abc", "valid": "cd", "test": "be"}, "a"),
        ({"train": "ab", "val": "Ac"}, "b"),
        ({"train": "ab", "test": "c", "test_night": "bd"}, "a"),
        ({"train": "ab", "test-dev2017": "bc"}, "a"),
        ({"train": "ab", "val": "c", "trainval": "abc", "val_large": "bc"}, "ab"),
        ({"train": "ab", "Segmentation/train": "a", "Segmentation/val": "bc"}, "ab"),
        ({"Segmentation/train": "ab", "Segmentation/val": "bc"}, "a"),
        ({"trainval": "abc", "val": "b", "test": "cd"}, "ab"),
        ({"train": "ab", "train_small": "a", "val": "ab"}, "ab"),
    ],
)
def test_the_training_split_holds_nothing_that_is_held_out(splits, expected):
    training = with_splits(splits).training_split()
    assert ids(training) == ids(training.training_split()) == expected


@pytest.mark.parametrize(
    "splits",
    [
        {"valid": "a", "test": "b"},
        {"test": "a", "unlisted": "b"},
        {"2007/train": "a", "2012/train": "b"},
        {"train": "a", "test": "ab"},
    ],
)
def test_an_unclear_training_split_must_be_named(splits):
    with pytest.raises(CtxaugError, match="--split"):
        with_splits(splits).training_split()


def test_a_split_that_is_named_is_whole_until_it_is_learned_from():
    data = with_splits({"train": "abA", "validation": "bc", "all": "abcd", "night": "ac"})
    assert ids(data.split("train")) == "abA"
    assert ids(data.split("train").training_split()) == "aA"
    assert ids(data.split("night").training_split()) == "a"
    assert ids(data.split("all").training_split()) == "abcd"
    assert ids(data.split("val").training_split()) == "bc"
    assert ids(data.split("val")) == "bc"
    with pytest.raises(CtxaugError, match="'train', 'validation', 'all'"):
        data.split("test")


def test_the_other_splits_lose_no_image():
    others = with_splits({"train": "ab", "val": "bc"}).other_splits()
    assert {name: ids(part) for name, part in others.items()} == {"val": "bc", "unlisted": "deA"}


def test_a_subset_keeps_splits_and_ids():
    part = with_splits({"train": "ab", "val": "cd"}).subset(np.array([3, 1]))
    assert (ids(part), part.splits) == ("db", {"train": ("b",), "val": ("d",)})
    assert part.image_ids["d"] == 4


def test_a_subset_of_held_out_images_is_not_taken_for_a_lone_split():
    with pytest.raises(CtxaugError, match="no image"):
        with_splits({"train": "ab", "val": "cd"}).subset([2]).training_split()


def test_a_pickled_copy_is_the_same_source():
    data = with_splits({})
    copy = pickle.loads(pickle.dumps(data))
    assert repr(copy) == repr(data) != repr(data.subset([1, 0, 2, 3, 4, 5]))
    assert np.array_equal(copy[np.int64(2)].image, data[2].image)


def leaks(train, val):
    """The names that leak, given each split's files by name."""
    empty = {"boxes": np.zeros((0, 4)), "labels": np.zeros(0)}
    splits = {"train": train, "val": val}
    records = [
        Record(id=f"{split}/{name}", file=EncodedImage(content, f"{name}.jpg"), **empty)
        for split, files in splits.items()
        for name, content in files.items()
    ]
    members = {split: tuple(f"{split}/{name}" for name in splits[split]) for split in splits}
    data = Dataset(records=records, classes=(), splits=members)
    return [key.removeprefix("train/") for key in data.leaks("train")]


@pytest.mark.parametrize(
    ("train", "val", "expected"),
    [
        ({"a_aug1": 1, "a_aug1_aug2": 2, "b": 3}, {"a": 4}, ["a_aug1", "a_aug1_aug2"]),
        ({"a": 1, "a_aug1": 2, "b": 3}, {"a_aug2": 4}, ["a", "a_aug1"]),
        ({"a_aug1": 1, "b": 3}, {"a_aug2": 4}, ["a_aug1"]),
        ({"a": 1, "a_aug1": 2, "b": 3}, {"renamed": 1}, ["a", "a_aug1"]),
        ({"1": 1, "1_aug1": 2}, {"1": 3}, []),
    ],
)
def test_an_augmented_set_that_was_split_again_does_not_leak(train, val, expected):
    files = [{name: picture(seed) for name, seed in side.items()} for side in (train, val)]
    assert leaks(*files) == expected


def test_roboflows_versions_of_a_held_out_photo_leak_and_its_namesakes_do_not():
    train = {
        "1_jpg.rf.0a": png(pixels(1)[:, ::-1] // 2),
        "1_jpg.rf.0b": picture(2),
        "2_jpg.rf.0c": picture(3),
    }
    assert leaks(train, {"1_jpg.rf.0d": picture(1, size=(64, 64))}) == ["1_jpg.rf.0a"]


def test_a_held_out_photo_that_was_saved_again_leaks_and_one_with_like_labels_does_not():
    def record(name, content):
        file = EncodedImage(content, name)
        box = np.array([[0.1, 0.2, 0.5, 0.9]]) * np.tile(file.size[::-1], 2)
        return Record(id=name, file=file, boxes=box, labels=np.array([0]))

    large = pixels(1, (200, 300))
    scratched = large.copy()
    scratched[100, 150:154] ^= 128
    records = [
        record("val", png(large)),
        record("smaller", picture(1, (100, 150), quality=90)),
        record("other", picture(2, (200, 300))),
        record("darker", png(large // 2)),
        record("scratched", png(scratched)),
    ]
    splits = {"val": ("val",), "train": ("smaller", "other", "darker", "scratched")}
    assert Dataset(records=records, classes=("a",), splits=splits).leaks("train") == ["smaller"]


def test_a_slice_is_refused_with_the_way_to_take_one():
    with pytest.raises(CtxaugError, match="subset"):
        with_splits({})[:1]
