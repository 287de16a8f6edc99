import re
from dataclasses import replace

import jax
import numpy as np
import pytest
import safetensors.numpy

import ctxaug_jax as ca
from ctxaug_jax.detector.training import make_network
from ctxaug_jax.networks import backend
from ctxaug_jax.networks.pretrained import load_backbone
from ctxaug_jax.networks.resnet import ResNet
from tests.timm_resnet import random_timm_resnet, run_timm_resnet

pytestmark = pytest.mark.skipif(not backend.on_cpu(), reason="Accelerators always use bfloat16.")


@pytest.fixture(autouse=True)
def bfloat16_cpu(monkeypatch):
    """XLA emulates the instructions on a processor that lacks them."""
    monkeypatch.setattr(backend, "cpu_has_bfloat16", lambda: True)


def bfloat16_products(function, *arguments):
    text = jax.jit(lambda *given: function(*given)).lower(*arguments).as_text()
    return re.findall(r"dot_general.*xbf16>\) -> tensor<[\dx]+(\w+)>", text)


def test_products_sum_in_float32_and_features_stay_near_an_independent_resnets(tmp_path):
    tensors = random_timm_resnet((1, 1, 1, 1), bottleneck=True, width=32)
    safetensors.numpy.save_file(tensors, tmp_path / "net.safetensors")
    architecture, variables = load_backbone(str(tmp_path / "net.safetensors"))
    x = np.random.default_rng(0).normal(size=(2, 64, 64, 3)).astype(np.float32)
    apply = ResNet(architecture, bfloat16=True).apply
    # Four layers in each of four blocks, less the first block's Winograd convolution.
    assert bfloat16_products(apply, variables, x) == ["f32"] * 15
    ours, theirs = jax.jit(apply)(variables, x)["stage4"], run_timm_resnet(tensors, x)
    assert ours.dtype == np.float32
    assert np.linalg.norm(ours - theirs) < 0.02 * np.linalg.norm(theirs)


def test_only_a_frozen_backbone_on_such_a_cpu_uses_it(tiny_backbone, tmp_path, monkeypatch):
    def uses_it(detector):
        images = np.zeros((1, 64, 64, 3), np.uint8)
        return bool(bfloat16_products(detector.network.apply, detector.variables, images))

    shape = ca.NetworkSettings(size=64, width=8, first_stage=3, scales=(0.2,))
    settings = ca.DetectorSettings(backbone=tiny_backbone, network=shape)
    network, state = ca.init_detector(1, settings)
    ca.Detector(network, state.variables, ["cat"], [1]).save(tmp_path)
    assert uses_it(stored := ca.load_detector(tmp_path))
    for change in ({"frozen_stages": 3}, {"bfloat16_backbone": False}):
        other = make_network(1, network.architecture, replace(settings, **change))
        assert not uses_it(ca.Detector(other, state.variables, ["cat"], [1]))
    with ca.precision("float32"):
        assert not uses_it(stored)
    monkeypatch.setattr(backend, "cpu_has_bfloat16", lambda: False)
    assert not uses_it(stored)
