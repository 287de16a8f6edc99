"""ResNets in timm's naming, made and run with NumPy alone: an oracle for ours."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def random_timm_resnet(blocks, bottleneck, width, seed=0):
    rng, tensors = np.random.default_rng(seed), {}

    def add(conv, norm, inputs, outputs, size):
        shape = (outputs, inputs, size, size)
        tensors[f"{conv}.weight"] = rng.normal(0, (1.5 / inputs) ** 0.5 / size, shape)
        for name in ("weight", "running_var"):
            tensors[f"{norm}.{name}"] = rng.uniform(0.8, 1.2, outputs)
        for name in ("bias", "running_mean"):
            tensors[f"{norm}.{name}"] = rng.normal(0, 0.1, outputs)

    add("conv1", "bn1", 3, width, 7)
    channels = width
    for stage, count in enumerate(blocks):
        inner = width * 2**stage
        layers = [(inner, 1), (inner, 3), (4 * inner, 1)] if bottleneck else [(inner, 3)] * 2
        for number in range(count):
            block, entering = f"layer{stage + 1}.{number}", channels
            for n, (outputs, size) in enumerate(layers, 1):
                add(f"{block}.conv{n}", f"{block}.bn{n}", channels, outputs, size)
                channels = outputs
            if entering != channels:
                add(f"{block}.downsample.0", f"{block}.downsample.1", entering, channels, 1)
    return {name: tensor.astype(np.float32) for name, tensor in tensors.items()}


def windows(x, size, stride, fill=0.0):
    padding = [(0, 0), (size // 2,) * 2, (size // 2,) * 2, (0, 0)]
    padded = np.pad(x, padding, constant_values=fill)
    return sliding_window_view(padded, (size, size), axis=(1, 2))[:, ::stride, ::stride]


def conv2d(x, weight, stride):
    """`weight` is (outputs, inputs, size, size), as in PyTorch."""
    return np.tensordot(windows(x, weight.shape[-1], stride), weight, axes=[(3, 4, 5), (1, 2, 3)])


def run_timm_resnet(tensors, x):
    def layer(x, conv, norm, stride=1):
        x = conv2d(x, tensors[f"{conv}.weight"], stride) - tensors[f"{norm}.running_mean"]
        x = x / np.sqrt(tensors[f"{norm}.running_var"] + 1e-5)
        return x * tensors[f"{norm}.weight"] + tensors[f"{norm}.bias"]

    x = np.maximum(layer(x.astype(np.float64), "conv1", "bn1", 2), 0)
    x = windows(x, 3, 2, -np.inf).max((4, 5))
    depth, strided = (3, 2) if "layer1.0.conv3.weight" in tensors else (2, 1)
    for block in sorted({name[:8] for name in tensors if name.startswith("layer")}):
        stride, y = 2 if block.endswith(".0") and block != "layer1.0" else 1, x
        for n in range(1, depth + 1):
            y = layer(y, f"{block}.conv{n}", f"{block}.bn{n}", stride if n == strided else 1)
            y = np.maximum(y, 0) if n < depth else y
        if f"{block}.downsample.0.weight" in tensors:
            x = layer(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        x = np.maximum(x + y, 0)
    return x
