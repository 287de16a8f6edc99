"""The paper's scoring in PyTorch: 200 passes of ResNet-50 at 300 pixels.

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

BOXES, SIZE = 200, 300


def crops(inputs: Path) -> tuple[str, Callable[[], int]]:
    """Channels-last with batch norm folded in, at whichever type and batch size is fastest here."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    network = fuse(torchvision.models.resnet50(num_classes=21).eval())

    def passes(dtype: torch.dtype, batch: int) -> Callable[[int], int]:
        layout = {"device": device, "dtype": dtype, "memory_format": torch.channels_last}
        model = copy.deepcopy(network).to(**layout)
        x = torch.randn(batch, 3, SIZE, SIZE).to(**layout)

        @torch.inference_mode()
        def run(count: int) -> int:
            for _ in range(count // batch):
                model(x).softmax(1).cpu()
            return 1

        return run

    rates = {}
    batches = (50, 200) if device == "cuda" else (1, 2, 4, 8)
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
        f"PyTorch {torch.__version__} on {device}, {best[0]}, batches of {best[1]}: "
        f"{rates[best]:.1f} passes a second in trials, and {bfloat16:.1f} in bfloat16."
    )
    return note, partial(passes(*best), BOXES)
