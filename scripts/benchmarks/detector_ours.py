"""The detector of `configs/detector_cpu.yaml`: a training step, and detection with NMS."""

from collections.abc import Callable
from pathlib import Path

import jax

import ctxaug_jax as ca

from .jax_tools import prepare, stepping, steps_a_turn


def _first_batch(data: ca.Dataset, size: int, rows: int) -> ca.DetectionBatch:
    [batch] = ca.load_batches(ca.DetectionExamples(data, size), len(data), batch_size=rows, steps=1)
    return batch


def step(inputs: Path) -> tuple[str, Callable[[], int]]:
    note, data, settings = prepare(), ca.load_dataset(inputs), ca.TrainDetectorSettings()
    network, state = ca.init_detector(len(data.classes), settings)
    batch = _first_batch(data, settings.network.size, settings.batch_size)
    return note, stepping(ca.make_detector_step(network, settings), state, batch, steps_a_turn())


def detect(inputs: Path) -> tuple[str, Callable[[], int]]:
    note, data, settings = prepare(), ca.load_dataset(inputs), ca.TrainDetectorSettings()
    network, state = ca.init_detector(len(data.classes), settings)
    given = jax.device_put((state.variables, _first_batch(data, settings.network.size, 8).images))
    steps = steps_a_turn()

    def turn() -> int:
        jax.device_get([ca.find_objects(network, *given) for _ in range(steps)])
        return steps * len(given[1])

    return note, turn
