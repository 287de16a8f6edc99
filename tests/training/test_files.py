from functools import partial
from pathlib import Path

import numpy as np
import pytest

from ctxaug_jax import CtxaugError, make_scenes, save_dataset
from ctxaug_jax.cli.main import main
from ctxaug_jax.core.settings import settings
from ctxaug_jax.runs.folder import open_run
from ctxaug_jax.training.model_files import load_model, save_model


@settings
class Card:
    classes: tuple[str, ...]


@pytest.fixture
def saved(tmp_path):
    weights = {"params": {"w": np.arange(6.0).reshape(2, 3).T}}
    save_model(tmp_path, "toy", Card(classes=("猫", "<b>")), weights)
    return tmp_path


def test_a_model_comes_back_whole(saved):
    card, variables = load_model(saved, "toy", Card)
    assert card.classes == ("猫", "<b>")
    assert variables["params"]["w"].tolist() == [[0, 3], [1, 4], [2, 5]]


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("model.json", b'"format_version": 1', b'"format_version": 2', "newer format 2"),
        ("model.json", b'"toy"', b'"detector"', "holds a detector model"),
        ("model.json", b"}", b"", "damaged"),
        ("model.json", b'"classes"', b'"kinds"', "classes: Field required"),
        ("model.safetensors", b"{", b"", "Can't read"),
    ],
)
def test_a_model_that_cannot_be_used_says_why(saved, name, old, new, message):
    (saved / name).write_bytes((saved / name).read_bytes().replace(old, new))
    with pytest.raises(CtxaugError, match=message):
        load_model(saved, "toy", Card)


def test_changed_settings_are_named(tmp_path):
    with open_run(tmp_path, {"settings": {"steps": 5, "drops": (1, 2)}}) as run:
        run.log({"step": 1})
    with (
        pytest.raises(CtxaugError, match=r": settings\.steps was 5 and is now 6\. "),
        open_run(tmp_path, {"settings": {"steps": 6, "drops": (1, 2)}}),
    ):
        pass
    with pytest.raises(CtxaugError, match="training is unfinished"):
        load_model(tmp_path, "toy", Card)


def test_another_url_is_refused_and_not_taken_for_a_local_folder(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(CtxaugError, match="only the folders of runs and models"):
        save_dataset(make_scenes(1), "gs://bucket/x", "coco")
    for url in ("s3://bucket/x", Path("s3://bucket/x")):
        for write in (
            open_run(url, {}).__enter__,
            partial(save_model, url, "toy", Card(classes=()), {}),
            partial(save_dataset, make_scenes(1), url, "coco"),
        ):
            with pytest.raises(CtxaugError, match=":// paths are not supported"):
                write()
    assert main(["convert", "data", "--out=gs://bucket/x", "--format", "coco"]) == 1
    assert "gs:// paths" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_two_runs_cannot_share_a_folder(tmp_path):
    with open_run(tmp_path, {}), pytest.raises(CtxaugError, match="Another run"):
        open_run(tmp_path, {}).__enter__()


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "thesis.tex").write_text("Chapter 1")
    with pytest.raises(CtxaugError, match="holds other files"), open_run(tmp_path, {}):
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_a_run_of_a_newer_format_is_refused(tmp_path):
    with open_run(tmp_path, {}) as run:
        run.log({"step": 1})
    (tmp_path / "run.json").write_text('{"format_version": 99}')
    with pytest.raises(CtxaugError, match="newer format 99"), open_run(tmp_path, {}):
        pass
