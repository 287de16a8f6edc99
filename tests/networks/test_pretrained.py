import jax
import numpy as np
import pytest
import safetensors.numpy

from ctxaug_jax import CtxaugError
from ctxaug_jax.networks.pretrained import load_backbone
from ctxaug_jax.networks.resnet import Architecture, ResNet, first_stages
from tests.timm_resnet import random_timm_resnet, run_timm_resnet


@pytest.mark.parametrize("bottleneck", [False, True])
def test_loaded_weights_give_the_output_of_an_independent_resnet(tmp_path, bottleneck):
    tensors = random_timm_resnet((2, 1, 2, 1), bottleneck, width=8)
    safetensors.numpy.save_file(tensors, tmp_path / "net.safetensors")
    architecture, variables = load_backbone(str(tmp_path / "net.safetensors"))
    assert architecture == Architecture((2, 1, 2, 1), bottleneck, 8)
    x = np.random.default_rng(0).normal(size=(2, 45, 70, 3)).astype(np.float32)
    maps = jax.jit(ResNet(architecture).apply)(variables, x)
    np.testing.assert_allclose(maps["stage4"], run_timm_resnet(tensors, x), atol=1e-3)


def test_frozen_parts_keep_their_batch_statistics(tiny_backbone):
    architecture, variables = load_backbone(tiny_backbone)
    network = ResNet(architecture, frozen=first_stages(2))
    x = np.random.default_rng(0).normal(size=(2, 32, 32, 3)).astype(np.float32)
    _, after = jax.jit(lambda v, x: network.apply(v, x, True, mutable="batch_stats"))(variables, x)
    same = jax.tree.map(np.array_equal, variables["batch_stats"], after["batch_stats"])
    moved = {name for name, part in same.items() if not jax.tree.all(part)}
    assert moved == {"stage3_block0", "stage4_block0"}


def test_no_network_and_no_file_is_an_error():
    with pytest.raises(CtxaugError, match=r"'nobody/resnet0' from Hugging Face.*safetensors"):
        load_backbone("nobody/resnet0")


def test_unusable_files_are_named(tmp_path):
    path = tmp_path / "net.safetensors"
    with pytest.raises(CtxaugError, match="Can't read the weights"):
        load_backbone(str(path))
    path.write_text("<html>Please sign in</html>")
    with pytest.raises(CtxaugError, match="Can't read the weights"):
        load_backbone(str(path))
    tensors = random_timm_resnet((1, 1, 1, 1), bottleneck=False, width=8)
    tensors["layer2.0.conv2.weight"] = np.zeros((16, 4, 3, 3), np.float32)
    safetensors.numpy.save_file(tensors, path)
    with pytest.raises(CtxaugError, match=r"not a plain ResNet.*layer2\.0\.conv2\.weight"):
        load_backbone(str(path))


def test_weights_that_would_be_used_only_in_part_are_refused(tmp_path):
    tensors = random_timm_resnet((1, 1, 1, 1), bottleneck=False, width=8)
    tensors["layer1.0.se.fc1.weight"] = np.zeros((2, 8, 1, 1), np.float32)
    safetensors.numpy.save_file(tensors, path := tmp_path / "seresnet.safetensors")
    with pytest.raises(CtxaugError, match=r"1 more tensors, such as layer1\.0\.se\.fc1"):
        load_backbone(str(path))


def test_a_download_that_breaks_off_is_explained(monkeypatch):
    def break_off(*arguments):
        raise Exception("the connection closed")  # The client's own are no OSErrors either.

    monkeypatch.setattr("huggingface_hub.hf_hub_download", break_off)
    with pytest.raises(CtxaugError, match="Check the name and the network"):
        load_backbone("nobody/nothing")
