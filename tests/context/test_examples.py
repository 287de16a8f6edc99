from dataclasses import replace

import numpy as np
import pytest

import ctxaug_jax as ca
from ctxaug_jax.context import examples as examples_module
from ctxaug_jax.context.examples import IGNORED, BoxSampler
from ctxaug_jax.context.train_val_split import make_train_val_split
from ctxaug_jax.core.boxes import extent, intersection, iou


def draw(records, labels, count=4000):
    examples = BoxSampler(records, labels, seed=0)
    return examples.draw(np.random.default_rng(0), count, np.ones(len(records), bool))


def with_objects(record, boxes, **flags):
    return type(record)(
        id=record.id,
        file=record.file,
        boxes=np.array(boxes),
        labels=np.zeros(len(boxes), int),
        **flags,
    )


@pytest.mark.parametrize("labels", [[0, 1, 2], [1]])
def test_there_are_three_backgrounds_for_each_object(scenes, labels):
    groups = draw(scenes.records, labels)
    assert np.mean(groups.labels == len(labels)) == pytest.approx(0.75, abs=0.01)
    assert set(groups.images) == set(range(len(scenes)))


def test_objects_are_loosened_by_at_most_30_percent_and_stay_inside(scenes):
    for image, boxes, labels in zip(*draw(scenes.records, [2, 0], 300), strict=True):
        record = scenes.records[image]
        for box, label in zip(boxes[labels < 2], labels[labels < 2], strict=True):
            true = record.boxes[record.labels == [2, 0][label]] / extent(record.size)
            inside = intersection(true, box[None])[:, 0] / np.diag(intersection(true, true)) > 0.999
            assert (inside & (iou(true, box[None])[:, 0] > 1 / 1.3**2 - 1e-3)).any()


def test_backgrounds_overlap_no_object_of_any_class_by_more_than_the_limit(scenes, monkeypatch):
    monkeypatch.setattr(examples_module, "_MAX_GROWTH", 1)
    for image, boxes, labels in zip(*draw(scenes.records, [0], 500), strict=True):
        record = scenes.records[image]
        overlaps = iou(boxes[labels == 1], record.boxes / extent(record.size))
        assert overlaps.max(initial=0) <= 0.3 + 1e-5


def test_an_image_with_no_room_for_a_background_gives_none(scenes):
    groups = draw([with_objects(scenes.records[0], [[30, 20, 290, 215]])], [0], 50)
    assert set(groups.labels.ravel()) == {0, IGNORED}


def test_crowds_and_huge_boxes_are_no_examples(scenes):
    crowd = np.array([True, False])
    record = with_objects(scenes.records[0], [[0, 0, 9, 9], [0, 0, 300, 220]], crowd=crowd)
    with pytest.raises(ca.CtxaugError, match="no object to learn context from"):
        BoxSampler([record], [0], seed=0)


def test_each_member_is_kept_from_other_images(scenes):
    split = make_train_val_split(scenes, None, ca.ContextSettings(held_out=0.2), members=4)
    assert split.held_out.sum(0).max() == 1
    assert (split.held_out @ split.examples.counts).all()
    assert split.in_train.all()


def test_a_validation_split_is_never_learned_from_and_loses_training_images(scenes):
    training, validation = scenes.subset(range(16)), scenes.subset(range(12, 24))
    split = make_train_val_split(training, validation, ca.ContextSettings(), members=4)
    assert split.in_train.tolist() == [True] * 16 + [False] * 8
    assert split.in_val.tolist() == [False] * 16 + [True] * 8
    with pytest.raises(ca.CtxaugError, match="no object outside the training images"):
        make_train_val_split(training, training, ca.ContextSettings(), members=1)
    with pytest.raises(ca.CtxaugError, match="other classes"):
        make_train_val_split(
            training, replace(validation, classes=("a", "b", "c")), ca.ContextSettings(), 1
        )


def test_an_unknown_class_is_named(scenes):
    with pytest.raises(ca.CtxaugError, match=r"no class 'Boat'.*boat"):
        make_train_val_split(scenes, None, ca.ContextSettings(only_class="Boat"), members=1)
