"""The GAN's step one: an update of the critic, then one of the generator."""

from collections.abc import Callable
from pathlib import Path

import jax

import ctxaug_jax as ca

from .jax_tools import prepare, stepping

STEPS = 3 if jax.default_backend() == "cpu" else 50


def step(inputs: Path) -> tuple[str, Callable[[], int]]:
    note, data, settings = prepare(), ca.load_dataset(inputs), ca.GanSettings()
    shape = settings.generator
    examples = ca.LayoutExamples(data, shape.size, shape.max_objects, settings.classical)
    [batch] = ca.load_batches(examples, len(data), batch_size=settings.batch_size, steps=1)
    generator, state = ca.init_gan(data.classes, settings)
    return note, stepping(ca.make_gan_step(generator, settings), state, batch, STEPS)
