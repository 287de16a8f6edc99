import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ctxaug_jax as ca
from ctxaug_jax.networks.backend import compute_dtype, describe_precision, target_platform
from ctxaug_jax.networks.conv import Conv, Resample
from ctxaug_jax.networks.resnet import BatchNorm, ConvNorm, batch_norm_groups
from ctxaug_jax.training.mesh import jit_step, make_mesh, replicate, shard

KEY = jax.random.key(0)
X = 1 + 2 * jax.random.normal(KEY, (4, 4, 4, 3))


def test_a_compiled_function_follows_the_precision():
    cast = jax.jit(lambda x: x.astype(compute_dtype()))
    with target_platform("cuda"):
        assert cast(1.0).dtype == jnp.bfloat16
        with ca.precision("float32"):
            assert cast(1.0).dtype == jnp.float32
    with target_platform("cpu"), ca.precision("bfloat16"):
        assert describe_precision() == "float32 with bfloat16 products"
        with ca.precision("float32"):
            assert describe_precision() == "float32"


@pytest.mark.parametrize("layer", [Conv(2, use_bias=True), Resample(2), Resample(2, up=True)])
def test_devices_sum_their_gradients_in_float32(layer):
    def step(params, x):
        return jax.grad(lambda p: layer.apply(p, x.astype(jnp.bfloat16)).astype("f").sum())(params)

    mesh, params = make_mesh(), layer.init(KEY, X)
    with target_platform("cuda"):
        on_mesh, arguments = (
            jit_step(step, mesh),
            (replicate(params, mesh), shard(np.array(X), mesh)),
        )
        text = on_mesh.lower(*arguments).as_text()
        halves = jax.tree.map(np.add, *(jax.jit(step)(params, half) for half in np.split(X, 2)))
        grads = on_mesh(*arguments)
    assert re.findall(r"(?s)all_reduce.*?tensor<(b?f\d+)>", text) == ["f32"]
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-5), grads, halves)


def test_folding_a_frozen_batch_norm_into_its_kernel_changes_nothing():
    layer = ConvNorm(5)
    variables = jax.tree.map(
        lambda x: x + np.linspace(0, 1, 5, dtype="f"), jax.device_get(layer.init(KEY, X, False))
    )
    apart = layer.apply(variables, X, False)
    with target_platform("cuda"):
        np.testing.assert_allclose(layer.apply(variables, X, False), apart, atol=1e-4)


def test_each_group_is_normalised_alone():
    layer = BatchNorm(3)
    variables = layer.init(KEY, X, True)
    halves = [layer.apply(variables, half, True, mutable="batch_stats") for half in np.split(X, 2)]
    with batch_norm_groups(2):
        y, updates = layer.apply(variables, X, True, mutable="batch_stats")
    np.testing.assert_allclose(y, np.concatenate([half[0] for half in halves]), atol=1e-5)
    for name, value in updates["batch_stats"].items():
        mean = np.mean([half[1]["batch_stats"][name] for half in halves], axis=0)
        np.testing.assert_allclose(value, mean, rtol=1e-5)
