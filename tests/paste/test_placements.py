import pickle
from dataclasses import replace

import cv2
import numpy as np
import pytest

from ctxaug_jax import CopyPaste, CtxaugError, PasteSettings, Placements
from ctxaug_jax.paste import placements
from ctxaug_jax.paste.plan import PasteFailure
from ctxaug_jax.paste.scoring import MIN_ROWS, score_placements
from ctxaug_jax.scenes.landscapes import make_scenes, obeys_rules
from tests.paste.builders import Oracle

rng = np.random.default_rng
FEW = PasteSettings(candidates=60)


@pytest.fixture(scope="module")
def scenes():
    return make_scenes(16, seed=1)


@pytest.fixture(scope="module")
def paste(scenes):
    return CopyPaste.fit(scenes, Oracle(scenes), FEW)


def pastes(paste, scenes, copies=4):
    labels = paste.bank.entries["label"]
    return [
        (record.id, int(labels[one.cutout]), np.array(one.box, float))
        for index, record in enumerate(scenes.records)
        for copy in range(copies)
        for one in paste.plan(record, rng([index, copy])).pastes
    ]


def shares(made):
    return np.bincount([label for _, label, _ in made], minlength=3) / len(made)


def test_pastes_follow_the_model_and_an_unsure_class_gets_its_share(scenes, paste):
    made = pastes(paste, scenes)
    assert np.mean([obeys_rules(*one) for one in made]) > 0.9
    assert {scene for scene, _, _ in made} == {record.id for record in scenes.records}
    needs = 1 / np.bincount(np.concatenate([record.labels for record in scenes.records]))
    np.testing.assert_allclose(shares(made), needs / needs.sum(), atol=0.08)
    assert np.mean([obeys_rules(*one) for one in pastes(CopyPaste.fit(scenes), scenes)]) < 0.5


def test_the_floor_and_class_weights_apply_to_a_saved_table(scenes, paste):
    def with_settings(**options):
        return CopyPaste.fit(scenes, settings=PasteSettings(**options), placements=paste.placements)

    assert shares(pastes(with_settings(min_score=0.5), scenes)).tolist() == [0, 0, 1]
    weighted = pastes(with_settings(class_weights={"plane": 0.01}), scenes)
    assert shares(weighted)[2] < shares(pastes(paste, scenes))[2] / 2
    plan = with_settings(min_score=0.9).plan(scenes[0], rng(0))
    assert (plan.pastes, plan.refusals) == ((), (PasteFailure.NO_PLACE,))


def test_a_one_class_model_is_matched_by_name_and_asked_what_it_can_afford(scenes):
    model = Oracle(scenes, classes=("plane",))
    model.max_candidates = 25
    made = pastes(CopyPaste.fit(scenes, model), scenes, copies=1)
    assert model.calls == [25] * len(scenes)
    assert shares(made).tolist() == [0, 0, 1]


def test_the_table_is_bounded_and_keeps_the_best_of_every_class(scenes):
    class Leftward:
        classes = ("plane", "unheard of", "boat")

        def score(self, image, boxes):
            return (1 - boxes[:, :1] / 320) * [0.7, 0, 0.2, 0.1]

    table = score_placements(scenes.subset([0, 1]), Leftward())
    rows = table.rows(scenes[1].id)
    assert table.classes == ("boat", "plane")
    assert np.bincount(table.labels[rows]).tolist() == [MIN_ROWS // 2] * 2
    assert table.boxes[rows, 0].max() < 0.15
    np.testing.assert_allclose(table.scores[rows][:2], [0.7, 0.2], atol=0.01)


def test_a_resized_sample_gets_the_same_pastes_resized(scenes, paste):
    sample, scale = scenes[2], np.array([2, 1.5, 2, 1.5])
    resized = replace(
        sample, image=cv2.resize(sample.image, (640, 360)), boxes=sample.boxes * scale
    )
    small, large = (pickle.loads(pickle.dumps(paste))(one, rng(0)) for one in (sample, resized))
    assert small.pasted.sum() == 2
    np.testing.assert_allclose(large.boxes, small.boxes * scale, atol=3)


def test_a_table_survives_saving(paste, tmp_path):
    paste.placements.save(tmp_path / "table")
    loaded = Placements.load(tmp_path / "table")
    for name in ("classes", "ids", "fingerprints", "sizes", "ends", "boxes", "labels", "scores"):
        np.testing.assert_array_equal(getattr(loaded, name), getattr(paste.placements, name))


def test_a_newer_damaged_or_missing_table_is_refused(paste, tmp_path, monkeypatch):
    table = paste.placements
    with monkeypatch.context() as patch:
        patch.setattr(placements, "FORMAT_VERSION", 2)
        table.save(tmp_path / "newer")
    replace(table, labels=table.labels + 1).save(tmp_path / "wrong")
    (tmp_path / "cut").write_bytes((tmp_path / "wrong").read_bytes()[:-9])
    faults = {"newer": "version 2", "wrong": "damaged", "cut": "damaged", "absent": "no placement"}
    for name, fault in faults.items():
        with pytest.raises(CtxaugError, match=fault):
            Placements.load(tmp_path / name)


def test_other_images_or_classes_are_refused(scenes, paste):
    with pytest.raises(CtxaugError, match="'stranger' is not among"):
        paste(replace(scenes[0], id="stranger"), rng(0))
    renamed = replace(scenes, classes=("ship", "car", "plane"))
    with pytest.raises(CtxaugError, match=r"other classes.*'boat'"):
        CopyPaste.fit(renamed, placements=paste.placements)
    first, second, *rest = scenes.records
    edited = scenes.with_records([replace(first, file=second.file), *rest])
    with pytest.raises(CtxaugError, match="has changed"):
        CopyPaste.fit(edited, placements=paste.placements)
    with pytest.raises(CtxaugError, match="none of the data's classes"):
        CopyPaste.fit(scenes, Oracle(scenes, classes=("cat",)))


def test_the_default_floor_comes_down_only_if_most_images_need_it(scenes, paste):
    def made(scale, table=paste.placements):
        scaled = replace(table, scores=table.scores * np.float32(scale))
        return pastes(paste.with_placements(scaled), scenes, copies=1)

    assert shares(made(0.5))[0] == 0  # boats fall under 0.1, and other classes are still above
    assert len({scene for scene, _, _ in made(0.1)}) >= 14
    assert not made(0.01)
    assert not made(
        0.1,
        replace(paste.placements, classes=paste.classes[:2], labels=0 * paste.placements.labels),
    )
