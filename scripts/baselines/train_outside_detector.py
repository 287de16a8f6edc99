"""Train torchvision's SSD on a COCO folder, to see what `augment` does for a detector not ours.

    PEERS/bin/python -m scripts.baselines.train_outside_detector TRAIN TEST RESULTS.json [--steps N]

It needs the benchmark's peers, and not this package. `ctxaug evaluate` scores the results.
"""

import argparse
import json
import os
from pathlib import Path

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import timm
import torch
from torch import Tensor, nn
from torchvision import datasets, ops
from torchvision.models.detection.anchor_utils import DefaultBoxGenerator
from torchvision.models.detection.ssd import SSD
from torchvision.transforms import v2

from scripts.baselines.torch_tools import DEVICE, MODES, modes_here

SIZE, BATCH, WIDTH = 192, 16, 128
MEAN = (124, 116, 104)


class Backbone(nn.Module):
    """ResNet-18 with its first two stages and its batch norm frozen, under torchvision's FPN."""

    def __init__(self) -> None:
        super().__init__()
        self.body = timm.create_model(
            "resnet18.a1_in1k", pretrained=True, features_only=True, out_indices=(2, 3, 4)
        )
        timm.utils.freeze(self.body, ["conv1", "layer1", "layer2"], include_bn_running_stats=False)
        for module in self.body.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.requires_grad_(False)
        coarser = ops.feature_pyramid_network.LastLevelMaxPool()
        self.neck = ops.FeaturePyramidNetwork([128, 256, 512], WIDTH, coarser, nn.BatchNorm2d)
        self.out_channels = [WIDTH] * 4

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        stages = self.body.eval()(images.contiguous(memory_format=torch.channels_last))
        return self.neck({str(n): stage for n, stage in enumerate(stages)})


def open_coco(folder: Path, *steps: nn.Module) -> datasets.CocoDetection:
    transform = v2.Compose([v2.ToImage(), *steps, v2.ToDtype(torch.float32, scale=True)])
    data = datasets.CocoDetection(
        folder / "images", folder / "annotations.json", transforms=transform
    )
    return datasets.wrap_dataset_for_transforms_v2(data)


def train(model: SSD, folder: Path, steps: int) -> None:
    data = open_coco(
        folder,
        v2.Resize((SIZE * 3 // 2, SIZE * 3 // 2)),
        v2.RandomZoomOut(MEAN, (1, 2)),
        v2.RandomIoUCrop(0.4, sampler_options=[0, 0.1, 0.3, 1], trials=10),
        v2.Resize((SIZE, SIZE)),
        v2.ColorJitter(0.125, 0.5, 0.5),
        v2.RandomHorizontalFlip(),
        v2.SanitizeBoundingBoxes(),
    )
    order = torch.utils.data.RandomSampler(data, num_samples=steps * BATCH)
    loader = torch.utils.data.DataLoader(data, BATCH, sampler=order, collate_fn=list)
    body = [one for one in model.backbone.body.parameters() if one.requires_grad]
    rest = [*model.backbone.neck.parameters(), *model.head.parameters()]
    optimizer = torch.optim.AdamW(
        [{"params": body}, {"params": rest}], weight_decay=0.05, fused=True
    )
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, [3e-4, 2e-3], steps, pct_start=0.1)
    mode = MODES["bfloat16" if "bfloat16" in modes_here() else "float32"]
    for step, batch in enumerate(loader, 1):
        images = [image.to(DEVICE) for image, _ in batch]
        targets = [{key: one[key].to(DEVICE) for key in ("boxes", "labels")} for _, one in batch]
        with mode.autocast():
            loss = sum(model(images, targets).values())
        loss.backward()
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        if step % 100 == 0:
            print(f"step {step} loss {loss.item():.3f}", flush=True)


@torch.inference_mode()
def detect(model: SSD, folder: Path) -> list[dict]:
    rows = []
    for image, target in open_coco(folder):
        [found] = model([image.to(DEVICE)])
        boxes = ops.box_convert(found["boxes"], "xyxy", "xywh").tolist()
        for box, score, label in zip(boxes, found["scores"], found["labels"], strict=True):
            row = {"category_id": int(label), "bbox": box, "score": float(score)}
            rows.append({"image_id": target["image_id"], **row})
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("train", "test", "results"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--steps", type=int, default=1500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--frozen", action="store_true", help="freeze all of the backbone")
    given = parser.parse_args()
    torch.manual_seed(given.seed)
    categories = json.loads((given.train / "annotations.json").read_bytes())["categories"]
    anchors = DefaultBoxGenerator([[2]] * 4, scales=[0.1, 0.2, 0.4, 0.7, 1.0])
    classes = max(one["id"] for one in categories) + 1  # The background is 0.
    model = SSD(Backbone(), anchors, (SIZE, SIZE), classes, topk_candidates=100)
    if given.frozen:
        model.backbone.body.requires_grad_(False)
    model.to(DEVICE, memory_format=torch.channels_last)
    train(model.train(), given.train, given.steps)
    given.results.write_text(json.dumps(detect(model.eval(), given.test)))


if __name__ == "__main__":
    main()
