import numpy as np
import pytest

from ctxaug_jax.scenes.landscapes import CLASSES, make_scenes, obeys_rules


@pytest.fixture(scope="module")
def scenes():
    return make_scenes(40, seed=3)


def objects(scenes):
    return [
        (record.id, int(label), box)
        for record in scenes.records
        for label, box in zip(record.labels, record.boxes, strict=True)
    ]


def test_every_object_obeys_its_own_rule_and_no_other(scenes):
    assert {label for _, label, _ in objects(scenes)} == {0, 1, 2}
    for scene, label, box in objects(scenes):
        assert [obeys_rules(scene, other, box) for other in range(3)] == [
            other == label for other in range(3)
        ]


def test_a_place_alone_does_not_give_the_rule_away(scenes):
    ground = [(label, box) for _, label, box in objects(scenes) if CLASSES[label] != "plane"]
    moved = [obeys_rules(record.id, *one) for one in ground for record in scenes.records[:5]]
    assert np.mean(moved) < 0.5


def test_boxes_fit_masks_and_some_scenes_are_empty(scenes):
    for record in scenes.records:
        assert [mask.decode().box.tolist() for mask in record.masks] == record.boxes.tolist()
    assert 2 <= sum(not len(record.labels) for record in scenes.records) <= 16


def test_a_scene_depends_only_on_its_seed_and_number(scenes):
    np.testing.assert_array_equal(make_scenes(2, seed=3)[1].image, scenes[1].image)
    assert (make_scenes(2, seed=4)[1].image != scenes[1].image).any()
