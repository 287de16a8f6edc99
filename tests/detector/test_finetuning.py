from dataclasses import replace

import jax
import numpy as np
import pytest

import ctxaug_jax as ca

pytestmark = pytest.mark.usefixtures("quick_compiles")


@pytest.mark.parametrize("neck", ["light", "resskip"])
def test_kept_classes_keep_their_logits_in_any_order(neck, tiny_backbone):
    shape = ca.NetworkSettings(size=32, neck=neck, width=4, first_stage=4, scales=(0.3, 0.6))
    settings = ca.DetectorSettings(backbone=tiny_backbone, network=shape, optimizer="adam")
    network, state = ca.init_detector(3, settings)
    rng = np.random.default_rng(0)
    trained = jax.tree.map(lambda x: rng.normal(0, 1, x.shape).astype("float32"), state.params)
    before = ca.Detector(network, state.replace(params=trained).variables, "abc", (1, 2, 3))
    tuned, start = ca.init_from_detector(
        before, ["c", "new", "a", "newer"], replace(settings, seed=1)
    )
    images = rng.integers(0, 256, (1, 32, 32, 3), np.uint8)
    old, new = (
        jax.jit(n.apply)(v, images)
        for n, v in [(network, before.variables), (tuned, start.variables)]
    )
    np.testing.assert_allclose(new.offsets, old.offsets, rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(
        new.logits[..., [0, 2, 4]], old.logits[..., [2, 0, 3]], rtol=1e-4, atol=1e-4
    )
    assert not np.allclose(new.logits[..., 1], old.logits[..., 1], atol=0.1)
