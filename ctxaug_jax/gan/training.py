"""The pure pieces of training: first weights, and a step that updates both networks."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array, Float

from ctxaug_jax.datasets.dataset import match_classes
from ctxaug_jax.detector.model import Detector
from ctxaug_jax.detector.network import DetectorNetwork
from ctxaug_jax.gan.critic import Critic, Images, ProjectedCritic, score
from ctxaug_jax.gan.diff_augment import diff_augment
from ctxaug_jax.gan.generator import Generator, sample_latents
from ctxaug_jax.gan.loss import critic_loss
from ctxaug_jax.gan.position import detector_loss
from ctxaug_jax.gan.settings import GanSettings
from ctxaug_jax.loaders.layouts import Layout, LayoutBatch
from ctxaug_jax.networks.pretrained import load_backbone
from ctxaug_jax.training.step import (
    Metrics,
    TrainState,
    Variables,
    apply_gradients,
    create_state,
    make_step,
    step_key,
)


class FrozenDetector(NamedTuple):
    """The detector's variables, and its label for each of the generator's classes."""

    variables: Any
    labels: Any


class GanState(NamedTuple):
    """Both networks in training, and the detector, which no step changes."""

    generator: TrainState
    critic: TrainState
    detector: FrozenDetector | None = None


def make_critic(generator: Generator, settings: GanSettings) -> tuple[Critic, Variables]:
    """The critic, and the pretrained variables of its backbone, if it has one."""
    seen = generator.classes if generator.settings.conditioning == "soft" else 0
    if settings.critic.backbone is None:
        return Critic(seen, generator.settings.size, settings.critic), {}
    architecture, weights = load_backbone(settings.critic.backbone)
    critic = ProjectedCritic(seen, generator.settings.size, settings.critic, architecture)
    return critic, {name: {"backbone": tree} for name, tree in weights.items()}


def _optimizers(settings: GanSettings) -> list[optax.GradientTransformation]:
    def adam(rate: float, updates: int) -> optax.GradientTransformation:
        steady = round(settings.decay_from * settings.steps) * updates
        schedule = optax.linear_schedule(rate, 0, settings.steps * updates - steady, steady)
        return optax.adam(schedule, b1=0, b2=0.99)

    return [
        adam(settings.learning_rate, settings.generator_updates),
        adam(settings.learning_rate * settings.critic_rate, settings.critic_updates),
    ]


def init_gan(
    classes: Sequence[str], settings: GanSettings, detector: Detector | None = None
) -> tuple[Generator, GanState]:
    """The generator, and the state at step 0. Step two needs the `detector`."""
    generator = Generator(len(classes), settings.generator)
    critic, pretrained = make_critic(generator, settings)
    size, optimizers = settings.generator.size, _optimizers(settings)

    @jax.jit
    def init(key: Array, pretrained: Variables) -> tuple[TrainState, TrainState]:
        layout = Layout(jnp.zeros((1, 1, 4)), jnp.zeros((1, 1), int), jnp.zeros((1, 1), bool))
        generator_key, critic_key = jax.random.split(key)
        variables = generator.init(generator_key, sample_latents(key, layout, size), layout)
        fresh = flatten_dict(critic.init(critic_key, jnp.zeros((1, size, size, 3)), layout))
        known = flatten_dict(pretrained)
        critic_variables = unflatten_dict({k: known.get(k, value) for k, value in fresh.items()})
        return (
            create_state(variables, optimizers[0], ema=True),
            create_state(critic_variables, optimizers[1], frozen=["backbone"]),
        )

    frozen = None
    if detector:
        labels = [label or 0 for label in match_classes(classes, detector.classes)]
        frozen = FrozenDetector(detector.variables, jnp.array(labels))
    # The default generator of random bits takes three times as long to compile.
    generator_state, critic_state = init(jax.random.key(settings.seed, impl="rbg"), pretrained)
    return generator, GanState(generator_state, critic_state, frozen)


def make_gan_step(
    generator: Generator,
    settings: GanSettings,
    detector: DetectorNetwork | None = None,
    axis_name: str | None = None,
) -> Callable[[GanState, LayoutBatch, Array], tuple[GanState, Metrics]]:
    """Build `step(state, batch, key) -> (state, metrics)`, for `jit`, or `pmap` over the axis.

    Without a detector it is the paper's step one, and with one its step two. A batch has
    `batch_size * critic_updates` examples.
    """
    critic, _ = make_critic(generator, settings)
    generator_optimizer, critic_optimizer = _optimizers(settings)
    update_critic = make_step(partial(critic_loss, critic), critic_optimizer, axis_name=axis_name)
    forward = partial(_forward, generator, critic)

    def step(state: GanState, batch: LayoutBatch, key: Array) -> tuple[GanState, Metrics]:
        if detector is None and generator.settings.conditioning == "mask":
            # The paper's first step learns from noise alone.
            batch = batch._replace(layout=batch.layout._replace(valid=batch.layout.valid & False))
        turns = settings.critic_updates + settings.generator_updates
        keys = iter(jax.random.split(step_key(key, state.generator, axis_name), 2 * turns))
        for turn in range(settings.critic_updates):
            examples = _rows(batch, turn, settings.critic_updates)
            passed = forward(state, examples, next(keys))
            critic_state, metrics = update_critic(state.critic, passed.critic_batch, next(keys))
            state = state._replace(critic=critic_state)
        for turn in range(settings.generator_updates):
            if turn:  # The first update reuses the forward pass that the critic learned from.
                passed = forward(state, examples, next(keys))
            grads, parts = _generator_grads(critic, detector, settings, state, passed, next(keys))
            if axis_name:
                parts, grads = jax.lax.pmean((parts, grads), axis_name)
            moved = apply_gradients(
                state.generator, grads, generator_optimizer, settings.average_decay
            )
            state = state._replace(generator=moved)
        return state, metrics | parts

    return step


def _rows(batch: LayoutBatch, turn: int, turns: int) -> LayoutBatch:
    """One turn's examples, taken evenly from all devices."""
    return jax.tree.map(lambda rows: rows.reshape(-1, turns, *rows.shape[1:])[:, turn], batch)


