"""Data parallelism: weights on every device, and each batch split among them."""

from collections.abc import Callable, Sequence
from functools import lru_cache, wraps
from typing import Any

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from ctxaug_jax.core.errors import CtxaugError


def make_mesh(devices: Sequence[Any] | None = None) -> Mesh:
    """One axis, `data`, over `devices`: by default all those of every host."""
    return Mesh(np.array(devices or jax.devices()), ("data",), axis_types=(AxisType.Auto,))


def replicated(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec())


def replicate(tree: Any, mesh: Mesh) -> Any:
    """Put a fresh copy of `tree`, which all hosts hold alike, on every device."""
    return jax.tree.map(
        lambda leaf: jax.make_array_from_process_local_data(replicated(mesh), np.array(leaf)), tree
    )


@lru_cache(maxsize=1)  # so that runs of one step, as the teacher's folds are, compile it once
def jit_step(step: Callable[..., Any], mesh: Mesh) -> Any:
    """A training step over the mesh. Its state is donated, and its layers can see the mesh."""

    @wraps(step)
    def on_mesh(*arguments: Any) -> Any:
        with jax.sharding.use_abstract_mesh(mesh.abstract_mesh):
            return step(*arguments)

    return jax.jit(on_mesh, donate_argnums=0, out_shardings=replicated(mesh))


def check_batch_size(size: int, devices: int) -> None:
    if size % devices:
        raise CtxaugError(
            f"A batch of {size} can't be split among {devices} devices. "
            "Choose a --batch-size that is a multiple of that."
        )


def shard(batch: Any, mesh: Mesh) -> Any:
    """Split this host's part of a batch among its devices, along the first axis."""
    check_batch_size(len(jax.tree.leaves(batch)[0]), len(mesh.local_devices))
    return jax.make_array_from_process_local_data(NamedSharding(mesh, PartitionSpec("data")), batch)


def host_share(batch: Any) -> Any:
    """This host's part of a batch that every host has made whole."""
    hosts, host = jax.process_count(), jax.process_index()
    return jax.tree.map(lambda rows: np.split(rows, hosts)[host], batch)


def gather(tree: Any, mesh: Mesh) -> Any:
    """Arrays that are split among the devices, whole and as NumPy arrays on every host."""
    return jax.device_get(jax.device_put(tree, replicated(mesh)))


def pad_rows(rows: np.ndarray, count: int) -> np.ndarray:
    """Repeat the last row until there are `count`, so that compiled shapes stay fixed."""
    return np.pad(rows, [(0, count - len(rows))] + [(0, 0)] * (rows.ndim - 1), mode="edge")
