"""Compile every step for H100s on a machine with no GPU, and print what the programs would need.

    pip install jax-cuda13-plugin nvidia-cuda-nvcc
    python -m scripts.benchmarks.compile_for_gpu [--devices 1 4] [--steps detector_paper detect]

Nothing runs, so this finds what fails to compile, the memory and the collectives, but no speed.
Only DINOv2's weights are downloaded.
"""

import os
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

os.environ["JAX_PLATFORMS"] = "cpu"

import jax
import jax.numpy as jnp
import numpy as np
import optax
import tyro
from jax.experimental import topologies
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import ctxaug_jax as ca
from ctxaug_jax.context import crop_training, crops, tile_features
from ctxaug_jax.detector.training import make_detector_state, make_network
from ctxaug_jax.gan.training import FrozenDetector
from ctxaug_jax.loaders.layouts import LayoutBatch
from ctxaug_jax.networks.backend import target_platform
from ctxaug_jax.networks.dinov2 import load_dinov2
from ctxaug_jax.networks.resnet import Architecture, ResNet
from ctxaug_jax.teacher import features, network, training
from ctxaug_jax.training.mesh import jit_step, make_mesh
from ctxaug_jax.training.step import create_state

# XLA's `GpuTargetConfigProto`, with the figures of an H100 SXM of 80 GB.
H100 = """
platform_name: "CUDA"
device_description_str: "NVIDIA H100 80GB HBM3"
dnn_version_info { major: 9 minor: 12 }
gpu_device_info {
  cuda_compute_capability { major: 9 }
  core_count: 132  fpus_per_core: 128  clock_rate_ghz: 1.98
  threads_per_warp: 32  threads_per_block_limit: 1024  threads_per_core_limit: 2048
  registers_per_block_limit: 65536  registers_per_core_limit: 65536
  block_dim_limit_x: 2147483647  block_dim_limit_y: 65535  block_dim_limit_z: 65535
  shared_memory_per_block: 49152  shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472  l2_cache_size: 52428800
  device_memory_size: 85000000000  memory_bandwidth: 3350000000000
}
"""
RESNET50, RESNET18 = Architecture((3, 4, 6, 3), True), Architecture((2, 2, 2, 2), False)
CLASSES, SLOTS, KEY = 20, 40, jax.random.key(0)
COLLECTIVE = re.compile(
    r"= (.*?) (all-reduce|all-gather|all-to-all|reduce-scatter|collective-permute)(?:-start)?\("
)

shaped = jax.ShapeDtypeStruct


class Program(NamedTuple):
    """`function(whole, rows)`, or with `trains`, a step. Devices share the `rows` among them."""

    function: Callable[..., Any]
    whole: Any
    rows: Any
    trains: bool = True


def images(*shape: int) -> Any:
    return shaped((*shape, shape[-1], 3), np.uint8)


def boxes_of(batch: int, slots: int) -> tuple[Any, Any, Any]:
    rows = batch, slots
    return shaped((*rows, 4), np.float32), shaped(rows, np.int32), shaped(rows, bool)


def detector(recipe: str, architecture: Architecture, **changes: Any) -> tuple[Any, Any, Any]:
    settings = replace(ca.load_settings(ca.TrainDetectorSettings, recipe), **changes)
    net = make_network(CLASSES, architecture, settings)
    return settings, net, jax.eval_shape(net.init, KEY, images(1, settings.network.input_size))


def detector_step(recipe: str, devices: int, per_device_norm: bool = False) -> Program:
    groups = devices if per_device_norm else 1
    settings, net, variables = detector(recipe, RESNET50, batch_norm_groups=groups)
    state = jax.eval_shape(partial(make_detector_state, settings=settings), variables)
    *targets, flags = boxes_of(settings.batch_size, SLOTS)
    pixels = images(settings.batch_size, settings.network.size)
    batch = ca.DetectionBatch(pixels, *targets, flags, flags)
    return Program(ca.make_detector_step(net, settings), state, batch)


def detect(devices: int) -> Program:
    settings, net, variables = detector("detector_paper", RESNET50)
    pixels = images(32 * devices, settings.network.size)
    return Program(partial(ca.find_objects, net), variables, pixels, trains=False)


def crop_model() -> tuple[Any, Any]:
    net = crops.CropNetwork(CLASSES, RESNET50, 0)
    return net, jax.eval_shape(net.init, KEY, shaped((1, 300, 300, 3), np.float32))


def crop_step(devices: int) -> Program:
    (net, variables), optimizer = crop_model(), optax.adam(1e-4)
    state = jax.eval_shape(partial(create_state, optimizer=optimizer), variables)
    rows, labels = [shaped((32, 4), np.float32)] * 3, shaped((32,), np.int32)
    batch = crop_training.CropBatch(images(32, crops.canvas_side(300)), *rows, labels)
    return Program(ca.make_step(crop_training.crop_loss(net, 300, True), optimizer), state, batch)


def crop_scoring(devices: int) -> Program:
    net, variables = crop_model()
    whole = variables, images(crops.canvas_side(300)), shaped((4,), np.float32)
    score = partial(crops.score_crops, net, 300)
    boxes = shaped((200, 4), np.float32)
    return Program(lambda whole, boxes: score(*whole, boxes), whole, boxes, trains=False)


