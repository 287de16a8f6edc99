"""The paper's context model in PyTorch, ResNet-50 at 300 pixels: scoring 200 boxes, and training.

Cutting and masking the crops is left out, in PyTorch's favour.
"""

import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from .resnet_torch import ResNet
from .torch_tools import DEVICE, PLACE, prepare

BOXES, SIZE, CLASSES = 200, 300, 20


class CropNetwork(nn.Module):
    """Maps crops to the logits of each class and of the background."""

    def __init__(self, classes: int, backbone: ResNet) -> None:
        super().__init__()
        self.backbone = backbone
        self.head = nn.Linear(32 * backbone.stem.conv.out_channels, classes + 1)

    def forward(self, crops: Tensor) -> Tensor:
        return self.head(self.backbone(crops)[-1].mean((2, 3)))


def crops(inputs: Path, mode_name: str) -> tuple[str, Callable[[], int]]:
    """With batch norm folded in, at whichever batch size is fastest here."""
    mode, network = prepare(mode_name), CropNetwork(CLASSES, ResNet())
    network.backbone.freeze()
    score = mode.compile(network.to(dtype=mode.dtype, **PLACE))
    batches = (50, 200) if DEVICE == "cuda" else (1, 2, 4, 8)
    x = (255 * torch.rand(batches[-1], 3, SIZE, SIZE)).to(dtype=mode.dtype, **PLACE)

    @torch.inference_mode()
    def run(batch: int, count: int) -> int:
        for _ in mode.repeat(count // batch):
            score(x[:batch]).softmax(1).cpu()
        return 1

    best = min(
        batches, key=lambda n: min(timeit.repeat(partial(run, n, len(x)), number=1, repeat=3))
    )
    return f"{mode} Batches of {best}.", partial(run, best, BOXES)


def step(inputs: Path, mode_name: str) -> tuple[str, Callable[[], int]]:
    mode, network = prepare(mode_name), CropNetwork(CLASSES, ResNet()).to(**PLACE)
    optimizer = torch.optim.Adam(network.parameters(), 1e-4, weight_decay=5e-5, fused=True)
    batch, steps = (4, 1) if DEVICE == "cpu" else (32, 20)
    x = (255 * torch.rand(batch, 3, SIZE, SIZE)).to(**PLACE)
    labels = torch.zeros(batch, dtype=torch.long, device=DEVICE)
    measure = mode.compile(lambda x, labels: functional.cross_entropy(network(x), labels))

    def turn() -> int:
        for _ in mode.repeat(steps):
            with mode.autocast():
                loss = measure(x, labels)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        loss.item()
        return steps

    return str(mode), turn
