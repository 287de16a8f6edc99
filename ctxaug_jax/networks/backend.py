"""The choices that depend on the back end: the type of activations, and the form of a layer."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Literal, get_args

import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec
from jax.typing import DTypeLike
from jaxtyping import Array

from ctxaug_jax.core.errors import CtxaugError

Precision = Literal["auto", "float32", "bfloat16"]

# JAX's own kind of context is a part of the key of every compiled function.
_precision = jax.make_user_context("auto")
#: Within `with target_platform("cuda"):`, networks take the form that suits that platform.
target_platform = jax.make_user_context(None)


def on_cpu() -> bool:
    return (target_platform.value or jax.default_backend()) == "cpu"


@contextmanager
def precision(name: Precision) -> Iterator[None]:
    """Choose the arithmetic of the networks that are run within. Weights are always float32.

    Args:
        name: `auto` is bfloat16 on an accelerator and float32 on a CPU. There, `bfloat16` rounds
            only the factors of matrix products, since nothing else is faster in it.
    """
    if name not in get_args(Precision):
        raise CtxaugError(f"The precision must be one of {get_args(Precision)}, not {name!r}.")
    with ExitStack() as stack:
        stack.enter_context(_precision(name))
        if name == "bfloat16" and on_cpu():
            stack.enter_context(jax.default_matmul_precision("bfloat16"))
        elif name == "float32" and jax.default_matmul_precision.value == "bfloat16":
            stack.enter_context(jax.default_matmul_precision(None))
        yield


def compute_dtype() -> DTypeLike:
    """The type of activations."""
    return jnp.float32 if on_cpu() or _precision.value == "float32" else jnp.bfloat16


def describe_precision() -> str:
    """The arithmetic's part of a run's identity."""
    products = jax.default_matmul_precision.value
    return jnp.dtype(compute_dtype()).name + (f" with {products} products" if products else "")


def apply_kernel(layer: Callable[[Array, Array], Array], x: Array, kernel: Array) -> Array:
    """`layer(x, kernel)` in the type of `x`, with the kernel's gradients summed in float32.

    Left to itself, XLA would sum the devices' gradients in bfloat16, and only then convert them.
    """

    def rounded(x: Array, kernel: Array) -> Array:
        return layer(x, kernel.astype(x.dtype))

    mesh = jax.sharding.get_abstract_mesh()
    if x.dtype == kernel.dtype or mesh.size < 2 or mesh.manual_axes or x.shape[0] % mesh.size:
        return rounded(x, kernel)
    rows, whole = PartitionSpec(mesh.axis_names), PartitionSpec()
    return jax.shard_map(rounded, in_specs=(rows, whole), out_specs=rows, check_vma=False)(
        x, kernel
    )
