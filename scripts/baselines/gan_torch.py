"""The GAN's networks and its step one in PyTorch, with the layers and names of the Flax ones."""

import json
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from .torch_tools import DEVICE, PLACE, prepare

BATCH, SIZE, SLOTS, STEPS = 16, 64, 8, 10
WIDTHS = (32, 64, 128, 128)
CELLS, SCENE_NOISE, OBJECT_NOISE = 6, 64, 8

Layout = tuple[Tensor, Tensor, Tensor]


def activate(x: Tensor) -> Tensor:
    return functional.leaky_relu(x, 0.2)


def modulate(x: Tensor, by: Tensor) -> Tensor:
    scale, shift = by.chunk(2, dim=1)
    return torch.addcmul(shift, x, 1 + scale)


class Resample(nn.Conv2d):
    """A 3 x 3 kernel, widened to 4 x 4 and applied with a stride of 2."""

    def __init__(self, inputs: int, outputs: int, up: bool = False) -> None:
        super().__init__(inputs, outputs, 3)
        self.up = up

    def forward(self, x: Tensor) -> Tensor:
        kernel = functional.avg_pool2d(self.weight, 2, stride=1, padding=1)
        if self.up:
            return functional.conv_transpose2d(x, 4 * kernel.transpose(0, 1), self.bias, 2, 1)
        return functional.conv2d(x, kernel, self.bias, 2, 1)


class SoftLayout(nn.Module):
    """Class templates, stretched over their boxes."""

    def __init__(self, classes: int, side: int, channels: int, varies: bool) -> None:
        super().__init__()
        self.side = side
        self.templates = nn.Parameter(torch.randn(classes, CELLS, CELLS, channels) / 16)
        self.vary = nn.Linear(OBJECT_NOISE, channels) if varies else None

    def forward(self, layout: Layout, noise: Tensor | None) -> Tensor:
        boxes, labels, valid = layout
        templates = 16 * self.templates[labels]
        if self.vary:
            templates = templates + 0.3 * self.vary(noise)[:, :, None, None]
        corner = boxes[..., :2, None, None]
        cell = (boxes[..., 2:, None, None] - corner) / CELLS
        middles = corner + cell * (torch.arange(CELLS, device=boxes.device)[:, None] + 0.5)
        pixels = (torch.arange(self.side, device=boxes.device) + 0.5) / self.side
        spread = ((0.6 * cell) ** 2 + (0.4 / self.side) ** 2).sqrt()
        weights = (-0.5 * ((pixels - middles) / spread) ** 2).clamp(min=-30).exp() * cell / spread
        across, down = (weights * valid[..., None, None, None] / (2 * torch.pi) ** 0.5).unbind(2)
        rows = torch.einsum("bniy,bnijc->bnjyc", down, templates)
        stamped = torch.einsum("bnjx,bnjyc->bcyx", across, rows)
        return stamped.contiguous(memory_format=torch.channels_last)


