"""What our sides of the benchmark share."""

from collections.abc import Callable
from typing import Any

import jax

import ctxaug_jax as ca
from ctxaug_jax.networks.backend import on_cpu


def prepare() -> str:
    """Set the process up as the command line does, and say how it runs."""
    ca.reuse_freed_memory()
    return f"JAX {jax.__version__} on {jax.default_backend()}."


def steps_a_turn() -> int:
    """This starts the back end, so call it after `prepare`."""
    return 3 if on_cpu() else 50


def stepping(step: Callable, state: Any, batch: Any, steps: int) -> Callable[[], int]:
    """A turn of training steps on one batch, which is already on the device."""
    compiled, key = jax.jit(step, donate_argnums=0), jax.random.key(0)
    state, batch = jax.device_put((state, batch))

    def turn() -> int:
        nonlocal state
        for _ in range(steps):
            state, _ = compiled(state, batch, key)
        jax.block_until_ready(state)
        return steps

    return turn
