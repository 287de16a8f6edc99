from pathlib import Path

import pytest

import ctxaug_jax as ca

RECIPES = sorted((Path(__file__).parents[2] / "configs" / "experiments").glob("*.yaml"))


@pytest.mark.parametrize("path", RECIPES, ids=lambda path: path.stem)
def test_a_recipe_loads_with_the_detector_of_its_size(path):
    experiment = ca.load_experiment(path)
    assert (experiment.detector.network.neck == "resskip") == path.stem.endswith("_paper")
    baseline = ca.Arm() if path.stem == "unlabelled" else ca.Arm(placement="none")
    assert next(iter(experiment.arms.values())) == baseline


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("arms: {a: {steps: 5}, b: }", "arms.a.steps: no such setting"),
        ("arms: {a: {context: elsewhere}, b: }", "learns from its own images"),
        ("arms: {a: {control: enlarge}, b: }", "needs `placement: none`"),
        ("arms: {a: {control: remove_context}, b: }", "real objects are seen"),
        ("baselines: [nothing]", "'nothing' is not an arm"),
        ("seeds: [1, 1]", "seeds has a value twice"),
        ("detector: absent.yaml", "Can't read the recipe"),
        ("- a list", "grid.yaml"),
    ],
)
def test_a_grid_that_would_mislead_is_refused(tmp_path, text, message):
    (tmp_path / "grid.yaml").write_text(text)
    with pytest.raises(ca.CtxaugError, match=message):
        ca.load_experiment(tmp_path / "grid.yaml")
