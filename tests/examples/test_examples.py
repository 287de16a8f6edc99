import re
import runpy
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.detector.tiny import write_tiny_job

EXAMPLES = Path(__file__).parents[2] / "examples"


def numbers(word, text):
    return [float(value) for value in re.findall(rf"{word} ([\d.]+)", text)]


@pytest.mark.device
def test_the_jit_script_learns_to_find_objects(tmp_path, tiny_backbone, capsys):
    network = {"size": 96, "width": 24, "scales": [0.1, 0.2, 0.4]}
    whole = {"zoom_out": 1, "min_crop": 1, "colour": 0}
    job = write_tiny_job(tmp_path, tiny_backbone, steps=200, network=network, classical=whole)
    runpy.run_path(str(EXAMPLES / "train_jit.py"))["main"](*job)
    assert numbers("mAP on the training images", capsys.readouterr().out)[0] > 0.5


def test_the_pmap_script_lowers_blitznets_loss(tmp_path, tiny_backbone, capsys):
    network = {"size": 64, "width": 4, "neck": "resskip", "first_stage": 4, "scales": [0.3, 0.6]}
    job = write_tiny_job(tmp_path, tiny_backbone, steps=61, network=network, learning_rate=0.01)
    runpy.run_path(str(EXAMPLES / "train_pmap.py"))["main"](*job)
    losses = numbers("loss", capsys.readouterr().out)
    assert max(losses[-3:]) < 0.8 * losses[0]


@pytest.mark.skipif(find_spec("torch") is None, reason="PyTorch is not installed")
def test_a_pytorch_loader_pastes_anew_each_epoch_without_jax(tmp_path, tiny_backbone):
    data, _ = write_tiny_job(tmp_path, tiny_backbone)
    command = [sys.executable, "-X", "importtime", EXAMPLES / "torch_dataloader.py", data]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert numbers("images", done.stdout) == [10, 10]
    first, second = numbers("area", done.stdout)  # counts can be equal by chance
    assert 0 < first != second > 0
    assert not re.search(r"\| +jax$", done.stderr, re.MULTILINE)
