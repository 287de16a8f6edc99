"""Which unlabelled photos may be learned from, and how pseudo-labels are kept apart."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
import yaml

import ctxaug_jax as ca
from ctxaug_jax.cli.main import main
from ctxaug_jax.datasets.unlabelled import DropReason, open_photos
from ctxaug_jax.experiments.data import load_images_of
from ctxaug_jax.loaders.batches import ExampleIndex


def save(path, image, *options):
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), np.ascontiguousarray(image[..., ::-1]), options)


@pytest.fixture(scope="module")
def scenes():
    data = ca.make_scenes(12)
    ids = tuple(record.id for record in data.records)
    return replace(data, splits={"Segmentation/train": ids[:4], "train": ids[:8], "test": ids[8:]})


@pytest.fixture(scope="module")
def mixed(scenes):
    """With four model-labelled images in `train`, whose last box is doubtful."""
    records = []
    for n, one in enumerate(ca.make_scenes(4, seed=5).records):
        boxes = np.array([[10, 10, 60, 50], [70, 20, 90, 60]])
        photo = ca.Sample(
            id=f"photo{n}",
            image=one.file.decode(),
            boxes=boxes,
            labels=np.array([1, 2]),
            crowd=np.array([False, True]),
            scores=(0.75, 0.25),
        )
        records += ca.Dataset(records=[photo], classes=scenes.classes).records
    splits = {name: scenes.splits[name] for name in ("train", "test")}
    return replace(scenes, splits=splits).with_training_records(records)


def test_copies_and_corrupt_files_are_left_out_whichever_split_was_loaded(scenes, tmp_path, caplog):
    ca.save_dataset(scenes, tmp_path / "voc", "voc")
    folder, new = tmp_path / "photos", ca.make_scenes(2, seed=7)
    save(folder / "small.jpg", cv2.resize(scenes[8].image, (117, 83)), cv2.IMWRITE_JPEG_QUALITY, 30)
    save(folder / "deep/turned.png", np.rot90(scenes[9].image))
    save(folder / "ours.jpg", scenes[0].image)
    save(folder / "other_training_split.png", scenes[6].image)
    save(folder / f"{scenes.records[10].id}.png", new[0].image)
    save(folder / "cut.png", new[1].image)
    (folder / "cut.png").write_bytes((folder / "cut.png").read_bytes()[:900])
    (folder / "empty.jpg").touch()
    photos = open_photos(folder, ca.load_dataset(tmp_path / "voc", "Segmentation/train"))
    assert photos.dropped == {
        DropReason.CORRUPT: ["cut.png", "empty.jpg"],
        DropReason.HELD_OUT: ["deep/turned.png", "small.jpg"],
        DropReason.LABELLED: ["ours.jpg"],
    }
    assert "'cut.png', 'empty.jpg'" in caplog.text
    names = {record.file.name for record in photos.records}
    assert names == {"other_training_split.png", f"{scenes.records[10].id}_2.png"}


def test_another_frame_of_a_fixed_camera_is_no_copy(scenes, tmp_path):
    frame = scenes[8].image
    frame[20:28, 30:38] = 0
    save(tmp_path / "next.png", frame)
    assert len(open_photos(tmp_path, scenes).records) == 1


def test_a_folder_with_nothing_to_use_is_an_error(scenes, tmp_path):
    with pytest.raises(ca.CtxaugError, match="Found no unlabelled photos"):
        open_photos(tmp_path, scenes)
    with pytest.raises(ca.CtxaugError, match="must be a folder"):
        open_photos(tmp_path / "absent", scenes)
    save(tmp_path / "a.png", scenes[11].image)
    with pytest.raises(ca.CtxaugError, match="all are copies of held-out images"):
        open_photos(tmp_path, scenes)


@pytest.mark.parametrize("format", ["coco", "voc", "yolo"])
def test_every_format_marks_pseudo_labels_and_leaves_out_doubtful_boxes(mixed, tmp_path, format):
    ca.save_dataset(mixed, tmp_path / "out", format)
    back = ca.load_dataset(tmp_path / "out")
    assert back.splits.keys() == {"train", "test"}
    pseudo = [record for record in back.records if record.pseudo.any()]
    assert {record.id for record in pseudo} == {f"photo{n}" for n in range(4)}
    assert {record.id for record in pseudo} < set(back.splits["train"])
    assert pseudo[0].labels.tolist() == [1]
    np.testing.assert_array_equal(pseudo[0].scores, [np.nan if format == "yolo" else 0.75])
    if format == "coco":
        last = json.loads((tmp_path / "out/annotations.json").read_bytes())["annotations"][-1]
        assert (last["pseudo"], last["score"]) == (True, 0.75)
    elif format == "voc":
        assert "<pseudo>1</pseudo>" in (tmp_path / "out/Annotations/photo0.xml").read_text()
    else:
        listing = yaml.safe_load((tmp_path / "out/data.yaml").read_text())["train"]
        assert (tmp_path / "out" / listing).read_text().count("/train_pseudo/") == 4


def test_pseudo_labels_are_never_ground_truth(mixed, tmp_path, capsys):
    ca.save_dataset(mixed, tmp_path / "data", "coco")
    (tmp_path / "found.json").write_text("[]")
    paths = str(tmp_path / "data"), str(tmp_path / "found.json")
    assert main(["evaluate", *paths, "--split", "train"]) == 1
    assert "no ground truth" in capsys.readouterr().err
    with pytest.raises(ca.CtxaugError, match="no ground truth"):
        load_images_of(ca.Experiment(data=paths[0], split="test", test_split="train"))
    for seed in range(5):
        val = ca.with_val_split(mixed, 0.5, seed).split("val")
        assert len(val) == 4
        assert not any(record.pseudo.any() for record in val.records)


def test_a_paste_is_never_cut_from_a_pseudo_label_and_keeps_those_under_it(scenes, mixed):
    training = scenes.training_split()
    guessed = [replace(one, scores=(0.9,) * len(one.labels)) for one in training.records[1:]]
    paste = ca.CopyPaste.fit(training.with_records([training.records[0], *guessed]))
    assert {source.image for source in paste.bank.sources} == {training.records[0].id}
    pasted = paste(mixed[12], np.random.default_rng(0))
    assert pasted.pasted.any()
    assert pasted.pseudo.tolist() == (~pasted.pasted).tolist()


def test_a_class_in_few_photos_is_sampled_as_often_as_one_in_many(mixed):
    photo, plain = mixed.records[12], ca.ClassicalSettings(zoom_out=1, min_crop=1)
    photos = [replace(photo, id=str(n), labels=np.array([n < 10, 2])) for n in range(100)]
    examples = ca.DetectionExamples(mixed.with_records(photos), 16, plain)
    assert sum(examples(ExampleIndex(0, 0, n, 0)).labels[0] for n in range(200)) == pytest.approx(
        100, abs=20
    )


def test_true_labels_keep_a_quarter_of_the_examples_and_doubtful_boxes_are_ignored(mixed):
    real, photo = mixed.records[0], mixed.records[12]
    real = replace(real, labels=np.zeros_like(real.labels))
    data = mixed.with_records([real, *(replace(photo, id=str(n)) for n in range(99))])
    plain = ca.ClassicalSettings(zoom_out=1, min_crop=1)
    examples = ca.DetectionExamples(data, 16, plain)
    drawn = [examples(ExampleIndex(n % 100, 0, n, 0)) for n in range(300)]
    pseudo = [one for one in drawn if one.labels[0] == 1]
    assert len(pseudo) == pytest.approx(225, abs=20)
    assert pseudo[0].valid[:2].tolist() == [True, False]
    assert pseudo[0].ignored[:2].tolist() == [False, True]
