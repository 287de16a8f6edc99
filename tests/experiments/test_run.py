"""Whole experiments, with detectors that train in a moment."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import yaml

import ctxaug_jax as ca
from ctxaug_jax.cli.main import main
from ctxaug_jax.core.settings import to_plain
from ctxaug_jax.experiments.data import load_images_of
from ctxaug_jax.experiments.trial import save_detections
from tests.gan.tiny import tiny_settings
from tests.paste.builders import long_tail

pytestmark = pytest.mark.usefixtures("quick_compiles")


@pytest.fixture(scope="module")
def recipe(tiny_backbone):
    network = {"size": 32, "width": 4, "first_stage": 4, "scales": [0.3]}
    detector = {"backbone": tiny_backbone, "steps": 4, "batch_size": 2, "optimizer": "adam"}
    return detector | {"network": network, "paste_schedule": [1]}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    ca.save_dataset(ca.make_scenes(24), folder := tmp_path_factory.mktemp("scenes"), "coco")
    return str(folder)


def experiment(tmp_path, grid, out="out", *flags):
    (tmp_path / "grid.yaml").write_text(yaml.safe_dump(grid, sort_keys=False))
    return main(["experiment", str(tmp_path / "grid.yaml"), "--out", str(tmp_path / out), *flags])


def test_two_machines_share_a_grid_and_finished_runs_stay(tmp_path, data, recipe, capsys):
    arms = {"none": {"placement": "none"}, "random": {"placement": "random"}}
    grid = {"data": data, "detector": recipe, "arms": arms, "seeds": [4], "classes": ["car"]}
    assert experiment(tmp_path, grid, "out", "--part", "1", "2") == 0
    assert experiment(tmp_path, grid, "other", "--part", "2", "2") == 0
    assert capsys.readouterr().out.count("1 of 2 runs are finished") == 2
    shutil.copytree(tmp_path / "other/runs", tmp_path / "out/runs", dirs_exist_ok=True)
    assert experiment(tmp_path, grid) == 0
    shown = capsys.readouterr()
    assert "Training" not in shown.err
    assert "random against none" in shown.out

    runs, test = tmp_path / "out/runs/1/only-car", load_images_of(ca.Experiment(data=data)).test
    none, random = json.loads((tmp_path / "out/results.json").read_bytes())["arms"]
    for arm in (none, random):
        detector = ca.load_detector(runs / arm["arm"] / "seed4/detector")
        found = list(detector.detect_all(test.records, classes=test.classes))
        assert detector.classes == ("car",)
        expected = ca.evaluate(test.records, found, test.classes).classes["car"].ap
        assert arm["map"] == pytest.approx(expected)
    assert random["against"]["none"]["mean"] == pytest.approx(random["map"] - none["map"])
    weights = [(runs / arm / "seed4/detector/model.safetensors").read_bytes() for arm in arms]
    assert weights[0] != weights[1]

    assert experiment(tmp_path, grid, "out", "--steps", "5") == 1
    assert "detector.steps was 4 and is now 5" in capsys.readouterr().err


def test_a_gan_arm_learns_from_its_own_fraction(tmp_path, data, recipe):
    gan = to_plain(tiny_settings(steps=2, sheets=0, position=ca.PositionSettings(start=0)))
    made = {"critic": recipe, "gan": gan, "generate": {"keep_all": True}, "count": 3}
    arms = {"gan": {"placement": "none", "generated": made}, "unused": None}
    grid = {"data": data, "detector": recipe, "arms": arms, "seeds": [0], "fractions": [0.5]}
    assert experiment(tmp_path, grid, "out", "--part", "1", "2") == 0
    folder = tmp_path / "out/runs/0.5/all/gan/seed0"
    runs = [
        json.loads((folder / name / "run.json").read_bytes())
        for name in ("critic", "gan", "detector")
    ]
    assert runs[0]["data"] == runs[1]["data"] == runs[2]["data"]
    assert runs[0]["data"]["images"] in (9, 10)
    assert runs[2]["generated"]["images"] == 3


def test_compare_asks_for_none_random_and_context(tmp_path, data, monkeypatch):
    def stop(experiment, out):
        assert [arm.placement for arm in experiment.arms.values()] == ["none", "random", "context"]
        assert (experiment.detector.steps, experiment.baselines) == (7, ("none", "random"))
        assert (experiment.detector.batch_size, experiment.seeds) == (3, (0, 1, 2, 3, 4))
        raise KeyboardInterrupt

    monkeypatch.setattr("ctxaug_jax.cli.compare.run_experiment", stop)
    (recipe := tmp_path / "recipe.yaml").write_text("{steps: 5, batch_size: 3, placement: none}")
    assert (
        main(["compare", data, "--out", "unused", "--config", str(recipe), "--steps", "7"]) == 130
    )


@pytest.fixture
def tail(tmp_path, recipe, monkeypatch):
    """A grid on labels apart from their images. Only its arm `default` finds the rare class."""

    def detect(trial, experiment, images, out):
        found = []
        for record in images.test.records:
            seen = (record.labels == 0) | (trial.arm == "default")
            scores = np.ones(seen.sum(), np.float32)
            found.append(ca.Detections(record.boxes[seen], scores, record.labels[seen]))
        save_detections(trial.folder(out), found)

    monkeypatch.setattr("ctxaug_jax.experiments.run.run_trial", detect)
    data = long_tail(common=22, rare=4)
    ids = tuple(record.id for record in data.records)
    splits = {"train": ids[2:-2], "val": ids[:2] + ids[-2:]}
    ca.save_dataset(replace(data, splits=splits), tmp_path / "labels", "coco")
    photos = (tmp_path / "labels/images").rename(tmp_path / "photos")
    detector = {name: value for name, value in recipe.items() if name != "paste_schedule"}
    grid = {"data": str(tmp_path / "labels"), "images": str(photos), "detector": detector}
    return grid | {"arms": {"none": {"placement": "none"}, "default": None}, "seeds": [0]}


def test_rare_classes_are_reported_apart(tmp_path, tail, capsys):
    assert experiment(tmp_path, tail) == 0
    assert [line.partition(" mAP")[0] for line in capsys.readouterr().out.splitlines()[:3]] == [
        "default against none: +50.0",
        "default against none, rare classes: +100.0",
        "default against none, other classes: +0.0",
    ]


def test_a_grid_that_was_started_under_earlier_defaults_keeps_them(tmp_path, tail):
    assert experiment(tmp_path, tail) == 0
    for path in tmp_path.glob("out/runs/**/run.json"):
        stored = json.loads(path.read_bytes()) | {"format_version": 1}
        del stored["backbone_digest"]
        stored["detector"]["paste_schedule"] = [0.5, 0.5, 0.0]
        paste = stored["arm"]["paste"]
        del paste["balance"], paste["repeat_rare"], paste["exclude"], paste["random_share"]
        paste["max_hidden"] = 0.2
        path.write_text(json.dumps(stored))
    assert experiment(tmp_path, tail, "out", "--seeds", "0", "1") == 0
    added = json.loads((tmp_path / "out/runs/1/all/default/seed1/run.json").read_bytes())
    assert added["detector"]["paste_schedule"] == [0.5, 0.5, 0.0]
    assert (added["arm"]["paste"]["max_hidden"], added["arm"]["paste"]["balance"]) == (0.2, False)


def test_other_distractors_under_one_name_are_refused(tmp_path, tail, capsys):
    ca.save_dataset(ca.make_scenes(2), clutter := tmp_path / "clutter", "coco")
    tail["arms"]["default"] = {"distractors": {"data": str(clutter), "paste": {"classes": ["car"]}}}
    assert experiment(tmp_path, tail) == 0
    ca.save_dataset(ca.make_scenes(2, seed=1), clutter, "coco")
    assert experiment(tmp_path, tail) == 1
    assert "distractors_digest was" in capsys.readouterr().err


def test_a_folder_with_other_files_is_left_alone(tmp_path, data, capsys):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/results.md").write_text("My notes")
    assert experiment(tmp_path, {"data": data}) == 1
    assert "holds other files" in capsys.readouterr().err
    assert (tmp_path / "out/results.md").read_text() == "My notes"
