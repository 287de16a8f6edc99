"""Training the PyTorch detector, and detecting with it."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from .fpn_torch import SIZE, Detector, decode, detection_loss
from .resnet_torch import ResNet
from .torch_tools import DEVICE, PLACE, Mode, prepare

SLOTS, STEPS = 8, 3 if DEVICE == "cpu" else 50
RATE, DECAY, MOMENTUM = 4e-3, 0.05, 0.9


def orthogonalise(x: Tensor) -> Tensor:
    x = x / (x.norm() + 1e-8)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


class Muon(torch.optim.Optimizer):
    """Muon for convolutions. PyTorch's takes only matrices, in bfloat16, which a CPU may lack."""

    def __init__(self, params: Sequence[Tensor], mode: Mode) -> None:
        super().__init__(params, {"lr": RATE})
        self._orthogonalise = mode.compile(orthogonalise)

    @torch.no_grad()
    def step(self) -> None:
        [group] = self.param_groups
        for kernel in group["params"]:
            momentum = self.state[kernel].setdefault("momentum", torch.zeros_like(kernel))
            ahead = kernel.grad.lerp(momentum.lerp_(kernel.grad, 1 - MOMENTUM), MOMENTUM)
            x = self._orthogonalise(ahead.flatten(1))
            kernel.mul_(1 - group["lr"] * DECAY)
            kernel.sub_(x.view(kernel.shape), alpha=0.2 * max(x.shape) ** 0.5 * group["lr"])


def make_step(network: Detector, mode: Mode) -> Callable[[Tensor, Sequence[Tensor], float], Tensor]:
    """Build `step(images, targets, rate) -> loss`, which trains the neck."""
    named = dict(network.neck.named_parameters())
    inner = [named.pop(name) for name in list(named) if name.endswith("conv.weight")]
    groups = [
        {"params": [one for one in named.values() if one.ndim > 1], "weight_decay": DECAY},
        {"params": [one for one in named.values() if one.ndim == 1], "weight_decay": 0},
    ]
    optimizers = Muon(inner, mode), torch.optim.AdamW(groups, RATE, fused=True)

    @mode.compile
    def measure(images: Tensor, targets: Sequence[Tensor]) -> Tensor:
        with mode.autocast():
            outputs = network(images)
        return detection_loss(*outputs, network.anchors, targets)

    def step(images: Tensor, targets: Sequence[Tensor], rate: float) -> Tensor:
        loss = measure(images, targets)
        loss.backward()
        nn.utils.clip_grad_norm_(network.neck.parameters(), 10, foreach=True)
        for optimizer in optimizers:
            for group in optimizer.param_groups:
                group["lr"] = rate
            optimizer.step()
            optimizer.zero_grad()
        return loss.detach()

    return step


def _set_up(inputs: Path, batch: int, mode: Mode) -> tuple[Detector, Tensor]:
    classes = len(json.loads((inputs / "annotations.json").read_bytes())["categories"])
    network = Detector(classes, ResNet())
    network.backbone.freeze()
    network.backbone.to(mode.dtype)
    images = torch.randint(256, (batch, 3, SIZE, SIZE), dtype=torch.uint8)
    return network.to(**PLACE), images.to(**PLACE)


def step(inputs: Path, mode_name: str) -> tuple[str, Callable[[], int]]:
    mode = prepare(mode_name)
    network, images = _set_up(inputs, 16, mode)
    train = make_step(network, mode)
    corners = 0.6 * torch.rand(len(images), SLOTS, 2, device=DEVICE)
    labels = torch.zeros(len(images), SLOTS, dtype=torch.long, device=DEVICE)
    valid = (torch.arange(SLOTS, device=DEVICE) < 3).expand_as(labels)
    targets = torch.cat([corners, corners + 0.3], dim=-1), labels, valid, torch.zeros_like(valid)

    def turn() -> int:
        for _ in mode.repeat(STEPS):
            loss = train(images, targets, RATE)
        loss.item()
        return STEPS

    return str(mode), turn


def detect(inputs: Path, mode_name: str) -> tuple[str, Callable[[], int]]:
    from torchvision.ops import batched_nms

    mode = prepare(mode_name)
    network, images = _set_up(inputs, 8, mode)
    predict = mode.compile(network)

    @torch.inference_mode()
    def turn() -> int:
        for _ in mode.repeat(STEPS):
            with mode.autocast():
                offsets, logits = predict(images)
            classes = logits.shape[-1] - 1
            pools = logits.softmax(dim=-1)[..., :-1].flatten(1).topk(2000)
            for boxes, scores, pairs in zip(decode(offsets, network.anchors), *pools, strict=True):
                scores, pairs = scores[scores > 0.01], pairs[scores > 0.01]
                boxes = boxes[pairs // classes].clamp(0, 1)
                boxes[batched_nms(boxes, scores, pairs % classes, 0.45)[:200]].cpu()
        return STEPS * len(images)

    return str(mode), turn
