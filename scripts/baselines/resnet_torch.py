"""torchvision's ResNet, under the names that the Flax one has."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

MEAN, STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)


class ConvNorm(nn.Module):
    """A convolution and its batch norm."""

    def __init__(self, inputs: int, outputs: int, size: int, stride: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
        self.norm: nn.Module = nn.BatchNorm2d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.conv(x))


class Block(nn.Module):
    """A residual block."""

    def __init__(self, inputs: int, width: int, stride: int, bottleneck: bool) -> None:
        super().__init__()
        self.outputs = 4 * width if bottleneck else width
        self.layer1 = ConvNorm(inputs, width, *((1, 1) if bottleneck else (3, stride)))
        self.layer2 = ConvNorm(width, width, 3, stride if bottleneck else 1)
        self.layer3 = ConvNorm(width, self.outputs, 1) if bottleneck else None
        changes = stride != 1 or inputs != self.outputs
        self.shortcut = ConvNorm(inputs, self.outputs, 1, stride) if changes else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        y = self.layer2(self.layer1(x).relu_())
        y = self.layer3(y.relu_()) if self.layer3 else y
        return y.add_(self.shortcut(x)).relu_()


class ResNet(nn.Module):
    """Maps RGB from 0 to 255 to the outputs of the four stages. The default is ResNet-50."""

    def __init__(
        self, blocks: Sequence[int] = (3, 4, 6, 3), width: int = 64, bottleneck: bool = True
    ) -> None:
        super().__init__()
        self.stem, self.stages, inputs = ConvNorm(3, width, 7, 2), [], width
        for index, count in enumerate(blocks):
            self.stages.append(nn.ModuleList())
            for number in range(count):
                block = Block(inputs, width << index, 2 if index and not number else 1, bottleneck)
                self.stages[-1].append(block)
                inputs = block.outputs
            self.add_module(f"stage{index + 1}_block", self.stages[-1])
        for name, values in (("mean", MEAN), ("std", STD)):
            self.register_buffer(name, torch.tensor(values).view(1, 3, 1, 1), persistent=False)

    def freeze(self) -> None:
        """Fold each batch norm into its convolution, and stop the gradients."""
        for layer in self.eval().modules():
            if isinstance(layer, ConvNorm):
                layer.conv = nn.utils.fuse_conv_bn_eval(layer.conv, layer.norm)
                layer.norm = nn.Identity()
        self.requires_grad_(False)

    def forward(self, images: Tensor) -> list[Tensor]:
        x = functional.max_pool2d(self.stem((images - self.mean) / self.std).relu_(), 3, 2, 1)
        maps = []
        for stage in self.stages:
            for block in stage:
                x = block(x)
            maps.append(x)
        return maps
