"""Train the CPU recipe in PyTorch, from the same first weights and the same batches as ours.

    python -m scripts.baselines.train_torch_detector DATA --split SPLIT --out MODEL

It needs PyTorch beside this package. Nothing is pasted, and the result is a model folder that
`ctxaug detect` runs, to compare with that of `ctxaug train-detector --placement none`.
"""

import copy
import time
from pathlib import Path

import jax
import numpy as np
import safetensors.numpy
import torch
import tyro

import ctxaug_jax as ca
from ctxaug_jax.detector.training import learning_rate
from ctxaug_jax.storage.output import staged_folder
from scripts.baselines.detector_torch import make_step
from scripts.baselines.fpn_torch import Detector
from scripts.baselines.resnet_torch import ResNet
from scripts.baselines.torch_tools import DEVICE, PLACE, as_flax, load_flax, modes_here, prepare

RECIPE = ca.TrainDetectorSettings()


def main(
    data: str,
    /,
    *,
    out: Path,
    split: str | None = None,
    steps: int = RECIPE.steps,
    batch_size: int = RECIPE.batch_size,
    seed: int = 0,
    backbone: str = RECIPE.backbone,
) -> None:
    """Train the detector in PyTorch.

    Args:
        data: A data set.
        out: The model's folder.
        split: The split to learn from.
        steps: The length of the run.
        batch_size: Images a step.
        seed: As for `train-detector`.
        backbone: An ImageNet ResNet with bottlenecks.
    """
    settings = ca.TrainDetectorSettings(
        steps=steps, batch_size=batch_size, seed=seed, backbone=backbone
    )
    dataset, mode = ca.load_dataset(data, split).training_split(), prepare(modes_here()[0])
    ours, state = ca.init_detector(len(dataset.classes), settings)
    rates = learning_rate(settings)(np.arange(steps)).tolist()
    examples = ca.DetectionExamples(dataset, settings.network.size, settings.classical)
    batches = ca.load_batches(examples, len(dataset), batch_size=batch_size, steps=steps, seed=seed)
    with staged_folder(out, dataset.inputs) as folder:
        ca.Detector(ours, state.variables, dataset.classes, dataset.category_ids).save(folder)
        tensors = safetensors.numpy.load_file(folder / "model.safetensors")
        shape = ours.architecture
        stored = Detector(len(dataset.classes), ResNet(shape.blocks, shape.width))
        load_flax(stored, tensors)
        # Folding the batch norms changes the backbone's weights, so a copy of it is what runs.
        network = copy.deepcopy(stored)
        network.backbone.freeze()
        step, started = make_step(network.to(**PLACE), mode), time.monotonic()
        for done, (batch, rate) in enumerate(zip(batches, rates, strict=True), 1):
            images, *targets = (torch.tensor(array, device=DEVICE) for array in batch)
            loss = step(images.permute(0, 3, 1, 2), targets, rate)
            if done % 50 == 0 or done == steps:
                seconds = time.monotonic() - started
                print(f"step {done} loss {loss.item():.4f} after {seconds:.0f} s", flush=True)
        stored.neck = network.neck
        safetensors.numpy.save_file(as_flax(stored, tensors), folder / "model.safetensors")


if __name__ == "__main__":
    jax.config.update("jax_platforms", "cpu")  # It only draws the first weights.
    tyro.cli(main)
