"""The detector of `configs/detector_cpu.yaml`: a training step, and detection with NMS."""

from collections.abc import Callable
from pathlib import Path

import jax

import ctxaug_jax as ca

from .jax_tools import prepare, stepping

STEPS = 3 if jax.default_backend() == "cpu" else 50


def _first_batch(data: ca.Dataset, size: int, rows: int) -> ca.DetectionBatch:
    [batch] = ca.load_batches(ca.DetectionExamples(data, size), len(data), batch_size=rows, steps=1)
    return batch


def step(inputs: Path) -> tuple[str, Callable[[], int]]:
    note, data, settings = prepare(), ca.load_dataset(inputs), ca.TrainDetectorSettings()
    network, state = ca.init_detector(len(data.classes), settings)
    batch = _first_batch(data, settings.network.size, settings.batch_size)
    return note, stepping(ca.make_detector_step(network, settings), state, batch, STEPS)


def detect(inputs: Path) -> tuple[str, Callable[[], int]]:
    note, data, settings = prepare(), ca.load_dataset(inputs), ca.TrainDetectorSettings()
    network, state = ca.init_detector(len(data.classes), settings)
    given = jax.device_put((state.variables, _first_batch(data, settings.network.size, 8).images))

    def turn() -> int:
        jax.device_get([ca.find_objects(network, *given) for _ in range(STEPS)])
        return STEPS * len(given[1])

    return note, turn
