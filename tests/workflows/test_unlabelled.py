"""A teacher with random features, on squares that their colour gives away."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest

import ctxaug_jax as ca
from ctxaug_jax.cli.main import main
from ctxaug_jax.core.boxes import iou
from ctxaug_jax.core.settings import to_plain
from ctxaug_jax.storage import parts as resuming
from ctxaug_jax.teacher import model, training
from tests.detector.tiny import write_tiny_job

COLOURS = [(230, 20, 20), (20, 20, 230)]
CLASSES = ("red", "<b>blue")


def square(number, colour=None):
    rng, label = np.random.default_rng(number), number % 2
    image = cv2.resize(rng.integers(60, 200, (6, 6, 1), np.uint8).repeat(3, 2), (112, 112))
    side = rng.integers(40, 56)
    left, top = rng.integers(4, 108 - side, 2)
    mask = np.zeros((112, 112), bool)
    mask[top : top + side, left : left + side] = True
    image[mask] = colour or COLOURS[label]
    boxes = np.array([[left, top, left + side, top + side]])
    return ca.Sample(
        id=f"s{number}", image=image, boxes=boxes, labels=np.array([label]), masks=[mask]
    )


@pytest.fixture(scope="module")
def world(tmp_path_factory, tiny_dinov2):
    folder, ids = tmp_path_factory.mktemp("unlabelled"), tuple(f"s{n}" for n in range(28))
    splits = {"train": ids[:24], "val": ids[24:]}
    data = ca.Dataset(records=map(square, range(28)), classes=CLASSES, splits=splits)
    ca.save_dataset(data, folder / "data", "voc")
    (folder / "photos").mkdir()
    photos = {str(n): square(n) for n in [25, *range(100, 120)]}
    photos |= {f"green{n}": square(200 + n, (20, 230, 20)) for n in range(10)}
    for name, sample in photos.items():
        cv2.imwrite(str(folder / f"photos/{name}.png"), sample.image[..., ::-1])
    teacher = ca.TeacherSettings(backbone=tiny_dinov2, size=84, views=120, folds=2, steps=120)
    data = ca.load_dataset(folder / "data")
    return folder, teacher, ca.pseudo_label(data, folder / "photos", teacher)


def test_photos_get_true_labels_and_other_objects_and_held_out_images_get_none(world):
    *_, data = world
    added = {record.id: record for record in data.records[28:]}
    assert set(data.splits["train"][24:]) == added.keys() <= {str(n) for n in range(100, 120)}
    assert len(data.splits["val"]) == 4
    right = 0
    for name, record in added.items():
        truth, sure = square(int(name)), record.select(~record.crowd)
        assert record.pseudo.all()
        right += sure.labels.tolist() == [truth.labels[0]] and iou(sure.boxes, truth.boxes) > 0.5
    assert right >= 16


def test_the_teacher_is_cached_and_labelling_goes_on_where_it_stopped(world, monkeypatch):
    folder, teacher, first = world
    data, seen = ca.load_dataset(folder / "data"), []

    def breaking(self, records, detect_all=model.Teacher.detect_all):
        seen.append(len(records))
        if len(seen) == 2:
            raise KeyboardInterrupt
        return detect_all(self, records)

    monkeypatch.setattr(training, "fit_teacher", None)
    monkeypatch.setattr(resuming, "PART", 12)
    monkeypatch.setattr(model.Teacher, "detect_all", breaking)
    with pytest.raises(KeyboardInterrupt):
        ca.pseudo_label(data, folder / "photos", teacher)
    again = ca.pseudo_label(data, folder / "photos", teacher)
    assert seen == [12, 12, 12, 6]
    assert [one.scores for one in again.records] == [one.scores for one in first.records]


def test_a_class_whose_precision_is_too_poor_gets_none_and_is_named(world, caplog):
    folder, teacher, _ = world
    data = ca.load_dataset(folder / "data")
    assert len(ca.pseudo_label(data, folder / "photos", replace(teacher, min_precision=1))) == 28
    assert "No pseudo-labels, as under 100% would be right (2): 'red', '<b>blue'" in caplog.text


def test_augment_adds_them_to_the_training_split_and_shows_them(world, tmp_path, capsys):
    folder, teacher, labelled = world
    (tmp_path / "recipe.yaml").write_text(json.dumps({"teacher": to_plain(teacher)}))
    flags = ["--unlabelled", str(folder / "photos"), "--config", str(tmp_path / "recipe.yaml")]
    assert main(["augment", str(folder / "data"), "--out", str(tmp_path / "out"), *flags]) == 0
    shown = capsys.readouterr()
    assert f"in {len(labelled) - 28} of 30 photos" in shown.out
    assert "1 unlabelled photos as copies of held-out images" in shown.err
    written = ca.load_dataset(tmp_path / "out")
    pseudo = {one.id for one in written.training_split().records if one.pseudo.any()}
    assert pseudo == {one.id for one in labelled.records[28:]}
    page = (tmp_path / "out/report-pseudo-labels.html").read_text()
    assert "The least sure" in page
    assert "<b>blue" not in page
    assert "report-pseudo-labels.html" in (tmp_path / "out/report.html").read_text()


@pytest.mark.usefixtures("quick_compiles")
def test_an_arm_and_a_detector_learn_from_them(world, tmp_path, tiny_backbone, monkeypatch):
    folder, teacher, labelled = world
    trained_on = []

    def no_steps(step, state, batches, **options):
        trained_on.append(next(iter(batches(0))))
        return state

    monkeypatch.setattr("ctxaug_jax.workflows.train_detector.train", no_steps)
    recipe = write_tiny_job(tmp_path, tiny_backbone, placement="none")[1]
    options = ca.load_settings(ca.TrainDetectorSettings, recipe)
    data, photos = ca.load_dataset(folder / "data"), folder / "photos"
    ca.train_detector(labelled, tmp_path / "by_hand", options)
    ca.train_detector(data, tmp_path / "run", replace(options, unlabelled=photos, teacher=teacher))
    assert (tmp_path / "run/report-pseudo-labels.html").exists()
    with pytest.raises(ca.CtxaugError, match="unlabelled was '31 photos"):
        ca.train_detector(data, tmp_path / "run", options)

    detector = ca.DetectorSettings(
        **{name: getattr(options, name) for name in ("backbone", "batch_size", "network")}
    )
    none = ca.Arm(placement="none")
    arms = {"none": none, "photos": replace(none, unlabelled=photos, teacher=teacher)}
    grid = ca.Experiment(data=str(folder / "data"), detector=detector, arms=arms, seeds=(0,))
    ca.run_experiment(grid, tmp_path / "grid")
    by_hand, by_flag, without, by_arm = (batch.images for batch in trained_on)
    np.testing.assert_array_equal(by_flag, by_hand)
    np.testing.assert_array_equal(by_arm, by_hand)
    assert not np.array_equal(without, by_hand)
