import os
import tempfile

# Set before JAX, TFDS or the hub client is imported, and inherited by child processes.
if not os.environ.get("CTXAUG_TEST_ANY_DEVICE"):
    os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["JAX_NUM_CPU_DEVICES"] = "2"
os.environ["JAX_NUMPY_RANK_PROMOTION"] = "raise"
os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["NO_GCE_CHECK"] = "true"
os.environ["XDG_CACHE_HOME"] = (_cache := tempfile.TemporaryDirectory()).name

import hypothesis
import jax
import pytest
import safetensors.numpy

from tests.hub_dinov2 import random_dinov2
from tests.processes import spawn
from tests.timm_resnet import random_timm_resnet

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def tiny_backbone(tmp_path_factory):
    """The path of a narrow ResNet with random weights, in timm's format."""
    path = tmp_path_factory.mktemp("weights") / "tiny.safetensors"
    safetensors.numpy.save_file(random_timm_resnet((1, 1, 1, 1), bottleneck=False, width=8), path)
    return str(path)


@pytest.fixture(scope="session")
def tiny_dinov2(tmp_path_factory):
    """The path of a DINOv2 with random weights. Its features tell plain colours apart."""
    path = tmp_path_factory.mktemp("weights") / "dinov2.safetensors"
    safetensors.numpy.save_file(random_dinov2(depth=1), path)
    return str(path)


@pytest.fixture(scope="module")
def quick_compiles():
    """For tests of tiny networks, whose time is nearly all in XLA's optimiser."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.fixture(scope="module")
def launch():
    """Starts `ctxaug` with some arguments. What a failed test leaves running is killed."""
    started = []

    def start(*command, devices=1):
        started.append(spawn(*command, devices=devices))
        return started[-1]

    yield start
    for process in started:
        process.kill()
