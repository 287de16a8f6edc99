"""The GAN's step one at its default size: an update of the critic, then one of the generator."""

from collections.abc import Callable
from pathlib import Path

import jax

import ctxaug_jax as ca

STEPS = 10


def step(inputs: Path) -> tuple[str, Callable[[], int]]:
    ca.reuse_freed_memory()
    data, settings = ca.load_dataset(inputs), ca.GanSettings()
    shape = settings.generator
    examples = ca.LayoutExamples(data, shape.size, shape.max_objects, settings.classical)
    [batch] = ca.load_batches(examples, len(data), batch_size=settings.batch_size, steps=1)
    generator, state = ca.init_gan(data.classes, settings)
    compiled = jax.jit(ca.make_gan_step(generator, settings), donate_argnums=0)
    batch, key = jax.device_put(batch), jax.random.key(0)

    def turn() -> int:
        nonlocal state
        for _ in range(STEPS):
            state, _ = compiled(state, batch, key)
        jax.block_until_ready(state)
        return STEPS

    return f"JAX {jax.__version__} on {jax.default_backend()}.", turn
