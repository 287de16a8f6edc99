import subprocess
import sys

import cv2
import jax.numpy as jnp
import numpy as np
import pytest

from ctxaug_jax.cli.main import COMMANDS, main


def test_help_lists_the_commands_and_imports_nothing_heavy():
    program = (
        "import atexit, sys; from ctxaug_jax.cli.main import main;"
        "atexit.register(lambda: print({'jax', 'numpy', 'tyro'} & set(sys.modules))); main([])"
    )
    shown = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout
    assert all(command in shown for command in COMMANDS)
    assert shown.endswith("set()\n")


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert f"ctxaug {command}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("recipe", "flags", "message"),
    [
        ("stpes: 3", [], "recipe.yaml: stpes: no such setting"),
        ("crop: {size: 3}", [], "crop.size: Input should be greater than or equal to 32"),
        ("steps: [", [], "recipe.yaml is not valid YAML"),
        ("\ufeffsteps: 3\r\n", ["--steps", "0"], "steps: Input should be greater than 0"),
        ("", ["--crop.size", "3"], "size: Input should be greater than or equal to 32"),
    ],
)
def test_wrong_settings_are_named(tmp_path, capsys, recipe, flags, message):
    path = tmp_path / "recipe.yaml"
    path.write_text(recipe, encoding="utf-8")
    assert main(["train-context", "data", "--out", "model", "--config", str(path), *flags]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    "allocate",
    [
        lambda: np.empty(2**60, np.uint8),
        lambda: cv2.resize(np.zeros((1, 1, 4)), (2**24, 2**24)),
        lambda: jnp.zeros(2**48, "uint8").block_until_ready(),
    ],
)
def test_running_out_of_memory_is_one_line(allocate, monkeypatch, capsys):
    monkeypatch.setattr("ctxaug_jax.cli.inspect.load_dataset", lambda *_, **__: allocate())
    assert main(["inspect", "data"]) == 1
    assert capsys.readouterr().err == "error: There is not enough memory for this job.\n"
