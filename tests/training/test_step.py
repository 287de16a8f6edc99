import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from ctxaug_jax.training.step import Aux, create_state, make_step

SGD = optax.sgd(0.5)
VARIABLES = {"params": {"body": {"w": 2.0}, "head": {"w": 3.0}}, "counts": {"seen": 0.0}}


def product(variables, batch, key):
    value = variables["params"]["body"]["w"] * variables["params"]["head"]["w"] * batch.mean()
    updates = {"counts": {"seen": variables["counts"]["seen"] + 1}}
    return value, Aux({"draw": jax.random.uniform(key)}, updates)


def test_worked_steps_with_a_frozen_part_and_an_average():
    step, key = jax.jit(make_step(product, SGD)), jax.random.key(0)
    state = create_state(VARIABLES, SGD, frozen=["body"], ema=True)
    state, first = step(state, jnp.ones(2), key)
    state, second = step(state, jnp.ones(2), key)
    assert (first["loss"], second["loss"]) == (6, 4)
    assert first["draw"] != second["draw"]
    assert state.params == {"head": {"w": 1}}
    assert state.variables["counts"] == {"seen": 2}
    assert state.variables["params"]["body"] == {"w": 2}
    assert float(state.variables["params"]["head"]["w"]) == pytest.approx(0.1 * 2 + 0.9 * 1)


def test_pmap_takes_the_same_step_as_jit():
    state, batch, key = create_state(VARIABLES, SGD), jnp.arange(4.0), jax.random.key(0)
    whole, _ = jax.jit(make_step(product, SGD))(state, batch, key)
    step = jax.pmap(make_step(product, SGD, axis_name="i"), "i", in_axes=(None, 0, None))
    halves, _ = step(state, batch.reshape(2, 2), key)
    np.testing.assert_allclose(halves.params["head"]["w"], [whole.params["head"]["w"]] * 2)
