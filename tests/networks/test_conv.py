import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from ctxaug_jax.networks import backend, conv, winograd
from ctxaug_jax.networks.products import product
from ctxaug_jax.networks.resnet import BatchNorm
from tests.timm_resnet import conv2d


def random_case(shape, size, outputs):
    rng = np.random.default_rng(0)
    kernel = rng.normal(0, (size * size * shape[-1]) ** -0.5, (size, size, shape[-1], outputs))
    return jnp.asarray(rng.normal(size=shape), "float32"), jnp.asarray(kernel, "float32")


@pytest.mark.parametrize(
    ("shape", "size", "stride", "tile"),
    [
        ((2, 7, 9, 32), 1, 2, None),
        ((2, 7, 9, 32), 3, 2, None),
        ((1, 2, 2, 32), 3, 1, None),
        ((2, 9, 8, 3), 7, 2, None),
        ((40, 2, 5, 32), 3, 1, 2),
        ((4, 19, 23, 32), 3, 1, 4),
    ],
)
def test_every_cpu_route_matches_a_direct_convolution(shape, size, stride, tile, monkeypatch):
    if (size, stride) == (3, 1):
        assert winograd.best_tile(*shape[:3]) == tile
    x, kernel = random_case(shape, size, 32)

    def output_and_gradients():
        def run(x, kernel):
            y, pull_back = jax.vjp(lambda x, k: conv.convolve(x, k, stride), x, kernel)
            return y, *pull_back(jnp.sin(y))

        return jax.jit(run)(x, kernel)

    ours = output_and_gradients()
    expected = conv2d(np.asarray(x), np.asarray(kernel).transpose(3, 2, 0, 1), stride)
    np.testing.assert_allclose(ours[0], expected, atol=1e-4)
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    for got, plain in zip(ours, output_and_gradients(), strict=True):
        np.testing.assert_allclose(got, plain, atol=1e-4 * np.abs(plain).max())


def test_asking_jax_for_bfloat16_rounds_the_factors_but_not_their_sum():
    # bfloat16 has 8 bits: 1 + 2^-9 rounds to 1, and 256 + 1 would round to 256.
    x, matrix, multiply = jnp.array([[1 + 2**-9, 1]]), jnp.array([[256.0], [1]]), jax.jit(product)
    assert multiply(x, matrix).item() == 257.5
    with jax.default_matmul_precision("bfloat16"):
        assert multiply(x, matrix).item() == 257
        gradient = jax.grad(lambda matrix: product(x, matrix).sum())(matrix)
    assert (gradient.dtype, gradient.tolist()) == (jnp.float32, [[1], [1]])


def test_accelerators_compute_in_bfloat16_with_float32_weights(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    x = jax.ShapeDtypeStruct((1, 8, 8, 4), backend.compute_dtype())
    layer = conv.Conv(4, use_bias=True)
    y, variables = jax.eval_shape(lambda x: layer.init_with_output(jax.random.key(0), x), x)
    assert y.dtype == jnp.bfloat16
    assert {leaf.dtype.name for leaf in jax.tree.leaves(variables)} == {"float32"}


@pytest.mark.parametrize("cpu", [True, False])
@pytest.mark.parametrize(("inputs", "width"), [(2, 6), (32, 6), (32, 8)])
def test_halving_is_a_strided_convolution_and_doubling_its_transpose(
    cpu, inputs, width, monkeypatch
):
    monkeypatch.setattr(jax, "default_backend", lambda: "cpu" if cpu else "tpu")
    x, kernel = map(np.asarray, random_case((2, 4, width, inputs), 4, 12))
    y = np.random.default_rng(1).normal(size=(2, 2, width // 2, 12)).astype("float32")
    padded = np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)])
    halved, doubled = np.zeros_like(y), np.zeros_like(padded)
    for i, j in np.ndindex(4, 4):
        halved += padded[:, i : i + 4 : 2, j : j + width : 2] @ kernel[i, j]
        doubled[:, i : i + 4 : 2, j : j + width : 2] += y @ kernel[i, j].T
    got = jax.jit(
        lambda x, y, k: (conv.downsample_conv(x, k), conv.upsample_conv(y, k.swapaxes(2, 3)))
    )(x, y, kernel)
    np.testing.assert_allclose(got[0], halved, atol=1e-5)
    np.testing.assert_allclose(got[1], doubled[:, 1:-1, 1:-1], atol=1e-5)


def test_a_product_has_the_derivatives_of_a_plain_one_in_both_modes():
    x, kernel = random_case((2, 3, 3, 4), 1, 5)

    def curvature(multiply):
        return jax.hessian(lambda matrix: jnp.sin(multiply(x, matrix)).sum())(kernel[0, 0])

    np.testing.assert_allclose(curvature(product), curvature(jnp.matmul), atol=1e-5)


@pytest.mark.parametrize("shape", [(2, 8, 8, 3), (1, 7, 5, 2)])
def test_pooling_and_its_gradient_match_flax_even_where_values_tie(shape, monkeypatch):
    x = jnp.round(random_case(shape, 1, 1)[0]) - 3

    def pooled_and_slope():
        y, pull_back = jax.vjp(conv.max_pool, x)
        return y, pull_back(jnp.ones_like(y))[0]

    ours, our_slope = pooled_and_slope()
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    theirs, their_slope = pooled_and_slope()
    np.testing.assert_array_equal(ours, theirs)
    np.testing.assert_allclose((our_slope * x).sum(), (their_slope * x).sum())


@pytest.mark.parametrize("train", [True, False])
def test_batch_norm_matches_flax(train):
    x = 2 * random_case((3, 4, 5, 6), 1, 1)[0] + 1
    ours, theirs = BatchNorm(6), nn.BatchNorm(not train, momentum=0.9)
    first = theirs.init(jax.random.key(0), x)
    jax.tree.map(np.testing.assert_array_equal, ours.init(jax.random.key(0), x, train), first)
    variables = jax.tree.map(lambda leaf: leaf + np.linspace(0, 1, 6, dtype="float32"), first)

    def run(layer, *flags):
        def loss(x):
            y, updates = layer.apply(variables, x, *flags, mutable="batch_stats")
            return jnp.sin(y).sum(), (y, updates)

        return jax.tree.leaves(jax.grad(loss, has_aux=True)(x))

    for got, expected in zip(run(ours, train), run(theirs), strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-5)
