import jax
import jax.numpy as jnp
import numpy as np
import pytest

from ctxaug_jax.networks import conv, winograd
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
    monkeypatch.setattr(conv, "on_cpu", lambda: False)
    for got, plain in zip(ours, output_and_gradients(), strict=True):
        np.testing.assert_allclose(got, plain, atol=1e-4 * np.abs(plain).max())


def test_accelerators_compute_in_bfloat16_with_float32_weights(monkeypatch):
    monkeypatch.setattr(conv, "on_cpu", lambda: False)
    x = jax.ShapeDtypeStruct((1, 8, 8, 4), conv.compute_dtype())
    layer = conv.Conv(4, use_bias=True)
    y, variables = jax.eval_shape(lambda x: layer.init_with_output(jax.random.key(0), x), x)
    assert y.dtype == jnp.bfloat16
    assert {leaf.dtype.name for leaf in jax.tree.leaves(variables)} == {"float32"}


@pytest.mark.parametrize("cpu", [True, False])
@pytest.mark.parametrize("narrow", [2, 12])
def test_halving_is_a_strided_convolution_and_doubling_its_transpose(cpu, narrow, monkeypatch):
    monkeypatch.setattr(conv, "on_cpu", lambda: cpu)
    x, kernel = map(np.asarray, random_case((2, 4, 6, narrow), 4, 12))
    y = np.random.default_rng(1).normal(size=(2, 2, 3, 12)).astype("float32")
    padded = np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)])
    halved, doubled = np.zeros_like(y), np.zeros_like(padded)
    for i, j in np.ndindex(4, 4):
        halved += padded[:, i : i + 4 : 2, j : j + 6 : 2] @ kernel[i, j]
        doubled[:, i : i + 4 : 2, j : j + 6 : 2] += y @ kernel[i, j].T
    got = jax.jit(lambda x, y, k: (conv.halve(x, k), conv.double(y, k.swapaxes(2, 3))))(
        x, y, kernel
    )
    np.testing.assert_allclose(got[0], halved, atol=1e-5)
    np.testing.assert_allclose(got[1], doubled[:, 1:-1, 1:-1], atol=1e-5)
