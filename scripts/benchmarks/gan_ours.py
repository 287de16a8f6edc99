"""The GAN's step one: an update of the critic, then one of the generator."""

from collections.abc import Callable
from pathlib import Path

import ctxaug_jax as ca

from .jax_tools import prepare, stepping, steps_a_turn


def step(inputs: Path) -> tuple[str, Callable[[], int]]:
    note, data, settings = prepare(), ca.load_dataset(inputs), ca.GanSettings()
    shape = settings.generator
    examples = ca.LayoutExamples(data, shape.size, shape.max_objects, settings.classical)
    [batch] = ca.load_batches(examples, len(data), batch_size=settings.batch_size, steps=1)
    generator, state = ca.init_gan(data.classes, settings)
    return note, stepping(ca.make_gan_step(generator, settings), state, batch, steps_a_turn())
