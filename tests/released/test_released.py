"""What each release stored still opens. Its folder has tiny models, and what they gave then."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest
import safetensors.numpy

import ctxaug_jax as ca
from ctxaug_jax.experiments.trial import Trial, load_detections
from ctxaug_jax.training.step import TrainState
from ctxaug_jax.workflows import paste_sources as pasting

pytestmark = pytest.mark.usefixtures("quick_compiles")


@pytest.fixture(params=["0.1.0"])
def expected(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / request.param, tmp_path / "copy"))
    return safetensors.numpy.load_file("expected.safetensors")


def test_models_and_tables_give_what_they_gave(expected):
    data = ca.load_dataset("data")
    scores = ca.load_context_model("context").score(data[0].image, data[0].boxes)
    np.testing.assert_allclose(scores, expected["context"], atol=1e-4)
    found = ca.load_detector("detector").detect(data[0].image)
    np.testing.assert_allclose(found.scores[:3], expected["scores"], atol=1e-4)
    np.testing.assert_allclose(found.boxes[:3], expected["boxes"], atol=1e-2)
    gan = ca.load_gan("gan")
    np.testing.assert_allclose(gan.draw(gan.layouts).astype(int), expected["drawn"], atol=1)
    table = ca.Placements.load("placements.safetensors")
    np.testing.assert_array_equal(table.scores, expected["placed"])
    paste = ca.CopyPaste.fit(data, placements=table)
    assert any(paste(sample, np.random.default_rng(0)).pasted.any() for sample in data)


def test_an_experiments_detections_open(expected):
    first, second = load_detections(Trial(1.0, 0, None, "none"), Path("experiment"))
    assert (first.boxes.tolist(), first.labels.tolist()) == ([[1, 2, 30, 40], [5, 5, 9, 9]], [2, 0])
    assert (first.scores.tolist(), len(second.scores)) == ([0.75, 0.5], 0)


def test_an_output_folder_is_known_by_its_manifest_and_replaced_only_if_unedited(expected):
    data = ca.load_dataset("data")
    shutil.copytree("output", "edited")
    Path("edited/annotations.json").write_text("{}")
    with pytest.raises(ca.CtxaugError, match="has been edited"):
        ca.save_dataset(data, "edited")
    assert len(ca.load_dataset("output")) == 1
    ca.save_dataset(data, "output")
    assert len(ca.load_dataset("output")) == 4


def test_checkpoints_keep_the_keys_that_they_were_stored_under():
    leaves = jax.tree.leaves_with_path(TrainState(0, 1, 2, 3, 4))
    names = [path[0].name for path, _ in leaves]
    assert names == ["step", "params", "others", "opt_state", "average"]


def test_a_new_image_size_or_box_count_compiles_nothing(expected, caplog):
    context, detector = ca.load_context_model("context"), ca.load_detector("detector")
    jax.clear_caches()

    def compilations(size, boxes):
        caplog.clear()
        with jax.log_compiles():
            context.score(np.zeros((*size, 3), np.uint8), np.tile([1, 2, 20, 30], (boxes, 1)))
            detector.detect(np.zeros((*size, 3), np.uint8))
        return caplog.text.count("Compiling")

    assert compilations((40, 50), 1) > 0
    assert compilations((333, 77), 45) == 0


def test_a_run_goes_on_from_its_checkpoint(expected, caplog):
    caplog.set_level("INFO", "ctxaug_jax")
    before = safetensors.numpy.load_file("detector/model.safetensors")
    settings = ca.load_settings(ca.TrainDetectorSettings, "recipe.yaml")
    assert not ca.load_detector("detector").network.bfloat16_backbone
    resumed = ca.train_detector(ca.load_dataset("data"), "detector", settings)
    assert "Resumed from step 2 of 3" in caplog.text
    assert not resumed.network.bfloat16_backbone
    for name, weights in safetensors.numpy.load_file("detector/model.safetensors").items():
        np.testing.assert_allclose(weights, before[name], atol=1e-4)


def test_a_run_that_got_context_placement_by_default_keeps_it(expected, monkeypatch, caplog):
    caplog.set_level("INFO", "ctxaug_jax")
    path = Path("detector/run.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"placements": None}))
    monkeypatch.setattr(pasting, "_fit_model", lambda *_: ca.load_context_model("context"))
    settings = replace(ca.load_settings(ca.TrainDetectorSettings, "recipe.yaml"), placements=None)
    ca.train_detector(data := ca.load_dataset("data"), "detector", settings)
    assert "Resumed from step 2 of 3" in caplog.text
    with pytest.raises(ca.CtxaugError, match="placement was 'context' and is now 'random'"):
        ca.train_detector(data, "detector", replace(settings, placement="random"))


@pytest.mark.parametrize(
    ("folder", "load"),
    [("context", ca.load_context_model), ("detector", ca.load_detector), ("gan", ca.load_gan)],
)
def test_weights_that_are_not_for_the_listed_classes_are_refused(expected, folder, load):
    path = Path(folder, "model.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"classes": ["boat", "car"]}))
    with pytest.raises(ca.CtxaugError, match="weights don't fit"):
        load(folder)
