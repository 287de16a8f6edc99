"""A small DINOv2 under the names that Hugging Face's files have."""

import numpy as np


def random_dinov2(depth, width=64, grid=4, seed=0):
    rng, tensors = np.random.default_rng(seed), {}

    def add(name, *shape):
        spread = np.prod(shape[1:]) ** -0.5
        weight = rng.normal(0, spread, shape) if shape[1:] else rng.uniform(0.8, 1.2, shape)
        tensors[f"{name}.weight"], tensors[f"{name}.bias"] = weight, rng.normal(0, 0.1, shape[0])

    add("embeddings.patch_embeddings.projection", width, 3, 14, 14)
    add("layernorm", width)
    tensors["embeddings.cls_token"] = rng.normal(0, 0.1, (1, 1, width))
    tensors["embeddings.position_embeddings"] = rng.normal(0, 0.1, (1, 1 + grid**2, width))
    for layer in (f"encoder.layer.{number}" for number in range(depth)):
        for name in ("attention.query", "attention.key", "attention.value", "output.dense"):
            add(f"{layer}.attention.{name}", width, width)
        add(f"{layer}.mlp.fc1", 4 * width, width)
        add(f"{layer}.mlp.fc2", width, 4 * width)
        for number in (1, 2):
            add(f"{layer}.norm{number}", width)
            tensors[f"{layer}.layer_scale{number}.lambda1"] = rng.uniform(0.1, 0.4, width)
    return {name: tensor.astype(np.float32) for name, tensor in tensors.items()}
