"""Starting from a trained detector, whose classes may be others."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Int

from ctxaug_jax.datasets.dataset import match_classes
from ctxaug_jax.detector.model import Detector
from ctxaug_jax.detector.network import DetectorNetwork
from ctxaug_jax.detector.settings import DetectorSettings, NetworkSettings
from ctxaug_jax.detector.training import init_neck, make_detector_state, make_network
from ctxaug_jax.training.step import TrainState


def init_from_detector(
    detector: Detector, classes: Sequence[str], settings: DetectorSettings
) -> tuple[DetectorNetwork, TrainState]:
    """`init_detector` from a trained one's weights, for `settings` with its network's shape.

    Classes are matched by name. A new one gets fresh outputs, and a lost one loses its own.
    """
    network = make_network(len(classes), detector.network.architecture, settings)
    fresh, variables = (
        flatten_dict(init_neck(network, settings.seed)),
        flatten_dict(detector.variables),
    )
    known = [-1 if label is None else label for label in match_classes(classes, detector.classes)]
    sources = _output_sources(np.array(known), len(detector.classes), settings.network)
    for path in filter(_is_output, fresh):
        variables[path] = np.where(
            sources >= 0, np.asarray(variables[path])[..., sources], np.asarray(fresh[path])
        )
    return network, make_detector_state(unflatten_dict(variables), settings)


def _is_output(path: tuple[Any, ...]) -> bool:
    """Whether it is of the FPN's shared output layer, or of one of BlitzNet's heads."""
    return path[-2] == "output" or path[-2].startswith("head")


def _output_sources(
    known: Int[np.ndarray, " classes"], before: int, shape: NetworkSettings
) -> Int[np.ndarray, " channels"]:
    """For each output channel, the trained one that it starts from, or -1."""
    anchors = len(shape.aspects) + 1
    if shape.neck == "light":  # the classes, then five channels for each anchor
        return np.concatenate([known, before + np.arange(5 * anchors)])
    # For each anchor: four offsets, the classes, and background.
    one = np.concatenate([np.arange(4), np.where(known >= 0, 4 + known, -1), [4 + before]])
    return np.where(one >= 0, one + (before + 5) * np.arange(anchors)[:, None], -1).ravel()