class _Forward(NamedTuple):
    """Generated images, what `critic_loss` takes, and the way back from each to its cause."""

    fake: Images
    layout: Layout
    critic_batch: tuple[Any, Any, Layout]
    generator_vjp: Callable[..., Any]
    features_vjp: Callable[..., Any]


def _forward(
    generator: Generator, critic: Critic, state: GanState, batch: LayoutBatch, key: Array
) -> _Forward:
    noise_key, augment_key = jax.random.split(key)
    layout, latents = batch.layout, sample_latents(noise_key, batch.layout, generator.settings.size)
    apply: Any = generator.apply
    fake, generator_vjp = jax.vjp(
        lambda params: apply({"params": params}, latents, layout), state.generator.params
    )

    def features(images: Images) -> tuple[Any, Array]:
        keys = jax.random.split(augment_key, len(images))  # alike for both, so boxes are too
        images, boxes = jax.vmap(partial(diff_augment, critic.settings))(keys, images, layout.boxes)
        return critic.apply(state.critic.variables, images, method="features"), boxes

    real, boxes = features(batch.images / 127.5 - 1)
    of_fake, features_vjp = jax.vjp(lambda x: critic.standardise(features(x)[0], real), fake)
    critic_batch = critic.standardise(real, real), of_fake, layout._replace(boxes=boxes)
    return _Forward(fake, layout, critic_batch, generator_vjp, features_vjp)


def _generator_grads(
    critic: Critic,
    detector: DetectorNetwork | None,
    settings: GanSettings,
    state: GanState,
    passed: _Forward,
    key: Array,
) -> tuple[Any, Metrics]:
    real, fake, layout = passed.critic_batch
    apply: Any = partial(critic.apply, state.critic.variables)
    embedding = apply(layout, method="embed")
    scores, scores_vjp = jax.vjp(lambda x: score(apply(x, embedding, method="logits")), fake)
    (image_grads,) = passed.features_vjp(*scores_vjp(jnp.full_like(scores, -1 / len(scores))))
    parts: Metrics = {}
    if detector and (frozen := state.detector):
        real_scores = score(apply(real, embedding, method="logits"))
        chosen = realest(scores, real_scores, layout, settings.position.realest)
        target = jax.tree.map(lambda rows: rows[chosen], passed.layout)
        target = target._replace(labels=frozen.labels[target.labels])
        position_grads, parts = jax.grad(
            lambda x: detector_loss(detector, frozen.variables, x[chosen], target, settings, key),
            has_aux=True,
        )(passed.fake)
        if strength := settings.position.strength:  # VQGAN's adaptive weight
            norms = [optax.tree.norm(one) for one in (image_grads, position_grads)]
            position_grads *= strength * norms[0] / (norms[1] + 1e-12)
        image_grads += position_grads
    return passed.generator_vjp(image_grads)[0], parts


def realest(
    fake_scores: Float[Array, " batch"],
    real_scores: Float[Array, " batch"],
    layout: Layout,
    share: float,
) -> Array:
    """The rows of that share of the generated images that come closest to their real partners.

    A conditional critic's scores compare only within one layout. Images with no objects come last,
    as they have the least to learn from a detector.
    """
    margins = jnp.where(layout.valid.any(axis=1), fake_scores - real_scores, -jnp.inf)
    return jax.lax.top_k(margins, math.ceil(share * len(margins)))[1]
