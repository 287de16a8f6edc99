"""A matrix product whose gradient for the weights is fast on the CPU."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


@jax.custom_jvp
def _weights(matrix: Array) -> Array:
    return matrix


@_weights.defjvp
def _weights_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    # XLA would fold this transpose into the product that gives the gradient, and so leave its
    # fast kernels, which take no transposed left side, for ones of half the speed.
    return primals[0], jax.lax.optimization_barrier(tangents[0].mT).mT


def product(
    x: Float[Array, "*axes inputs"], matrix: Float[Array, "inputs outputs"]
) -> Float[Array, "*axes outputs"]:
    """`x @ matrix`, in float32 or wider. A default matmul precision of bfloat16 rounds both."""
    rows, matrix = x.reshape(-1, len(matrix)), _weights(matrix)
    # XLA's CPU back end passes over that setting, though its bfloat16 kernels are twice as fast.
    if jax.default_matmul_precision.value == "bfloat16":
        rows, matrix = rows.astype(jnp.bfloat16), matrix.astype(jnp.bfloat16)
    dtype = jnp.promote_types(x.dtype, jnp.float32)
    return jnp.matmul(rows, matrix, preferred_element_type=dtype).reshape(*x.shape[:-1], -1)
