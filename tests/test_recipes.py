from pathlib import Path

import pytest

import ctxaug_jax as ca
from ctxaug_jax.cli.main import main

CONFIGS = Path(__file__).parents[1] / "configs"


@pytest.mark.parametrize("name", ["detector_paper", "configs/detector_paper.yaml"])
def test_a_shipped_recipe_is_found_from_anywhere_unless_the_user_has_that_file(
    name, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    assert ca.load_settings(ca.TrainDetectorSettings, name).network.neck == "resskip"
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("steps: 7")
    assert ca.load_settings(ca.TrainDetectorSettings, name).steps == 7


def test_a_file_that_is_only_named_like_one_is_missing(tmp_path):
    with pytest.raises(ca.CtxaugError, match="ctxaug recipes"):
        ca.load_settings(ca.TrainDetectorSettings, tmp_path / "detector_paper.yaml")


def test_each_recipe_is_listed_with_a_sentence_and_a_printed_one_works(tmp_path, capsys):
    assert main(["recipes"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == len(list(CONFIGS.rglob("*.yaml")))
    assert all(line.endswith((".", "?")) for line in lines)
    assert main(["recipes", "experiments/table2_paper"]) == 0
    (tmp_path / "mine.yaml").write_text(capsys.readouterr().out)
    mine = ca.load_experiment(tmp_path / "mine.yaml")
    assert mine == ca.load_experiment("experiments/table2_paper")
    assert mine.detector.network.neck == "resskip"


def test_a_map_is_laid_over_the_recipe_that_it_is_based_on(tmp_path):
    (tmp_path / "base.yaml").write_text("{based_on: detector_paper, steps: 7}")
    (tmp_path / "mine.yaml").write_text("{based_on: base.yaml, network: {size: 99}}")
    mine = ca.load_settings(ca.TrainDetectorSettings, tmp_path / "mine.yaml")
    assert (mine.steps, mine.network.size, mine.network.neck) == (7, 99, "resskip")
    (tmp_path / "base.yaml").write_text("{based_on: mine.yaml}")
    with pytest.raises(ca.CtxaugError, match="based on itself"):
        ca.load_settings(ca.TrainDetectorSettings, tmp_path / "mine.yaml")


def test_an_experiment_changes_one_setting_of_its_bases_detector(tmp_path):
    (tmp_path / "e.yaml").write_text("{based_on: experiments/table1_paper, detector: {steps: 7}}")
    detector = ca.load_experiment(tmp_path / "e.yaml").detector
    assert (detector.steps, detector.network.neck) == (7, "resskip")
