"""Whole runs of `train-gan` and `generate`."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import yaml

import ctxaug_jax as ca
from ctxaug_jax.cli.main import main
from ctxaug_jax.core.settings import to_plain
from ctxaug_jax.datasets.images.files import encode
from ctxaug_jax.loaders.batches import ExampleIndex
from ctxaug_jax.workflows.train_detector import load_generated
from tests.gan.tiny import CLASSES, tiny_detector, tiny_settings

pytestmark = pytest.mark.usefixtures("quick_compiles")

SETTINGS = tiny_settings(
    sheets=2, checkpoint_seconds=0, position=ca.PositionSettings(strength=None)
)
BOX = [8, 8, 24, 28]


def squares(labels, classes=CLASSES):
    """An image for each label, with one object in `BOX`."""
    images = np.random.default_rng(0).integers(256, size=(len(labels), 32, 32, 3), dtype="uint8")
    samples = [
        ca.Sample(id=str(n), image=images[n], boxes=np.array([BOX]), labels=np.array([k]))
        for n, k in enumerate(labels)
    ]
    records = [encode(one, f"{one.id}.png") for one in samples]
    return ca.Dataset(records=records, classes=classes, category_ids=(5, 6, 9)[: len(classes)])


class SeesBoats(ca.Detector):
    """Stands in for a detector: it finds a boat in `BOX` of every image, and nothing else."""

    def __init__(self):
        self.classes = CLASSES

    def detect_all(self, images, classes):
        for _ in images:
            yield ca.Detections(np.array([BOX]) / 2, np.ones(1), np.array([classes.index("boat")]))


@pytest.fixture(scope="module")
def job(tmp_path_factory, tiny_backbone):
    folder = tmp_path_factory.mktemp("job")
    ca.save_dataset(squares([0, 1, 0, 1, 0]), folder / "data")
    tiny_detector(tiny_backbone).save(folder / "detector")
    (folder / "recipe.yaml").write_text(yaml.safe_dump(to_plain(SETTINGS)))
    return folder


def train(job, out):
    flags = "--config", job / "recipe.yaml", "--detector", job / "detector", "--out", out
    return main(["train-gan", *map(str, (job / "data", *flags))])


@pytest.fixture(scope="module")
def model(job):
    assert train(job, job / "gan") == 0
    return job / "gan"


@pytest.fixture(scope="module")
def gan(model):
    return ca.load_gan(model)


def test_training_has_two_steps_and_shows_its_progress(job, model):
    rows = [json.loads(row) for row in (model / "metrics.jsonl").read_text().splitlines()]
    assert [(row["step"], "box_loss" in row) for row in rows] == [(3, False), (6, True)]
    sheets = sorted(path.name for path in (model / "samples").iterdir())
    assert sheets == ["step_0000003.png", "step_0000006.png"]
    assert (model / "curves.png").read_bytes().startswith(b"\x89PNG")
    weights = [(at / "detector/model.safetensors").read_bytes() for at in (job, model)]
    assert weights[0] == weights[1]


def test_a_resumed_run_ends_with_the_same_bytes(job, model, tmp_path, capsys):
    out = shutil.copytree(model, tmp_path / "gan", ignore=shutil.ignore_patterns("6", "model.*"))
    assert train(job, out) == 0
    assert "Resumed from step 5" in capsys.readouterr().err
    assert (out / "model.safetensors").read_bytes() == (model / "model.safetensors").read_bytes()


def test_another_detector_is_refused(job, model, gan, tmp_path):
    data = ca.load_dataset(job / "data")
    with pytest.raises(ca.CtxaugError, match="detector was 'weights with digest"):
        ca.train_gan(data, model, SETTINGS)
    stranger = ca.Detector(gan.detector.network, {}, ("boat", "bus", "plane"), (1, 2, 3))
    with pytest.raises(ca.CtxaugError, match="doesn't know 'car'"):
        ca.train_gan(data, tmp_path, SETTINGS, stranger)


def test_a_run_from_before_the_windows_and_the_projected_critic_goes_on(
    job, model, tmp_path, capsys
):
    def as_then(settings):
        for name in ("classes", "window", "detectors", "truncation"):
            del settings[name]
        for name in ("backbone", "upsample", "loss", "augment"):
            del settings["critic"][name]
        del settings["position"]["strength"]
        return settings

    out = shutil.copytree(model, tmp_path / "gan")
    (out / "run.json").write_text(json.dumps(as_then(json.loads((out / "run.json").read_text()))))
    (tmp_path / "recipe.yaml").write_text(yaml.safe_dump(as_then(to_plain(SETTINGS))))
    flags = "--config", tmp_path / "recipe.yaml", "--detector", job / "detector", "--out", out
    assert main(["train-gan", *map(str, (job / "data", *flags))]) == 0
    assert "Resumed from step 6" in capsys.readouterr().err
    assert ca.load_gan(out).truncation == 1


def test_truncation_is_stored_and_brings_two_draws_closer(gan, tmp_path):
    def change(name, **options):
        images = []
        for seed in (0, 1):
            settings = ca.GenerateSettings(keep_all=True, seed=seed, **options)
            ca.generate(gan, tmp_path / f"{name}{seed}", 8, settings, boxes=squares([0]))
            images.append([one.image for one in ca.load_dataset(tmp_path / f"{name}{seed}")])
        return np.abs(np.subtract(*images, dtype=int)).mean()

    assert gan.truncation == SETTINGS.truncation
    assert change("low", truncation=0.1) < change("default") < change("whole", truncation=1)


def test_one_command_trains_both_detectors_on_the_chosen_classes(
    tiny_backbone, tmp_path, monkeypatch
):
    trained = []

    def train_detector(data, out, options):
        trained.append((data.classes, len(data), options.backbone, options.network.input_size))
        return tiny_detector(tiny_backbone, data.classes)

    monkeypatch.setattr("ctxaug_jax.workflows.gan_detectors.train_detector", train_detector)
    monkeypatch.setattr("ctxaug_jax.workflows.train_gan.train", lambda _, state, *a, **k: state)
    detectors = ca.GanDetectorsSettings(backbone="small", confirming_backbone="large")
    options = tiny_settings(classes=("plane", "car"), window=(1.2, 1.5), detectors=detectors)
    ca.train_gan(squares([0, 1, 2, 2]), tmp_path / "gan", options)
    assert trained == [(("car", "plane"), 3, name, 16) for name in ("small", "large")]
    gan = ca.load_gan(tmp_path / "gan")
    assert (gan.classes, gan.category_ids, gan.window) == (("car", "plane"), (6, 9), (1.2, 1.5))
    assert gan.detector.classes == gan.confirming_detector.classes == gan.classes
    with pytest.raises(ca.CtxaugError, match="no class 'bus'"):
        ca.train_gan(squares([0]), tmp_path / "other", replace(options, classes=("bus",)))


def test_labels_are_confirmed_by_the_detector_that_did_not_steer(gan, tmp_path, caplog):
    both = replace(gan, confirming_detector=SeesBoats())
    assert ca.generate(both, tmp_path / "a", 2, boxes=squares([0])).drawn == 2
    assert not caplog.text
    ca.generate(replace(gan, detector=SeesBoats()), tmp_path / "b", 2, boxes=squares([0]))
    assert "the one that steered it confirms" in caplog.text


@pytest.mark.parametrize("format", ["coco", "voc", "yolo"])
def test_only_confirmed_images_are_written(gan, format, tmp_path):
    given = squares([1, 0, 0], classes=("car", "boat"))
    stats = ca.generate(gan, tmp_path, 3, format=format, boxes=given, detector=SeesBoats())
    assert (stats.drawn, stats.confirmed) == (7, 3)
    assert (stats.asked, stats.kept) == ({"boat": 3, "car": 4}, {"boat": 3})
    written = ca.load_dataset(tmp_path)
    assert [[written.classes[k] for k in one.labels] for one in written] == [["boat"]] * 3
    assert {one.image.shape for one in written} == {(16, 16, 3)}
    np.testing.assert_allclose(
        [one.boxes[0] for one in written], [np.divide(BOX, 2)] * 3, atol=0.01
    )
    assert "43%" in (tmp_path / "report.html").read_text()


def test_if_too_few_pass_nothing_is_written(gan, tmp_path):
    with pytest.raises(ca.CtxaugError, match="Too few images pass: the detector confirms 0 of 500"):
        ca.generate(gan, tmp_path / "out", 3, boxes=squares([1]), detector=SeesBoats())
    assert not list(tmp_path.iterdir())


def test_labels_that_nothing_can_vouch_for_are_refused(gan, tmp_path):
    with pytest.raises(ca.CtxaugError, match="nothing can confirm its labels"):
        ca.generate(replace(gan, detector=None), tmp_path, 1)
    with pytest.raises(ca.CtxaugError, match="has not learned to draw 'plane'"):
        ca.generate(gan, tmp_path, 1, boxes=squares([2]))


def test_the_same_seed_gives_the_same_images_whatever_the_count(model, tmp_path, capsys):
    def images(name, *flags):
        out = tmp_path / name
        assert main(["generate", str(model), "--out", str(out), "--keep-all", *flags]) == 0
        assert ca.load_dataset(out).category_ids == (5, 6, 9)
        return [path.read_bytes() for path in sorted((out / "images").iterdir())]

    many = images("many", "--count", "70", "--layouts", "hard")
    assert len(set(many)) == 70
    assert "of 70 images" in capsys.readouterr().out
    assert images("few", "--count", "2", "--layouts", "hard") == many[:2]
    assert images("other", "--count", "2", "--layouts", "hard", "--seed", "1") != many[:2]


def test_generated_images_take_the_place_of_a_share_of_the_examples():
    plain = ca.DetectionExamples(squares([0, 0]), 16)
    mixed = replace(plain, generated=squares([2]), generated_share=0.3)
    pairs = [
        (plain(draw), mixed(draw)) for draw in (ExampleIndex(n % 2, 0, n, 0) for n in range(400))
    ]
    real = [(before, after) for before, after in pairs if after.labels[0] == 0]
    assert len(real) / 400 == pytest.approx(0.7, abs=0.06)
    assert all(np.array_equal(before.images, after.images) for before, after in real)


def test_generated_classes_are_matched_by_name(tmp_path):
    ca.save_dataset(squares([0, 1], classes=("plane", "boat")), tmp_path)
    extra = load_generated(tmp_path, squares([0]))
    assert [one.labels.tolist() for one in extra.records] == [[2], [0]]
    with pytest.raises(ca.CtxaugError, match="classes that the training data lacks: 'plane'"):
        load_generated(tmp_path, squares([0], classes=("boat",)))


def test_training_warns_of_images_that_were_kept_unconfirmed(gan, tmp_path, caplog):
    options = ca.GenerateSettings(keep_all=True)
    ca.generate(gan, tmp_path, 3, options, boxes=squares([1, 0, 1]), detector=SeesBoats())
    assert len(load_generated(tmp_path, squares([0]))) == 3
    assert "confirmed the labels of 2 images" in caplog.text


def test_a_share_of_nothing_is_refused(tmp_path):
    ca.save_dataset(squares([]), tmp_path)
    with pytest.raises(ca.CtxaugError, match="has no images"):
        load_generated(tmp_path, squares([0]))
    with pytest.raises(ca.CtxaugError, match="needs a generated data set"):
        ca.TrainDetectorSettings(generated_share=0.5)
