"""What the PyTorch baselines share: where they run, and weights to and from Flax's layout."""

import re
from collections.abc import Mapping

import numpy as np
import torch
from torch import nn

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
PLACE = {"device": DEVICE, "memory_format": torch.channels_last}

_STATISTICS = {"running_mean": "mean", "running_var": "var"}


def prepare() -> str:
    """Set PyTorch up for speed, and say how it runs."""
    torch.backends.cudnn.benchmark = True
    torch.set_flush_denormal(True)
    kind = "bfloat16 autocast" if DEVICE == "cuda" else "float32"
    return f"PyTorch {torch.__version__} on {DEVICE}, eager, {kind}, channels-last."


def autocast() -> torch.autocast:
    return torch.autocast(DEVICE, torch.bfloat16, enabled=DEVICE == "cuda")


def _views(network: nn.Module) -> dict[str, torch.Tensor]:
    """The network's own tensors, under their names and with their axes in `model.safetensors`."""
    views = {}
    for key, tensor in network.state_dict().items():
        *modules, leaf = re.sub(r"\.(\d)", r"\1", key).split(".")
        if leaf in _STATISTICS:
            views["/".join(["batch_stats", *modules, _STATISTICS[leaf]])] = tensor
        elif leaf == "weight" and tensor.ndim > 1:
            axes = (2, 3, 1, 0) if tensor.ndim == 4 else (1, 0)
            views["/".join(["params", *modules, "kernel"])] = tensor.permute(axes)
        elif leaf != "num_batches_tracked":
            views["/".join(["params", *modules, "scale" if leaf == "weight" else leaf])] = tensor
    return views


def load_flax(network: nn.Module, tensors: Mapping[str, np.ndarray]) -> None:
    """Take the weights of a `model.safetensors`."""
    views = _views(network)
    if strays := views.keys() ^ tensors.keys():
        raise KeyError(f"Only one side has {sorted(strays)}.")
    for name, view in views.items():
        view.copy_(torch.tensor(np.asarray(tensors[name])).reshape(view.shape))


def as_flax(network: nn.Module, like: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The weights as the tensors of a `model.safetensors`, in the shapes that `like` has."""
    views = _views(network).items()
    return {name: view.cpu().numpy().reshape(like[name].shape).copy() for name, view in views}
