"""The detector of `configs/detector_cpu.yaml` in PyTorch: its network and its loss."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from .resnet_torch import ResNet

SIZE = 192
SCALES, ASPECTS = (0.1, 0.2, 0.4, 0.7), (1.0, 2.0, 0.5)
PER_CELL = len(ASPECTS) + 1


class Layer(nn.Module):
    """A convolution and a layer norm over its channels."""

    def __init__(self, inputs: int, width: int, size: int = 3, stride: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, width, size, stride, size // 2, bias=False)
        self.norm = nn.LayerNorm(width, eps=1e-6)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.conv(x).permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class Head(nn.Module):
    """Gives each anchor's offsets, class logits and background logit."""

    def __init__(self, classes: int, width: int) -> None:
        super().__init__()
        self.classes, self.hidden = classes, Layer(width, width)
        self.output = nn.Conv2d(width, classes + 5 * PER_CELL, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        y = self.output(self.hidden(x).relu()).permute(0, 2, 3, 1).float()
        where = y[..., self.classes :].unflatten(-1, (PER_CELL, 5))
        logits = y[..., None, : self.classes] + where[..., 4:] - 4
        return functional.pad(torch.cat([where[..., :4], logits], dim=-1), (0, 1)).flatten(1, 3)


class FPN(nn.Module):
    """The top-down path over stages 2 to 4 and one coarser map."""

    def __init__(self, classes: int, channels: Sequence[int], width: int) -> None:
        super().__init__()
        self.side = nn.ModuleList(Layer(inputs, width, 1) for inputs in channels)
        self.down3 = Layer(width, width, stride=2)
        self.up = nn.ModuleList(Layer(width, width) for _ in channels)
        self.head = Head(classes, width)

    def forward(self, stages: Sequence[Tensor]) -> Tensor:
        maps = [layer(stage) for layer, stage in zip(self.side, stages, strict=True)]
        maps.append(self.down3(maps[-1].relu()))
        for level in reversed(range(len(self.up))):
            above = functional.interpolate(maps[level + 1], maps[level].shape[2:], mode="bilinear")
            maps[level] = self.up[level]((maps[level] + above).relu())
        return torch.cat([self.head(one.relu()) for one in maps], dim=1)


class Detector(nn.Module):
    """Maps images to offsets and logits. Its anchors are centres and sizes."""

    def __init__(self, classes: int, backbone: ResNet, width: int = 128, size: int = SIZE) -> None:
        super().__init__()
        stem = backbone.stem.conv.out_channels
        self.backbone, self.neck = (
            backbone,
            FPN(classes, [8 * stem, 16 * stem, 32 * stem], width),
        )
        anchors = []
        for level, (scale, larger) in enumerate(zip(SCALES, (*SCALES[1:], 1), strict=True)):
            shapes = [(scale * aspect**0.5, scale / aspect**0.5) for aspect in ASPECTS]
            shapes.append(((scale * larger) ** 0.5,) * 2)
            cells = -(-size // (8 << level))
            middles = [(cell + 0.5) / cells for cell in range(cells)]
            anchors += [(x, y, *shape) for y in middles for x in middles for shape in shapes]
        self.register_buffer("anchors", torch.tensor(anchors), persistent=False)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self.neck(self.backbone(images)[1:])
        return outputs[..., :4], outputs[..., 4:]


def decode(offsets: Tensor, anchors: Tensor) -> Tensor:
    centres = anchors[:, :2] + 0.1 * offsets[..., :2] * anchors[:, 2:]
    halves = anchors[:, 2:] * (0.2 * offsets[..., 2:]).clamp(max=5).exp() / 2
    return torch.cat([centres - halves, centres + halves], dim=-1)


def intersection(a: Tensor, b: Tensor) -> Tensor:
    return (a[..., 2:].minimum(b[..., 2:]) - a[..., :2].maximum(b[..., :2])).relu().prod(-1)


def iou(a: Tensor, b: Tensor) -> Tensor:
    shared = intersection(a, b)
    areas = [(boxes[..., 2:] - boxes[..., :2]).prod(-1) for boxes in (a, b)]
    return shared / (areas[0] + areas[1] - shared).clamp(min=1e-12)


def detection_loss(
    offsets: Tensor, logits: Tensor, anchors: Tensor, targets: Sequence[Tensor]
) -> Tensor:
    """SSD's loss with soft targets. `targets` is a `DetectionBatch` without its images."""
    boxes, labels, valid, ignored = targets
    with torch.no_grad():
        plain = decode(torch.zeros_like(anchors), anchors)
        overlap = iou(boxes[:, :, None], plain) * valid[..., None]
        best, places = overlap.max(dim=2, keepdim=True)
        claim, objects = overlap.scatter_add(2, places, (best > 0).float()).max(dim=1)
        positive = claim >= 0.4
        inside = intersection(boxes[:, :, None], plain) > anchors[:, 2:].prod(-1) / 2
        excused = (inside & ignored[..., None]).any(dim=1)
        count = positive.sum().clamp(min=1)
        matched = boxes.take_along_dim(objects[..., None], dim=1).where(positive[..., None], plain)
        shift = ((matched[..., :2] + matched[..., 2:]) / 2 - anchors[:, :2]) / anchors[:, 2:]
        growth = ((matched[..., 2:] - matched[..., :2]) / anchors[:, 2:]).log()
        score = positive * (iou(decode(offsets, anchors), matched) / 0.8).clamp(0.2, 1)
    error = functional.huber_loss(
        offsets, torch.cat([10 * shift, 5 * growth], -1), reduction="none"
    )
    odds = logits.log_softmax(dim=-1)
    named = odds.gather(2, labels.long().gather(1, objects)[..., None])[..., 0]
    surprise = -score * named - (1 - score) * odds[..., -1]
    negatives = surprise.masked_fill(positive | excused, 0).flatten()
    if negatives.is_cuda:  # reading the count would stall the device
        ranks = torch.arange(len(negatives), device=negatives.device)
        mine_hard_negatives = negatives.sort(descending=True).values * (ranks < 3 * count)
    else:
        mine_hard_negatives = negatives.topk(
            min(3 * int(count), len(negatives)), sorted=False
        ).values
    return (((surprise + error.sum(-1)) * positive).sum() + mine_hard_negatives.sum()) / count
