"""The PyTorch run of the CPU recipe follows ours, from the first weights to the model folder."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import ctxaug_jax as ca
from tests.timm_resnet import random_timm_resnet

pytest.importorskip("torch")

pytestmark = pytest.mark.usefixtures("quick_compiles")

SCRIPTS = Path(__file__).parents[2] / "scripts"


def test_three_steps_move_the_weights_as_ours_do(tmp_path, monkeypatch):
    backbone = str(tmp_path / "backbone.safetensors")
    safetensors.numpy.save_file(
        random_timm_resnet((1, 1, 1, 1), bottleneck=True, width=4), backbone
    )
    ca.save_dataset(ca.make_scenes(8), tmp_path / "data", "coco")
    train = runpy.run_path(str(SCRIPTS / "baselines" / "train_torch_detector.py"))["main"]
    train(str(tmp_path / "data"), out=tmp_path / "theirs", steps=3, batch_size=2, backbone=backbone)
    settings = ca.TrainDetectorSettings(steps=3, batch_size=2, backbone=backbone, placement="none")
    ours = ca.train_detector(ca.load_dataset(tmp_path / "data"), tmp_path / "ours", settings)

    def hidden_kernel(variables):
        return np.ravel(variables["params"]["neck"]["head"]["hidden"]["conv"]["kernel"])

    first = hidden_kernel(ca.init_detector(3, settings)[1].variables)
    moved = hidden_kernel(ours.variables) - first
    theirs = hidden_kernel(ca.load_detector(tmp_path / "theirs").variables) - first
    assert np.linalg.norm(theirs - moved) < 0.2 * np.linalg.norm(moved)
