"""Whole runs of `train-detector`, each in processes of its own."""

import json
import shutil
import signal
import time
from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pytest

from ctxaug_jax.cli.main import main
from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.core.recipes import load_settings
from ctxaug_jax.datasets.load import load_dataset
from ctxaug_jax.datasets.write import save_dataset
from ctxaug_jax.detector.model import load_detector
from ctxaug_jax.detector.settings import NetworkSettings
from ctxaug_jax.evaluation.metrics import evaluate
from ctxaug_jax.loaders.classical import resize
from ctxaug_jax.networks import pretrained
from ctxaug_jax.workflows.detect import detect
from ctxaug_jax.workflows.train_detector import TrainDetectorSettings, train_detector
from tests.detector.tiny import write_tiny_job
from tests.processes import finish, logged, two_hosts


@pytest.fixture(scope="module")
def job(tmp_path_factory, tiny_backbone):
    # The last stage trains with its batch norm, whose statistics must span the devices.
    folder = tmp_path_factory.mktemp("job")
    return write_tiny_job(folder, tiny_backbone, frozen_stages=3, train_batch_norm=True)


@pytest.fixture(scope="module")
def start(job, launch):
    return partial(launch, "train-detector", job[0], "--config", job[1], "--out")


@pytest.fixture(scope="module")
def unbroken(start, tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken")
    finish(start(out))
    return out


def test_a_killed_run_resumes_and_ends_with_the_same_bytes(start, unbroken, tmp_path):
    process = start(tmp_path, "--checkpoint-seconds", "0")
    while process.poll() is None and not any(tmp_path.glob("checkpoints/*/commit_success.txt")):
        time.sleep(0.01)
    process.kill()
    process.communicate()
    assert process.returncode == -signal.SIGKILL
    assert not (tmp_path / "model.safetensors").exists()

    assert "Resumed from step" in finish(start(tmp_path, "--workers", "1"))
    weights = [(out / "model.safetensors").read_bytes() for out in (tmp_path, unbroken)]
    assert weights[0] == weights[1]


def test_four_devices_give_the_losses_of_one(start, unbroken, tmp_path):
    assert "on 4 cpu device" in finish(start(tmp_path, devices=4))
    np.testing.assert_allclose(logged(tmp_path), logged(unbroken), rtol=2e-3)


def test_two_processes_give_the_losses_of_one(start, unbroken, tmp_path):
    for process in [start(tmp_path, *flags) for flags in two_hosts()]:
        assert "on 2 cpu device" in finish(process)
    np.testing.assert_allclose(logged(tmp_path), logged(unbroken), rtol=2e-3)
    assert (tmp_path / "checkpoints" / "20").is_dir()
    assert (tmp_path / "model.safetensors").is_file()


def test_changed_settings_or_data_are_refused_by_name(job, unbroken):
    data, options = load_dataset(job[0]), load_settings(TrainDetectorSettings, job[1])
    with pytest.raises(CtxaugError, match="placement was 'random' and is now 'none'"):
        train_detector(data, unbroken, replace(options, placement="none"))
    moved = data.with_records(replace(one, boxes=one.boxes * 0.9) for one in data.records)
    with pytest.raises(CtxaugError, match=r"data\.labels_digest was"):
        train_detector(moved, unbroken, options)
    swapped = data.with_records(replace(one, masks=one.masks[::-1]) for one in data.records)
    with pytest.raises(CtxaugError, match="masks_digest was"):
        train_detector(swapped, unbroken, options)


def test_another_precision_or_other_weights_under_one_name_are_refused(job, unbroken, monkeypatch):
    data, options = load_dataset(job[0]), load_settings(TrainDetectorSettings, job[1])
    with (
        jax.default_matmul_precision("bfloat16"),
        pytest.raises(CtxaugError, match="precision was 'float32' and is now 'float32 with bf"),
    ):
        train_detector(data, unbroken, options)
    halved = {name: one / 2 for name, one in pretrained.read_tensors(options.backbone).items()}
    monkeypatch.setattr(pretrained, "read_tensors", lambda _: halved)
    with pytest.raises(CtxaugError, match="backbone_digest was"):
        train_detector(data, unbroken, options)


def test_a_run_that_never_began_does_not_hold_its_folder(job, tmp_path):
    for name in ("typo.safetensors", "other.safetensors"):
        options = TrainDetectorSettings(placement="none", backbone=name)
        with pytest.raises(CtxaugError, match=f"Can't read .*{name}"):
            train_detector(load_dataset(job[0]), tmp_path, options)


def test_data_without_objects_is_refused(job, tmp_path):
    data = load_dataset(job[0])
    empty = data.with_records(one for one in data.records if not len(one.labels))
    with pytest.raises(CtxaugError, match="no labelled objects"):
        train_detector(empty, tmp_path)


def test_the_model_detects_in_a_data_set_and_in_plain_images(job, unbroken, tmp_path, capsys):
    results, plain = tmp_path / "results.json", tmp_path / "plain.json"
    assert main(["detect", str(unbroken), job[0], "--out", str(results)]) == 0
    assert {row["image_id"] for row in json.loads(results.read_text())} == set(range(1, 11))
    assert main(["evaluate", job[0], str(results)]) == 0
    assert "VOC all-point mAP" in capsys.readouterr().out

    images, drawn = shutil.copytree(f"{job[0]}/images", tmp_path / "in"), tmp_path / "drawn"
    flags = "--out", str(plain), "--draw", str(drawn), "--draw-above", "0"
    assert main(["detect", str(unbroken), str(images), *flags]) == 0
    assert json.loads(plain.read_text()) == json.loads(results.read_text())
    assert sorted(p.name for p in drawn.glob("*.jpg")) == sorted(p.name for p in images.iterdir())


def test_an_exported_detector_needs_only_jax(job, unbroken, tmp_path):
    assert main(["export", str(unbroken), "--out", str(tmp_path / "out")]) == 0
    about = json.loads((tmp_path / "out/detector.json").read_bytes())
    program = jax.export.deserialize((tmp_path / "out/detector.jax").read_bytes())
    detector, size = load_detector(unbroken), about["size"]
    images = np.stack([resize(load_dataset(job[0])[n].image, (size, size)) for n in range(3)])
    found, expected = program.call(images), detector.detect(images[2])
    assert tuple(about["classes"]) == detector.classes
    np.testing.assert_allclose(found["scores"][2, :3], expected.scores[:3], atol=1e-4)
    np.testing.assert_allclose(found["boxes"][2, :3] * size, expected.boxes[:3], atol=0.05)
    np.testing.assert_array_equal(found["labels"][2, :3], expected.labels[:3])


@pytest.mark.usefixtures("quick_compiles")
def test_fine_tuning_logs_the_map_of_the_validation_split_alone(job, unbroken, tmp_path):
    data, start = load_dataset(job[0]), load_detector(unbroken)
    ids = tuple(record.id for record in data.records)
    splits = {"train": ids[:5], "val": ids[5:9], "test": ids[9:]}
    data = replace(data, classes=("other", *data.classes[1:]), splits=splits)
    options = TrainDetectorSettings(
        start_from=unbroken,
        steps=4,
        batch_size=2,
        validations=2,
        placement="none",
        optimizer="adam",
    )
    tuned, val = train_detector(data.split("train"), tmp_path, options), data.split("val")
    assert (tuned.classes, tuned.network.settings) == (data.classes, start.network.settings)
    stems = [
        one.variables["params"]["backbone"]["stem"]["conv"]["kernel"] for one in (tuned, start)
    ]
    np.testing.assert_array_equal(*stems)
    final = evaluate(val.records, list(tuned.detect_all(val.records)), val.classes).map
    assert logged(tmp_path, "val_map")[1:] == [final]
    assert b"val_map" in next((tmp_path / "tensorboard").iterdir()).read_bytes()
    with pytest.raises(CtxaugError, match="has another network"):
        train_detector(data, tmp_path, replace(options, network=NetworkSettings(size=99)))


def test_detect_matches_classes_by_name(job, unbroken, tmp_path):
    data = load_dataset(job[0])
    renamed = replace(data, classes=("other", *data.classes[:0:-1]))
    save_dataset(renamed, tmp_path / "renamed", "coco")

    def named(path, classes):
        found = detect(unbroken, path, tmp_path / "results.json")
        return [
            (classes[k], s) for one in found for k, s in zip(one.labels, one.scores, strict=True)
        ]

    expected = [row for row in named(job[0], data.classes) if row[0] != data.classes[0]]
    assert expected
    assert named(tmp_path / "renamed", renamed.classes) == expected


def test_detect_never_writes_over_annotations(job, unbroken, capsys):
    assert main(["detect", str(unbroken), job[0], "--out", f"{job[0]}/annotations.json"]) == 1
    assert "is not a results list" in capsys.readouterr().err
    assert len(load_dataset(job[0])) == 10
