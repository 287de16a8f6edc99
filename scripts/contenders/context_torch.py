"""The paper's context model in PyTorch, ResNet-50 at 300 pixels: scoring 200 boxes, and training.

Cutting and masking the crops is left out, in PyTorch's favour.
"""

import copy
import time
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path

import torch
import torchvision
from torch.fx.experimental.optimization import fuse

from .torch_tools import DEVICE, PLACE, autocast, prepare

BOXES, SIZE = 200, 300


def crops(inputs: Path) -> tuple[str, Callable[[], int]]:
    """Channels-last with batch norm folded in, at whichever type and batch size is fastest here."""
    prepare()
    network = fuse(torchvision.models.resnet50(num_classes=21).eval())

    def passes(dtype: torch.dtype, batch: int) -> Callable[[int], int]:
        layout = {"dtype": dtype, **PLACE}
        model = copy.deepcopy(network).to(**layout)
        x = torch.randn(batch, 3, SIZE, SIZE).to(**layout)

        @torch.inference_mode()
        def run(count: int) -> int:
            for _ in range(count // batch):
                model(x).softmax(1).cpu()
            return 1

        return run

    rates = {}
    batches = (50, 200) if DEVICE == "cuda" else (1, 2, 4, 8)
    for dtype, batch in product((torch.float32, torch.bfloat16), batches):
        run, seconds = passes(dtype, batch), []
        for _ in range(3):
            started = time.perf_counter()
            run(batches[-1])
            seconds.append(time.perf_counter() - started)
            if rates and batches[-1] / min(seconds) < max(rates.values()) / 10:
                break
        rates[dtype, batch] = batches[-1] / min(seconds)
    best = max(rates, key=rates.__getitem__)
    bfloat16 = max(rate for (dtype, _), rate in rates.items() if dtype == torch.bfloat16)
    note = (
        f"PyTorch {torch.__version__} on {DEVICE}, {best[0]}, batches of {best[1]}: "
        f"{rates[best]:.1f} passes a second in trials, and {bfloat16:.1f} in bfloat16."
    )
    return note, partial(passes(*best), BOXES)


def step(inputs: Path) -> tuple[str, Callable[[], int]]:
    note, network = prepare(), torchvision.models.resnet50(num_classes=21).to(**PLACE)
    optimizer = torch.optim.Adam(network.parameters(), 1e-4, weight_decay=5e-5, fused=True)
    batch, steps = (4, 1) if DEVICE == "cpu" else (32, 20)
    x = torch.randn(batch, 3, SIZE, SIZE).to(**PLACE)
    labels = torch.zeros(batch, dtype=torch.long, device=DEVICE)

    def turn() -> int:
        for _ in range(steps):
            with autocast():
                loss = torch.nn.functional.cross_entropy(network(x), labels)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        loss.item()
        return steps

    return note, turn
