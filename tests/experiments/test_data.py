from dataclasses import replace

import numpy as np
import pytest

import ctxaug_jax as ca
from ctxaug_jax.experiments.data import load_images_of, only_class, scored_classes, take_fraction


def ids(data):
    return {record.id for record in data.records}


def test_test_images_that_are_training_images_under_another_name_are_dropped(tmp_path):
    training, fresh = ca.make_scenes(6), ca.make_scenes(4, seed=1)
    copies = [replace(one, id=f"copy{n}") for n, one in enumerate(training.records[:2])]
    ca.save_dataset(training, tmp_path / "a", "coco")
    ca.save_dataset(fresh.with_records([*copies, *fresh.records]), tmp_path / "b", "voc")
    images = load_images_of(ca.Experiment(data=str(tmp_path / "a"), test_data=str(tmp_path / "b")))
    assert (len(images.training), len(images.test), images.dropped) == (6, 4, 2)
    with pytest.raises(ca.CtxaugError, match="all are training images too"):
        load_images_of(ca.Experiment(data=str(tmp_path / "a"), test_data=str(tmp_path / "a")))


@pytest.mark.parametrize(("split", "scored_on"), [(None, "val"), ("trainval", "test")])
def test_the_default_test_split_is_one_that_training_does_not_hold(tmp_path, split, scored_on):
    data = ca.make_scenes(6)
    keys = tuple(record.id for record in data.records)
    splits = {"train": keys[:2], "val": keys[2:4], "trainval": keys[:4], "test": keys[4:]}
    ca.save_dataset(replace(data, splits=splits), tmp_path / "data", "voc")
    images = load_images_of(ca.Experiment(data=str(tmp_path / "data"), split=split))
    assert ids(images.test) == set(splits[scored_on])


def test_data_with_no_splits_holds_out_a_quarter_and_keeps_copies_together(tmp_path):
    data = ca.make_scenes(8)
    twice = [*data.records, *(replace(one, id=f"{one.id}b") for one in data.records)]
    ca.save_dataset(data.with_records(twice), tmp_path / "data", "coco")
    images = load_images_of(ca.Experiment(data=str(tmp_path / "data")))
    assert (len(images.training), len(images.test), images.dropped) == (12, 4, 0)


def test_pasted_objects_are_never_scored_on(tmp_path):
    ca.augment(ca.make_scenes(8), tmp_path / "data", ca.AugmentSettings(placement="random"))
    with pytest.raises(ca.CtxaugError, match="pasted objects"):
        load_images_of(ca.Experiment(data=str(tmp_path / "data")))


def test_one_class_keeps_every_image_and_only_its_own_objects(tmp_path):
    data = ca.make_scenes(12)
    single = only_class(data, data.classes[1])
    assert single.classes == data.classes[1:2]
    for before, after in zip(data.records, single.records, strict=True):
        np.testing.assert_array_equal(after.boxes, before.boxes[before.labels == 1])
        assert not after.labels.any()
        assert len(after.masks) == len(after.boxes)


def test_fractions_are_nested_and_keep_a_rare_class():
    data = ca.make_scenes(20)
    name = data.classes[0]
    half, tiny = (take_fraction(data, share, 3, name) for share in (0.5, 0.01))
    assert ids(tiny) < ids(half) != ids(take_fraction(data, 0.5, 4, name))
    assert sorted(0 in record.labels for record in tiny.records) == [False, True]
    assert ids(take_fraction(data, 1, 3, name)) == ids(data)


def test_a_class_with_nothing_to_score_is_named(tmp_path):
    ca.save_dataset(ca.make_scenes(12), tmp_path / "data", "coco")
    images = load_images_of(ca.Experiment(data=str(tmp_path / "data")))
    with pytest.raises(ca.CtxaugError, match="'zebra'"):
        scored_classes(images, ("zebra",))
