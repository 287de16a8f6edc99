"""Compare this project's ResNets with timm's on the published weights.

Needs `timm` beside the project:  python -m scripts.analysis.check_backbones [MODEL ...]
"""

import sys

import jax
import numpy as np
import timm
import torch

from ctxaug_jax.networks.pretrained import load_backbone
from ctxaug_jax.networks.resnet import ResNet

MODELS = ["timm/resnet18.a1_in1k", "timm/resnet50.a1_in1k", "timm/resnet50.tv_in1k"]
TOLERANCE = 1e-3


def largest_difference(name: str) -> float:
    """Over every value of every stage, in float32, for a batch that takes the Winograd route."""
    x = np.random.default_rng(0).standard_normal((4, 300, 300, 3), np.float32)
    architecture, variables = load_backbone(name)
    with jax.default_matmul_precision("highest"):
        ours = jax.jit(ResNet(architecture).apply)(variables, x)
    model = timm.create_model(f"hf-hub:{name}", pretrained=True).eval()
    with torch.inference_mode():
        images = torch.from_numpy(x).permute(0, 3, 1, 2)
        stages = model.forward_intermediates(images, indices=4, intermediates_only=True)
    return max(
        float(np.abs(ours[f"stage{number}"] - theirs.permute(0, 2, 3, 1).numpy()).max())
        for number, theirs in enumerate(stages, 1)
    )


if __name__ == "__main__":
    differences = {name: largest_difference(name) for name in sys.argv[1:] or MODELS}
    for name, difference in differences.items():
        print(f"{name}: {difference:.1e}")
    sys.exit(max(differences.values()) > TOLERANCE)
