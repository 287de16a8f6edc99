"""Arrays and weights, from JAX to PyTorch. Without PyTorch, a test that imports this is skipped."""

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

torch = pytest.importorskip("torch")
tools = pytest.importorskip("scripts.baselines.torch_tools")


def tensor(array):
    return torch.tensor(np.array(array))


def channels_first(images):
    return tensor(images).permute(0, 3, 1, 2)


def share_weights(shapes, network, deviation):
    """Give a PyTorch network and a Flax one the same random weights, and return Flax's."""
    rng = np.random.default_rng(0)

    def draw(path, slot):
        middle = float(path[-1].key in ("scale", "var"))
        return rng.normal(middle, deviation, slot.shape).astype("float32")

    variables = jax.tree.map_with_path(draw, shapes)
    tensors = flatten_dict(variables, sep="/")
    tools.load_flax(network, tensors)
    np.testing.assert_equal(tools.as_flax(network, tensors), tensors)
    return variables