def embed_tiles(devices: int) -> Program:
    backbone = jax.eval_shape(ResNet(RESNET50).init, KEY, shaped((1, 64, 64, 3), np.float32))
    tiles = images(32 * devices, tile_features.GRID**2, tile_features.SIDE)
    return Program(partial(tile_features.embed_tiles, RESNET50), backbone, tiles, trains=False)


def gan_step(devices: int) -> Program:
    settings, (_, net, variables) = ca.GanSettings(), detector("detector_critic", RESNET18)
    generator, state = ca.init_gan([str(label) for label in range(CLASSES)], settings)
    state = state._replace(detector=FrozenDetector(variables, jnp.arange(CLASSES)))
    layout = ca.Layout(*boxes_of(settings.batch_size, settings.generator.max_objects))
    batch = LayoutBatch(images(settings.batch_size, settings.generator.size), layout)
    return Program(ca.make_gan_step(generator, settings, net), state, batch)


def teacher_features(devices: int) -> Program:
    settings = ca.TeacherSettings()
    weights, pixels = load_dinov2(settings.backbone), images(64 * devices, settings.size)
    return Program(features.extract_features, weights, pixels, trains=False)


def teacher_step(devices: int) -> Program:
    head = network.TeacherHead(CLASSES, (0.2, 0.4, 0.8))
    optimizer = ca.make_detector_optimizer(ca.DetectorSettings())
    patches, (*targets, flags) = shaped((8, 16, 16, 384), np.float16), boxes_of(8, SLOTS)
    state = jax.eval_shape(lambda x: create_state(head.init(KEY, x), optimizer), patches)
    step = ca.make_step(partial(training.teacher_loss, head), optimizer)
    return Program(step, state, ca.DetectionBatch._make([patches, *targets, flags, flags]))


PROGRAMS: dict[str, Callable[[int], Program]] = {
    "detector_cpu": partial(detector_step, "detector_cpu"),
    "detector_paper": partial(detector_step, "detector_paper"),
    "detector_paper_groups": partial(detector_step, "detector_paper", per_device_norm=True),
    "detect": detect,
    "crop_step": crop_step,
    "crop_scoring": crop_scoring,
    "tile_features": embed_tiles,
    "gan_step": gan_step,
    "teacher_features": teacher_features,
    "teacher_step": teacher_step,
}


def lower(program: Program, mesh: Mesh) -> Any:
    def placed(tree: Any, *axes: str) -> Any:
        sharding = NamedSharding(mesh, PartitionSpec(*axes))
        return jax.tree.map(lambda x: shaped(x.shape, x.dtype, sharding=sharding), tree)

    arguments = placed(program.whole), placed(program.rows, "data")
    if program.trains:
        return jit_step(program.function, mesh).lower(*arguments, placed(KEY))
    return jax.jit(program.function).lower(*arguments)


def count_collectives(hlo: str) -> Counter[str]:
    """How many of each kind a call makes. One in a loop counts for each of its rounds."""
    rounds = dict(re.findall(r'body=(%[\w.-]+).*"known_trip_count":\{"n":"(\d+)"', hlo))
    counts: Counter[str] = Counter()
    for name, body in re.findall(r"(?ms)^(?:ENTRY )?(%[\w.-]+) (.*?)^\}", hlo):
        for result, kind in COLLECTIVE.findall(body):
            counts[kind + " in bfloat16" * ("bf16" in result)] += int(rounds.get(name, 1))
    return counts


def describe(compiled: Any) -> str:
    memory, counts = compiled.memory_analysis(), count_collectives(compiled.as_text())
    held = memory.argument_size_in_bytes + memory.output_size_in_bytes - memory.alias_size_in_bytes
    collectives = ", ".join(f"{count} {kind}" for kind, count in sorted(counts.items()))
    gigabytes = (held + memory.temp_size_in_bytes) / 1e9
    return f"{gigabytes:.2f} GB a device; {collectives or 'no collectives'}"


def main(devices: tuple[int, ...] = (1, 4), steps: tuple[str, ...] = tuple(PROGRAMS)) -> None:
    """Print a line for each step and number of devices. The exit status is 1 if any fails.

    Args:
        devices: The numbers of GPUs to compile for.
        steps: Which to compile.
    """
    failed = False
    for count in devices:
        topology = topologies.get_topology_desc(
            "h100", "cuda", target_config=H100, topology=f"1x1x{count}"
        )
        for name in steps:
            try:
                with target_platform("cuda"):
                    lowered = lower(PROGRAMS[name](count), make_mesh(topology.devices))
                result = describe(lowered.compile({"xla_gpu_autotune_level": 0}))
            except Exception as error:  # Whatever it is, the other steps are still of interest.
                failed, result = True, f"FAILED: {type(error).__name__}: {str(error)[:400]}"
            print(f"{name} on {count}: {result}", flush=True)
    raise SystemExit(failed)


if __name__ == "__main__":
    tyro.cli(main)
