import json

from ctxaug_jax.evaluation.detections import Difference
from ctxaug_jax.experiments.report import verdicts, write_report
from ctxaug_jax.experiments.results import ArmResult, Results


def results_with(differences):
    arms = [
        ArmResult(name, 1.0, 0.5, {0: 0.5}, {"$a|<b>": 0.5}, {"none": difference})
        for name, difference in differences.items()
    ]
    return Results("voc", 30, 10, "the split val", 0, False, 4, 6, arms)


def test_the_verdict_follows_the_interval_and_not_the_mean():
    differences = {
        "a": Difference(0.02, (0.01, 0.03), 3),
        "b": Difference(0.05, (-0.01, 0.11), 3),
        "c": Difference(-0.02, (-0.03, -0.01), 3),
        "d": Difference(0.09, None, 1),
    }
    assert list(verdicts(results_with(differences))) == [
        "a against none: better, +2.0 mAP (95% interval +1.0 to +3.0, 3 seeds).",
        "b against none: within noise, +5.0 mAP (95% interval -1.0 to +11.0, 3 seeds).",
        "c against none: worse, -2.0 mAP (95% interval -3.0 to -1.0, 3 seeds).",
        "d against none: +9.0 mAP on one seed, which can't be told from noise.",
    ]


def test_names_stay_text(tmp_path):
    write_report(results_with({"$\\oops$\n": Difference(0.0, (-0.1, 0.1), 2)}), tmp_path)
    assert r"| \$a\|\<b\> | 50.0 |" in (tmp_path / "results.md").read_text().splitlines()
    [arm] = json.loads((tmp_path / "results.json").read_bytes())["arms"]
    assert arm["arm"] == "$\\oops$\n"
    assert (tmp_path / "results.png").read_bytes().startswith(b"\x89PNG")
