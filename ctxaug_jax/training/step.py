"""The state of a model in training, and the pure function that advances it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import flax.struct
import jax
import jax.numpy as jnp
import optax
from flax.core import FrozenDict
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array

#: Flax collections, such as `{"params": ..., "batch_stats": ...}`.
Variables = Mapping[str, Any]
#: Any pytree of arrays whose first axis runs over the examples.
Batch = Any
Metrics = dict[str, Array]


class Aux(NamedTuple):
    """What a loss returns beside its value: scalars to log, and collections that it changed."""

    metrics: Metrics
    updates: Variables = FrozenDict()


Loss = Callable[[Variables, Batch, Array], tuple[Array, Aux]]


def merge(*trees: Variables) -> dict[str, Any]:
    """Join nested dictionaries. Where two have the same leaf, the later one wins."""
    return unflatten_dict({k: v for tree in trees for k, v in flatten_dict(tree).items()})


class TrainState(flax.struct.PyTreeNode):
    """Everything that changes in training.

    Attributes:
        step: The number of updates so far.
        params: The weights that the optimiser moves.
        others: The remaining variables: frozen weights and batch statistics.
        opt_state: The optimiser's state.
        average: A running average of `params`, if one is kept.
    """

    step: Any  # JAX rebuilds a state around shapes and placeholders too
    params: Any
    others: Any
    opt_state: Any
    average: Any = None

    @property
    def variables(self) -> dict[str, Any]:
        """The variables to predict with: the averaged weights, if an average is kept."""
        return merge(self.others, {"params": self.params if self.average is None else self.average})


def create_state(
    variables: Variables,
    optimizer: optax.GradientTransformation,
    frozen: Sequence[str] = (),
    average: bool = False,
) -> TrainState:
    """Start training from `variables`.

    Args:
        variables: What the network's `init` returned, perhaps merged with pretrained weights.
        optimizer: The one later given to `make_step`.
        frozen: Weights whose path starts with one of these, like `backbone/stage1`, stay fixed.
        average: Whether to keep a running average of the weights.
    """
    flat = flatten_dict(variables)
    moving = {
        path: value
        for path, value in flat.items()
        if path[0] == "params" and not "/".join(path[1:]).startswith(tuple(frozen))
    }
    params = unflatten_dict(moving)["params"]
    others = unflatten_dict({path: value for path, value in flat.items() if path not in moving})
    mean = jax.tree.map(jnp.array, params) if average else None
    return TrainState(jnp.zeros((), jnp.int32), params, others, optimizer.init(params), mean)


def step_key(key: Array, state: TrainState, axis_name: str | None = None) -> Array:
    """A key for this step alone, and under `pmap`, for this device."""
    key = jax.random.fold_in(key, state.step)
    return jax.random.fold_in(key, jax.lax.axis_index(axis_name)) if axis_name else key


def apply_gradients(
    state: TrainState, grads: Any, optimizer: optax.GradientTransformation, average_decay: float
) -> TrainState:
    """One update of the weights, and of their running average."""
    changes, opt_state = optimizer.update(grads, state.opt_state, state.params)
    params = optax.apply_updates(state.params, changes)
    average = state.average
    if average is not None:
        # A short memory at first, or the initial weights would linger.
        decay = jnp.minimum(average_decay, state.step / (state.step + 9))
        average = optax.incremental_update(params, average, 1 - decay)
    return TrainState(state.step + 1, params, state.others, opt_state, average)


def make_step(
    loss: Loss,
    optimizer: optax.GradientTransformation,
    average_decay: float = 0.99,
    axis_name: str | None = None,
) -> Callable[[TrainState, Batch, Array], tuple[TrainState, Metrics]]:
    """Build `step(state, batch, key) -> (state, metrics)`, ready for `jit` or `pmap`.

    The step number is folded into `key`, so every step can be given the same one.

    Args:
        loss: `loss(variables, batch, key) -> (value, Aux)`.
        optimizer: Any optax optimiser.
        average_decay: The share of the running average that each step keeps, once warmed up.
        axis_name: Under `pmap`, the axis to average over. `jit` on a mesh needs none.
    """

    def step(state: TrainState, batch: Batch, key: Array) -> tuple[TrainState, Metrics]:
        key = step_key(key, state, axis_name)

        def objective(params: Any) -> tuple[Array, Aux]:
            return loss(merge(state.others, {"params": params}), batch, key)

        (value, aux), grads = jax.value_and_grad(objective, has_aux=True)(state.params)
        if axis_name:
            value, aux, grads = jax.lax.pmean((value, aux, grads), axis_name)
        moved = apply_gradients(state, grads, optimizer, average_decay)
        others = merge(state.others, aux.updates)
        return moved.replace(others=others), {"loss": value, **aux.metrics}

    return step
