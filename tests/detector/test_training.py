from dataclasses import replace
from functools import partial
from pathlib import Path

import jax
import numpy as np
import pytest
from jax.sharding import NamedSharding, PartitionSpec

from ctxaug_jax.core.recipes import load_settings
from ctxaug_jax.detector.model import find_objects
from ctxaug_jax.detector.network import DetectorNetwork
from ctxaug_jax.detector.training import (
    learning_rate,
    make_detector_optimizer,
    make_detector_step,
)
from ctxaug_jax.loaders.detection import DetectionBatch
from ctxaug_jax.networks.resnet import Architecture
from ctxaug_jax.training.mesh import make_mesh
from ctxaug_jax.training.step import create_state
from ctxaug_jax.workflows.train_detector import TrainDetectorSettings
from tests.lowering import lower_for_accelerators

CONFIGS = Path(__file__).parents[2] / "configs"
PAPER = load_settings(TrainDetectorSettings, CONFIGS / "detector_paper.yaml")
CPU = load_settings(TrainDetectorSettings, CONFIGS / "detector_cpu.yaml")
SHALLOW = Architecture((1, 1, 1, 1), bottleneck=False, width=8)
RELEASED = replace(PAPER.network, first_stage=1, scales=(0.04, 0.1, 0.27, 0.44, 0.61, 0.78, 0.95))


def outline(network):
    images = jax.ShapeDtypeStruct((2, network.settings.size, network.settings.size, 3), np.uint8)
    return jax.eval_shape(network.init_with_output, jax.random.key(0), images)


def test_the_defaults_are_the_cpu_recipe():
    assert TrainDetectorSettings() == CPU


@pytest.mark.parametrize(
    ("shape", "classes", "anchors"), [(PAPER.network, 20, 11_640), (RELEASED, 1, 45_390)]
)
def test_blitznet_has_the_published_number_of_anchors(shape, classes, anchors):
    predictions, _ = outline(DetectorNetwork(classes, SHALLOW, shape))
    assert predictions.logits.shape == (2, anchors, classes + 1)
    assert predictions.anchors.shape == (anchors, 4)


def test_the_papers_rate_drops_tenfold_after_2000_and_4000_steps():
    rates = [float(learning_rate(PAPER)(step)) for step in (0, 1999, 2000, 3999, 4000, 5999)]
    assert rates == pytest.approx([1e-4, 1e-4, 1e-5, 1e-5, 1e-6, 1e-6])


def test_the_backbone_learns_at_its_own_rate():
    optimizer = make_detector_optimizer(replace(PAPER, backbone_rate=0.25))
    params = {"backbone": {"bias": np.ones(1, "f")}, "neck": {"bias": np.ones(1, "f")}}
    changes, _ = jax.jit(optimizer.update)(params, optimizer.init(params), params)
    np.testing.assert_allclose(jax.tree.leaves(changes), [[-0.25e-4], [-1e-4]], rtol=1e-4)


@pytest.mark.parametrize("recipe", [PAPER, CPU], ids=["paper", "cpu"])
def test_training_and_detection_lower_for_accelerators(recipe, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    network = DetectorNetwork(3, SHALLOW, recipe.network)
    _, variables = outline(network)
    state = jax.eval_shape(
        partial(create_state, optimizer=make_detector_optimizer(recipe)), variables
    )
    split = NamedSharding(make_mesh(), PartitionSpec("data"))
    rows, size = partial(jax.ShapeDtypeStruct, sharding=split), recipe.network.size
    batch = DetectionBatch(
        rows((4, size, size, 3), np.uint8),
        rows((4, 5, 4), np.float32),
        rows((4, 5), np.int32),
        rows((4, 5), bool),
        rows((4, 5), bool),
    )
    step = lower_for_accelerators(
        make_detector_step(network, recipe), state, batch, jax.random.key(0)
    )
    detect = lower_for_accelerators(find_objects, network, variables, batch.images)
    for exported in (step, detect):
        assert "stablehlo.convolution" in exported.mlir_module()
        assert exported.nr_devices == 2
