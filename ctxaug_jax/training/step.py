"""The state of a model in training, and the pure function that advances it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax.core import FrozenDict
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array

from ctxaug_jax.runs.migrations import CHECKPOINT_KEYS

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


@jax.tree_util.register_pytree_with_keys_class
@dataclass(frozen=True)
class TrainState:
    """Everything that changes in training.

    Attributes:
        step: The number of updates so far.
        params: The weights that the optimiser moves.
        model_state: The remaining variables: frozen weights and batch statistics.
        opt_state: The optimiser's state.
        ema_params: An exponential moving average (EMA) of `params`, if one is kept.
    """

    step: Any  # JAX rebuilds a state around shapes and placeholders too
    params: Any
    model_state: Any
    opt_state: Any
    ema_params: Any = None

    @property
    def variables(self) -> dict[str, Any]:
        """The variables to predict with: the EMA weights, if there are any."""
        params = self.params if self.ema_params is None else self.ema_params
        return merge(self.model_state, {"params": params})

    def replace(self, **changes: Any) -> "TrainState":
        return replace(self, **changes)

    def tree_flatten_with_keys(self) -> tuple[list[tuple[Any, Any]], None]:
        keys = (jax.tree_util.GetAttrKey(CHECKPOINT_KEYS.get(name, name)) for name in vars(self))
        return list(zip(keys, vars(self).values(), strict=True)), None

    @classmethod
    def tree_unflatten(cls, _: None, children: Any) -> "TrainState":
        return cls(*children)


def create_state(
    variables: Variables,
    optimizer: optax.GradientTransformation,
    frozen: Sequence[str] = (),
    ema: bool = False,
) -> TrainState:
    """Start training from `variables`.

    Args:
        variables: What the network's `init` returned, perhaps merged with pretrained weights.
        optimizer: The one later given to `make_step`.
        frozen: Weights whose path starts with one of these, like `backbone/stage1`, stay fixed.
        ema: Whether to keep an EMA of the weights.
    """
    flat = flatten_dict(variables)
    trainable = {
        path: value
        for path, value in flat.items()
        if path[0] == "params" and not "/".join(path[1:]).startswith(tuple(frozen))
    }
    params = unflatten_dict(trainable)["params"]
    model_state = unflatten_dict(
        {path: value for path, value in flat.items() if path not in trainable}
    )
    ema_params = jax.tree.map(jnp.array, params) if ema else None
    return TrainState(
        jnp.zeros((), jnp.int32), params, model_state, optimizer.init(params), ema_params
    )


def step_key(key: Array, state: TrainState, axis_name: str | None = None) -> Array:
    """A key for this step alone, and under `pmap`, for this device."""
    key = jax.random.fold_in(key, state.step)
    return jax.random.fold_in(key, jax.lax.axis_index(axis_name)) if axis_name else key


def apply_gradients(
    state: TrainState, grads: Any, optimizer: optax.GradientTransformation, ema_decay: float
) -> TrainState:
    """One update of the weights, and of their EMA."""
    updates, opt_state = optimizer.update(grads, state.opt_state, state.params)
    params = optax.apply_updates(state.params, updates)
    ema_params = state.ema_params
    if ema_params is not None:
        # A warm-up of the decay, or the initial weights would linger.
        decay = jnp.minimum(ema_decay, state.step / (state.step + 9))
        ema_params = optax.incremental_update(params, ema_params, 1 - decay)
    return TrainState(state.step + 1, params, state.model_state, opt_state, ema_params)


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
        average_decay: The decay of the EMA, if the state has one.
        axis_name: Under `pmap`, the axis to average over. `jit` on a mesh needs none.
    """

    def step(state: TrainState, batch: Batch, key: Array) -> tuple[TrainState, Metrics]:
        key = step_key(key, state, axis_name)

        def objective(params: Any) -> tuple[Array, Aux]:
            return loss(merge(state.model_state, {"params": params}), batch, key)

        (value, aux), grads = jax.value_and_grad(objective, has_aux=True)(state.params)
        if axis_name:
            value, aux, grads = jax.lax.pmean((value, aux, grads), axis_name)
        updated = apply_gradients(state, grads, optimizer, average_decay)
        model_state = merge(state.model_state, aux.updates)
        return updated.replace(model_state=model_state), {"loss": value, **aux.metrics}

    return step
