"""DINOv2 (Oquab et al., 2023), for inference: a feature for each patch of a square image."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.networks.backend import compute_dtype
from ctxaug_jax.networks.pretrained import read_tensors
from ctxaug_jax.networks.resnet import normalise

PATCH = 14
_HEAD_WIDTH = 64
_LAYERS = {
    "norm1": "norm1",
    "query": "attention.attention.query",
    "key": "attention.attention.key",
    "value": "attention.attention.value",
    "merge": "attention.output.dense",
    "norm2": "norm2",
    "widen": "mlp.fc1",
    "narrow": "mlp.fc2",
}


def load_dinov2(source: str) -> dict[str, Any]:
    """Read a Hugging Face model, or a `.safetensors` file with the names that it has."""
    tensors = read_tensors(source)

    def affine(name: str) -> tuple[np.ndarray, np.ndarray]:
        return np.ascontiguousarray(tensors[f"{name}.weight"].T), tensors[f"{name}.bias"]

    def block(prefix: str) -> dict[str, Any]:
        layers = {short: affine(prefix + name) for short, name in _LAYERS.items()}
        for short, name in [("merge", "layer_scale1"), ("narrow", "layer_scale2")]:
            layers[short] = tuple(x * tensors[f"{prefix}{name}.lambda1"] for x in layers[short])
        return layers

    try:
        kernel, bias = affine("embeddings.patch_embeddings.projection")
        positions = tensors["embeddings.position_embeddings"][0]
        depth = sum(name.endswith(".norm1.weight") for name in tensors)
        weights = {
            "embed": (kernel.reshape(3 * PATCH**2, -1), bias),
            "class": tensors["embeddings.cls_token"][0] + positions[:1],
            "positions": positions[1:],
            "blocks": [block(f"encoder.layer.{number}.") for number in range(depth)],
            "norm": affine("layernorm"),
        }
    except (KeyError, ValueError) as error:
        raise CtxaugError(f"{source} is not a DINOv2: {error} is missing or wrong.") from error
    return jax.device_put(jax.tree.map(lambda x: x.astype(compute_dtype()), weights))


def _dense(x: Array, layer: tuple[Array, Array]) -> Array:
    return x @ layer[0] + layer[1][None]


def _norm(x: Array, layer: tuple[Array, Array]) -> Array:
    return jax.nn.standardize(x, epsilon=1e-6) * layer[0][None] + layer[1][None]


@jax.jit
def patch_features(
    weights: dict[str, Any], pixels: UInt8[Array, "side side 3"]
) -> Float[Array, "cells cells width"]:
    cells = len(pixels) // PATCH
    patches = normalise(pixels).reshape(cells, PATCH, cells, PATCH, 3).transpose(0, 2, 3, 1, 4)
    x = _dense(patches.reshape(cells**2, -1), weights["embed"])
    trained = round(len(weights["positions"]) ** 0.5)
    grid = weights["positions"].reshape(trained, trained, -1)
    grid = jax.image.resize(grid, (cells, cells, x.shape[1]), "cubic", antialias=False)
    x = jnp.concatenate([weights["class"], x + grid.reshape(x.shape)])
    for block in weights["blocks"]:
        y = _norm(x, block["norm1"])
        q, k, v = (
            _dense(y, block[name]).reshape(len(x), -1, _HEAD_WIDTH).swapaxes(0, 1)
            for name in ("query", "key", "value")
        )
        attended = jax.nn.softmax(q @ k.swapaxes(1, 2) * _HEAD_WIDTH**-0.5) @ v
        x += _dense(attended.swapaxes(0, 1).reshape(x.shape), block["merge"])
        hidden = jax.nn.gelu(_dense(_norm(x, block["norm2"]), block["widen"]))
        x += _dense(hidden, block["narrow"])
    return _norm(x, weights["norm"])[1:].reshape(cells, cells, -1).astype(jnp.float32)
