import math

import numpy as np
import pytest
import safetensors.numpy

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.networks.dinov2 import load_dinov2, patch_features
from tests.hub_dinov2 import random_dinov2


def reference(tensors, pixels):
    """The published network, a patch and a head at a time, at the size it was trained for."""

    def linear(name, x):
        weight = tensors[f"{name}.weight"]
        return x @ weight.reshape(len(weight), -1).T + tensors[f"{name}.bias"]

    def norm(name, x):
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-6)
        return x * tensors[f"{name}.weight"] + tensors[f"{name}.bias"]

    image = ((pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(2, 0, 1)
    starts = range(0, len(pixels), 14)
    patches = np.array([image[:, i : i + 14, j : j + 14].ravel() for i in starts for j in starts])
    x = linear("embeddings.patch_embeddings.projection", patches)
    x = np.vstack([tensors["embeddings.cls_token"][0], x])
    x += tensors["embeddings.position_embeddings"][0]
    for layer in ("encoder.layer.0", "encoder.layer.1"):
        y = norm(f"{layer}.norm1", x)
        parts = [linear(f"{layer}.attention.attention.{n}", y) for n in ("query", "key", "value")]
        heads = []
        for q, k, v in zip(*(np.split(part, 2, axis=1) for part in parts), strict=True):
            weights = np.exp(q @ k.T / 8)
            heads.append(weights / weights.sum(1, keepdims=True) @ v)
        y = linear(f"{layer}.attention.output.dense", np.hstack(heads))
        x += y * tensors[f"{layer}.layer_scale1.lambda1"]
        y = linear(f"{layer}.mlp.fc1", norm(f"{layer}.norm2", x))
        y = linear(f"{layer}.mlp.fc2", y * (1 + np.vectorize(math.erf)(y / 2**0.5)) / 2)
        x += y * tensors[f"{layer}.layer_scale2.lambda1"]
    return norm("layernorm", x)[1:].reshape(len(starts), len(starts), -1)


def test_features_match_a_plain_implementation(tmp_path):
    tensors, path = random_dinov2(depth=2, width=128), tmp_path / "model.safetensors"
    safetensors.numpy.save_file(tensors, path)
    pixels = np.random.default_rng(0).integers(0, 256, (56, 56, 3), np.uint8)
    features = patch_features(load_dinov2(str(path)), pixels)
    np.testing.assert_allclose(features, reference(tensors, pixels), atol=2e-3)


def test_another_kind_of_network_is_refused(tiny_backbone):
    with pytest.raises(CtxaugError, match="is not a DINOv2"):
        load_dinov2(tiny_backbone)
