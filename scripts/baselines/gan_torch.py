"""The GAN's networks and its step one in PyTorch, with the layers and names of the Flax ones."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from .resnet_torch import ResNet
from .torch_tools import DEVICE, PLACE, prepare

BATCH, SIZE, SLOTS, STEPS = 16, 64, 8, 3 if DEVICE == "cpu" else 50
WIDTHS, HEAD_WIDTHS = (32, 64, 128, 128), (32, 64, 64, 64)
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
    """A scale and a shift for every pixel and channel of some layers."""

    def __init__(self, classes: int, widths: Sequence[int], varies: bool) -> None:
        super().__init__()
        self.layout = SoftLayout(classes, SIZE // 2, 16, varies)
        self.level = nn.ModuleList(nn.Conv2d(16, 2 * width, 1, bias=False) for width in widths)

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
            Modulations(classes, WIDTHS[:3], True),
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
    """A head on each stage of a frozen ResNet. Images of one layout share its embedding."""

    def __init__(self, classes: int, backbone: ResNet) -> None:
        super().__init__()
        self.backbone, self.heads = backbone, []
        self.modulations = Modulations(classes, HEAD_WIDTHS, False)
        last = HEAD_WIDTHS[-1]
        for level, stage in enumerate(backbone.stages):
            head = {"input": nn.Conv2d(stage[-1].outputs, HEAD_WIDTHS[level], 1, bias=False)}
            for below in range(level + 1, len(HEAD_WIDTHS)):
                head[f"down{below}"] = Resample(HEAD_WIDTHS[below - 1], HEAD_WIDTHS[below])
            head["mix"] = nn.Conv2d(last, last, 3, padding=1)
            head["output"] = nn.Conv2d(last, 1, 1, bias=False)
            self.heads.append(list(head.values()))
            for name, layer in head.items():
                self.add_module(f"head{level}_{name}", layer)

    def features(self, images: Tensor) -> list[Tensor]:
        pixels = functional.interpolate(127.5 * (images + 1), scale_factor=2, mode="bilinear")
        return self.backbone(pixels.contiguous(memory_format=torch.channels_last))

    def embed(self, layout: Layout) -> list[Tensor]:
        return [0.5 * one for one in self.modulations(layout)]

    def forward(self, features: Sequence[Tensor], embedding: Sequence[Tensor]) -> Tensor:
        scores = []
        for x, by, (first, *others) in zip(features, embedding, self.heads, strict=True):
            x = modulate(first(x), by)
            for layer in others:
                x = layer(activate(x))
            scores.append(x.float().sum(dim=(1, 2, 3)) / x.shape[2])
        return sum(scores)


def standardise(features: Sequence[Tensor], real: Sequence[Tensor]) -> list[Tensor]:
    results = []
    for x, reference in zip(features, real, strict=True):
        var, mean = torch.var_mean(reference, (0, 2, 3), correction=0, keepdim=True)
        results.append((x - mean) * (var + 0.1 * var.mean() + 1e-8).rsqrt())
    return results


def diff_augment(images: Tensor, colour: Tensor, shift: Tensor) -> Tensor:
    brightness, saturation, contrast = colour[..., None, None, None]
    grey, mean = images.mean(1, keepdim=True), images.mean((1, 2, 3), keepdim=True)
    images = torch.lerp(mean, torch.lerp(grey, images, 1 + 0.75 * saturation), 1 + 0.3 * contrast)
    places = torch.arange(SIZE, device=images.device)
    across, down = (places[:, None] - shift.T[..., None, None, None] == places).to(images.dtype)
    return down @ (images + 0.4 * brightness) @ across.mT


def critic_loss(
    critic: Critic, real: Sequence[Tensor], fake: Sequence[Tensor], layout: Layout, mix: Tensor
) -> Tensor:
    embedding = critic.embed(layout)
    pairs = zip(fake, real, strict=True)
    between = [torch.lerp(a, b, mix.to(a.dtype)).requires_grad_() for a, b in pairs]
    grads = torch.autograd.grad(critic(between, embedding).sum(), between, create_graph=True)
    norms = torch.stack([torch.linalg.vector_norm(one, dim=(1, 2, 3)) for one in grads])
    penalty = (norms - 1).relu().square().mean(dim=1).sum()
    on_real, on_fake = critic(real, embedding), critic(fake, embedding)
    return 10 * penalty - on_real.mean() + on_fake.mean() + 1e-3 * on_real.square().mean()


def step(inputs: Path, mode_name: str) -> tuple[str, Callable[[], int]]:
    mode = prepare(mode_name)
    classes = len(json.loads((inputs / "annotations.json").read_bytes())["categories"])
    (backbone := ResNet((2, 2, 2, 2), bottleneck=False)).freeze()
    generator, critic = Generator(classes), Critic(classes, backbone.to(mode.dtype))
    heads = [one for one in critic.to(**PLACE).parameters() if one.requires_grad]
    weights = list(generator.to(**PLACE).parameters())
    average = AveragedModel(generator, multi_avg_fn=get_ema_multi_avg_fn(0.995))
    optimizers = [
        torch.optim.Adam(params, rate, betas=(0.0, 0.99), fused=True)
        for params, rate in ((weights, 3e-4), (heads, 7.5e-4))
    ]
    real = (2 * torch.rand(BATCH, 3, SIZE, SIZE) - 1).to(**PLACE)
    corners = 0.6 * torch.rand(BATCH, SLOTS, 2, device=DEVICE)
    labels = torch.randint(classes, (BATCH, SLOTS), device=DEVICE)
    layout = torch.cat([corners, corners + 0.3], dim=-1), labels, labels >= 0
    shapes = (SCENE_NOISE,), (SLOTS, OBJECT_NOISE), (1, SIZE, SIZE)

    @mode.compile
    def forward(noise: Sequence[Tensor], colour: Tensor, shift: Tensor) -> list[list[Tensor]]:
        images = real, generator(*noise, layout)
        maps = [critic.features(diff_augment(one, colour, shift)) for one in images]
        return [standardise(one, maps[0]) for one in maps]

    # The critic's own update stays eager: PyTorch can't compile the gradient of a gradient.
    generator_loss = mode.compile(lambda fake, moved: -critic(fake, critic.embed(moved)).mean())

    def update(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    def turn() -> int:
        for _ in mode.repeat(STEPS):
            noise = [torch.randn(BATCH, *shape, device=DEVICE) for shape in shapes]
            mix = torch.rand(BATCH, 1, 1, 1, device=DEVICE)
            colour = 2 * torch.rand(3, BATCH, device=DEVICE) - 1
            shift = torch.randint(-SIZE // 8, SIZE // 8 + 1, (BATCH, 2), device=DEVICE)
            moved = layout[0] + shift.repeat(1, 2)[:, None] / SIZE, *layout[1:]
            with mode.autocast():
                of_real, of_fake = forward(noise, colour, shift)
                loss = critic_loss(critic, of_real, [x.detach() for x in of_fake], moved, mix)
            update(optimizers[1], loss)
            for one in heads:
                one.requires_grad_(False)
            with mode.autocast():
                loss = generator_loss(of_fake, moved)
            update(optimizers[0], loss)
            for one in heads:
                one.requires_grad_()
            average.update_parameters(generator)
        loss.item()
        return STEPS

    return str(mode), turn
