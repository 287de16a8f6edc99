from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import pytest

import ctxaug_jax as ca
from ctxaug_jax.core.sample import Record
from ctxaug_jax.datasets.images.files import AbsentImage
from ctxaug_jax.teacher.calibration import Calibration
from ctxaug_jax.teacher.folds import make_folds
from ctxaug_jax.teacher.model import Teacher
from ctxaug_jax.teacher.network import TeacherHead, embed_boxes


def record(name, *labels, **more):
    boxes, file = np.tile([0, 0, 5, 5], (len(labels), 1)), AbsentImage(f"{name}.png", (99, 99))
    return Record(id=name, file=file, boxes=boxes, labels=np.array(labels, int), **more)


def test_a_box_is_embedded_by_the_patches_in_its_middle():
    features = jnp.zeros((4, 4, 2)).at[1, 2, 0].set(3).at[1, 3, 1].set(4) + 1
    boxes = jnp.array([[0.5, 0.25, 0.75, 0.5], [0.5, 0.25, 1, 0.5]])
    np.testing.assert_allclose(
        embed_boxes(features, boxes, jnp.ones(2)), [[1, 0], [0.6, 0.8]], atol=1e-4
    )


@pytest.mark.parametrize("seed", range(3))
def test_folds_spread_a_rare_class_keep_versions_together_and_take_only_real_labels(seed):
    records = [record(f"common{n}", 0) for n in range(30)]
    records += [record(f"rare{n}", 0, 1) for n in range(3)]
    records += [record(f"upload.rf.{n}", 2) for n in "ab"]
    records += [record("copy", 1, source="rare0"), record("guess", 1, scores=(0.9,))]
    data, folds = make_folds(ca.Dataset(records=records, classes=tuple("abc")), 3, 12, seed)
    fold_of = dict(zip((one.id for one in data.records), folds.tolist(), strict=True))
    assert len(data) == 12
    assert {fold_of[f"rare{n}"] for n in range(3)} == {0, 1, 2}
    assert fold_of["upload.rf.a"] == fold_of["upload.rf.b"]
    assert not {"copy", "guess"} & fold_of.keys()


def test_too_few_labelled_images_are_refused():
    data = ca.Dataset(records=[record("a", 0), *map(record, "bcde")], classes=("a",))
    with pytest.raises(ca.CtxaugError, match="at least 4 training images with objects"):
        make_folds(data, 4, 99, 0)


def test_which_boxes_become_labels():
    # On the folds, the first two classes were always right and the third always wrong.
    labels = np.repeat([0, 1, 2], 30)
    rows = np.full(90, 9.0), labels, labels < 2
    calibration = Calibration(np.array(1.0), np.zeros(3), np.full(3, 30), *rows)
    teacher = Teacher(ca.TeacherSettings(), TeacherHead(3, (0.5,)), {}, calibration)
    assert teacher.trusted.tolist() == [True, True, False]
    boxes = np.array([[0, 0, 20, 20], [0, 0, 20, 21], [50, 50, 60, 60]], np.float32)
    found = ca.Detections(boxes, np.array([0.75, 0.625, 0.25]), np.array([0, 1, 1]))
    labelled = teacher.label(record("photo"), found)
    assert labelled.scores == (0.75, 0.25)
    assert labelled.crowd.tolist() == [False, True]
    assert teacher.label(record("photo"), replace(found, scores=found.scores / 2)) is None
    with_untrusted = ca.Detections(boxes, np.full(3, 0.75), np.array([0, 1, 2]))
    assert teacher.label(record("photo"), with_untrusted) is None