class Modulations(nn.Module):
    """A scale and a shift for every pixel and channel of three layers."""

    def __init__(self, classes: int, varies: bool) -> None:
        super().__init__()
        self.layout = SoftLayout(classes, SIZE // 2, 16, varies)
        self.level = nn.ModuleList(nn.Conv2d(16, 2 * width, 1, bias=False) for width in WIDTHS[:3])

    def forward(self, layout: Layout, noise: Tensor | None = None) -> list[Tensor]:
        maps = [self.layout(layout, noise)]
        while len(maps) < len(self.level):
            maps.append(functional.avg_pool2d(maps[-1], 2))
        return [layer(x) for layer, x in zip(self.level, maps, strict=True)]


class Generator(nn.Module):
    """The U-Net."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.encoder, self.modulations = (
            SoftLayout(classes, SIZE, 7, True),
            Modulations(classes, True),
        )
        self.down = nn.ModuleList(map(Resample, (8, *WIDTHS), WIDTHS, strict=False))
        self.style = nn.Linear(SCENE_NOISE, WIDTHS[-1])
        self.scene = nn.Linear(SCENE_NOISE, 4 * 4 * WIDTHS[-1], bias=False)
        below = (2 * WIDTHS[1], 2 * WIDTHS[2], WIDTHS[3])
        self.up = nn.ModuleList(map(Resample, below, WIDTHS, [True] * 3, strict=False))
        self.tone = nn.ModuleList(nn.Linear(WIDTHS[-1], 2 * width) for width in WIDTHS[:3])
        self.output = Resample(2 * WIDTHS[0], 3, up=True)

    def forward(self, scene: Tensor, objects: Tensor, pixels: Tensor, layout: Layout) -> Tensor:
        x = torch.cat([0.1 * pixels, self.encoder(layout, objects)], dim=1)
        x, skips = x.contiguous(memory_format=torch.channels_last), []
        for layer in self.down:
            skips.append(x := activate(layer(x)))
        style, modulations = activate(self.style(scene)), self.modulations(layout, objects)
        x = x + self.scene(scene).unflatten(1, (4, 4, -1)).permute(0, 3, 1, 2)
        for level in (2, 1, 0):
            x = self.up[level](x)
            x = x * (x.square().mean(dim=1, keepdim=True) + 1e-6).rsqrt()
            x = modulate(x, self.tone[level](style)[..., None, None] + modulations[level])
            x = torch.cat([activate(x), skips[level]], dim=1)
        return torch.tanh(0.25 * self.output(x).float())


class Critic(nn.Module):
    """The patch critic. It reads a layout once for all the images that have it."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.modulations = Modulations(classes, False)
        self.down = nn.ModuleList(map(Resample, (3, *WIDTHS), WIDTHS[:3], strict=False))
        self.mix = nn.Conv2d(WIDTHS[2], WIDTHS[2], 3, padding=1)
        self.output = nn.Conv2d(WIDTHS[2], 1, 1, bias=False)

    def read(self, layout: Layout) -> list[Tensor]:
        return [0.5 * one for one in self.modulations(layout)]

    def forward(self, x: Tensor, reading: list[Tensor]) -> Tensor:
        for layer, by in zip(self.down, reading, strict=True):
            x = activate(modulate(layer(x), by))
        patches = self.output(activate(self.mix(x))).float()
        return patches.sum(dim=(1, 2, 3)) / patches.shape[2]


def critic_loss(critic: Critic, real: Tensor, fake: Tensor, layout: Layout, mix: Tensor) -> Tensor:
    reading = critic.read(layout)
    between = torch.lerp(fake, real, mix).requires_grad_()
    (grads,) = torch.autograd.grad(critic(between, reading).sum(), between, create_graph=True)
    penalty = (torch.linalg.vector_norm(grads, dim=(1, 2, 3)) - 1).relu().square().mean()
    on_real, on_fake = critic(real, reading), critic(fake, reading)
    return 10 * penalty - on_real.mean() + on_fake.mean() + 1e-3 * on_real.square().mean()


def step(inputs: Path, mode_name: str) -> tuple[str, Callable[[], int]]:
    mode = prepare(mode_name)
    classes = len(json.loads((inputs / "annotations.json").read_bytes())["categories"])
    generator, critic = Generator(classes).to(**PLACE), Critic(classes).to(**PLACE)
    average = AveragedModel(generator, multi_avg_fn=get_ema_multi_avg_fn(0.995))
    optimizers = [
        torch.optim.Adam(network.parameters(), rate, betas=(0.0, 0.99), fused=True)
        for network, rate in ((generator, 3e-4), (critic, 7.5e-4))
    ]
    real = (2 * torch.rand(BATCH, 3, SIZE, SIZE) - 1).to(**PLACE)
    corners = 0.6 * torch.rand(BATCH, SLOTS, 2, device=DEVICE)
    labels = torch.randint(classes, (BATCH, SLOTS), device=DEVICE)
    layout = torch.cat([corners, corners + 0.3], dim=-1), labels, labels >= 0
    shapes = (SCENE_NOISE,), (SLOTS, OBJECT_NOISE), (1, SIZE, SIZE)
    # The critic's own update stays eager: PyTorch can't compile the gradient of a gradient.
    draw = mode.compile(generator)
    fool = mode.compile(lambda fake: -critic(fake, critic.read(layout)).mean())

    def update(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    def turn() -> int:
        for _ in mode.repeat(STEPS):
            noise = [torch.randn(BATCH, *shape, device=DEVICE) for shape in shapes]
            mix = torch.rand(BATCH, 1, 1, 1, device=DEVICE)
            with mode.autocast():
                fake = draw(*noise, layout)
                loss = critic_loss(critic.requires_grad_(), real, fake.detach(), layout, mix)
            update(optimizers[1], loss)
            critic.requires_grad_(False)
            with mode.autocast():
                loss = fool(fake)
            update(optimizers[0], loss)
            average.update_parameters(generator)
        loss.item()
        return STEPS

    return str(mode), turn
