import re
from pathlib import Path

from ctxaug_jax import load_dataset
from ctxaug_jax.cli.main import main


def test_learned_placement_obeys_the_rules_and_random_placement_does_not(tmp_path, capsys):
    assert main(["demo", "--out", str(tmp_path / "demo")]) == 0
    printed = capsys.readouterr().out
    learned, at_random = map(float, re.findall(r"(\d+\.\d)%", printed))
    assert learned >= 90
    assert at_random < 50
    assert Path(printed.split("Report: ")[1].strip()).is_file()
    assert len(load_dataset(tmp_path / "demo")) > 450
