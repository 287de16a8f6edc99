"""The pure pieces of training: first weights, loss and optimiser, and the step that they make."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array

from ctxaug_jax.detector.loss import detection_loss
from ctxaug_jax.detector.network import DetectorNetwork
from ctxaug_jax.detector.settings import DetectorSettings
from ctxaug_jax.loaders.detection import DetectionBatch
from ctxaug_jax.networks.pretrained import load_backbone
from ctxaug_jax.networks.resnet import Architecture, batch_norm_groups, first_stages
from ctxaug_jax.training.step import Aux, Metrics, TrainState, Variables, create_state, make_step

_WARM_UP = 0.08
_MAX_GRADIENT_NORM = 10.0


def init_detector(classes: int, settings: DetectorSettings) -> tuple[DetectorNetwork, TrainState]:
    """The network, and its state at step 0: an ImageNet backbone under a random neck."""
    architecture, backbone = load_backbone(settings.backbone)
    network = make_network(classes, architecture, settings)
    neck = init_neck(network, settings.seed)
    variables = {name: {"backbone": tree, **neck.get(name, {})} for name, tree in backbone.items()}
    return network, make_detector_state(variables, settings)


def make_network(
    classes: int, architecture: Architecture, settings: DetectorSettings
) -> DetectorNetwork:
    frozen_norms = first_stages(settings.frozen_stages if settings.train_batch_norm else 4)
    bfloat16 = settings.bfloat16_backbone and settings.frozen_stages == 4
    return DetectorNetwork(
        classes, architecture, settings.network, frozen_norms, settings.loss.match_iou, bfloat16
    )


def init_neck(network: DetectorNetwork, seed: int) -> dict[str, Any]:
    """Random variables for all but the backbone."""

    @jax.jit
    def init(key: Array) -> dict[str, Any]:
        images = jnp.zeros((1, network.settings.size, network.settings.size, 3), jnp.uint8)
        made = network.init(key, images)
        return {name: {"neck": tree["neck"]} for name, tree in made.items() if "neck" in tree}

    return init(jax.random.key(seed))


def make_detector_state(variables: Variables, settings: DetectorSettings) -> TrainState:
    frozen = [f"backbone/{part}" for part in first_stages(settings.frozen_stages)]
    return create_state(variables, make_detector_optimizer(settings), frozen)


def learning_rate(settings: DetectorSettings) -> Callable[[Any], Any]:
    """The rate at each step."""
    peak, steps = settings.learning_rate, settings.steps
    if settings.rate_drops:
        drops = {round(share * steps): 0.1 for share in settings.rate_drops}
        return optax.piecewise_constant_schedule(peak, drops)
    return optax.warmup_cosine_decay_schedule(peak / 25, peak, int(_WARM_UP * steps), steps)


def make_detector_optimizer(settings: DetectorSettings) -> optax.GradientTransformation:
    """AdamW, or with `optimizer="muon"`, Muon for the neck's inner kernels and AdamW elsewhere."""
    rate, decay = learning_rate(settings), settings.weight_decay

    def group(path: tuple[Any, ...], leaf: Any) -> str:
        if path[0].key == "backbone":
            return "backbone"
        is_inner_kernel = [key.key for key in path[-2:]] == ["conv", "kernel"]
        return settings.optimizer if is_inner_kernel else "adam"

    kernels = partial(jax.tree.map, lambda leaf: leaf.ndim > 1)
    adam = optax.adamw(rate, weight_decay=decay, mask=kernels)
    as_matrix = optax.contrib.MuonDimensionNumbers(reduction_axis=(0, 1, 2), output_axis=3)
    muon = optax.contrib.muon(
        rate,
        beta=0.9,
        weight_decay=decay,
        consistent_rms=0.2,  # steps of the size of Adam's, so that one rate serves both
        muon_weight_dimension_numbers=partial(jax.tree.map, lambda _: as_matrix),
    )
    backbone = optax.chain(adam, optax.scale(settings.backbone_rate))
    return optax.chain(
        optax.clip_by_global_norm(_MAX_GRADIENT_NORM),
        optax.partition(
            {"adam": adam, "muon": muon, "backbone": backbone},
            partial(jax.tree.map_with_path, group),
        ),
    )


def make_detector_step(
    network: DetectorNetwork, settings: DetectorSettings, axis_name: str | None = None
) -> Callable[[TrainState, DetectionBatch, Array], tuple[TrainState, Metrics]]:
    """Build `step(state, batch, key) -> (state, metrics)`, for `jit`, or `pmap` over the axis."""

    def loss(variables: Variables, batch: DetectionBatch, key: Array) -> tuple[Array, Aux]:
        with batch_norm_groups(1 if axis_name else settings.batch_norm_groups):
            outputs: Any = network.apply(variables, batch.images, train=True, mutable="batch_stats")
        predictions, updates = outputs
        value, parts = detection_loss(predictions, batch, settings.loss)
        return value, Aux(parts, updates)

    return make_step(loss, make_detector_optimizer(settings), axis_name=axis_name)
