"""The choices that depend on the back end: the type of activations, and the form of a layer."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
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


@cache
def cpu_has_bfloat16() -> bool:
    """Whether Linux lists the x86 instructions for it, which Zen 4 and Sapphire Rapids brought."""
    info = Path("/proc/cpuinfo")
    return info.exists() and "avx512_bf16" in info.read_text()


@contextmanager
def precision(name: Precision) -> Iterator[None]:
    """Choose the arithmetic of the networks that are run within. Weights are always float32.

    Args:
        name: `auto` is bfloat16 on an accelerator. On a CPU it is float32, but for a detector's
            frozen backbone if the processor has bfloat16. There, `bfloat16` also rounds the
            factors of all matrix products, since nothing else is faster in it.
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


def frozen_backbone_dtype() -> DTypeLike:
    """The type of activations in a backbone that needs no gradients."""
    # An exported program may run on another processor.
    is_fast = target_platform.value is None and cpu_has_bfloat16()
    return jnp.bfloat16 if is_fast and _precision.value != "float32" else compute_dtype()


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
