"""What the PyTorch baselines share: how they run, and weights to and from Flax's layout."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
PLACE = {"device": DEVICE, "memory_format": torch.channels_last}

_STATISTICS = {"running_mean": "mean", "running_var": "var"}


@dataclass(frozen=True)
class Mode:
    """One way to run a baseline."""

    dtype: torch.dtype
    compiled: bool = False

    def __str__(self) -> str:
        way = "compiled" if self.compiled else "eager"
        return f"PyTorch {torch.__version__} on {DEVICE}, {way}, {self.dtype}, channels-last."

    def autocast(self) -> torch.autocast:
        return torch.autocast(DEVICE, torch.bfloat16, enabled=self.dtype == torch.bfloat16)

    def compile(self, function: Callable) -> Callable:
        """With CUDA graphs, which these small networks gain most from."""
        return torch.compile(function, mode="reduce-overhead") if self.compiled else function

    def repeat(self, count: int) -> Iterator[int]:
        """Count steps, and tell the CUDA graphs that each may overwrite the last one's outputs."""
        for step in range(count):
            if self.compiled:
                torch.compiler.cudagraph_mark_step_begin()
            yield step


MODES = {
    "float32": Mode(torch.float32),
    "bfloat16": Mode(torch.bfloat16),
    "compiled": Mode(torch.bfloat16, compiled=True),
}


def modes_here() -> list[str]:
    """The modes worth timing. A CPU that has to emulate bfloat16 is ten times slower in it."""
    if DEVICE == "cuda":
        return ["bfloat16", "compiled"]
    return ["float32", "bfloat16"] if torch.ops.mkldnn._is_mkldnn_bf16_supported() else ["float32"]


def prepare(mode: str) -> Mode:
    """Set PyTorch up for speed."""
    torch.backends.cudnn.benchmark = True
    torch.set_flush_denormal(True)
    if DEVICE == "cuda":
        torch.set_float32_matmul_precision("high")
    return MODES[mode]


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
