"""The pure pieces of training: first weights, and a step that updates both networks."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from ctxaug_jax.datasets.dataset import match_classes
from ctxaug_jax.detector.model import Detector
from ctxaug_jax.detector.network import DetectorNetwork
from ctxaug_jax.gan.critic import Critic, Images, gradient_penalty
from ctxaug_jax.gan.generator import Generator, draw_noise
from ctxaug_jax.gan.position import disturb, position_loss
from ctxaug_jax.gan.settings import GanSettings
from ctxaug_jax.loaders.layouts import Layout, LayoutBatch
from ctxaug_jax.networks.backend import precision
from ctxaug_jax.training.step import (
    Aux,
    Metrics,
    TrainState,
    Variables,
    apply_gradients,
    create_state,
    make_step,
    step_key,
)

# Nothing else fixes the level of the scores, which would wander until bfloat16 lost their digits.
_DRIFT = 1e-3


class Frozen(NamedTuple):
    """The detector's variables, and its label for each of the generator's classes."""

    variables: Any
    labels: Any


class GanState(NamedTuple):
    """Both networks in training, and the detector, which no step changes."""

    generator: TrainState
    critic: TrainState
    detector: Frozen | None = None


def _critic_of(generator: Generator, settings: GanSettings) -> Critic:
    seen = generator.classes if generator.settings.conditioning == "soft" else 0
    return Critic(seen, generator.settings.size, settings.critic)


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
    critic = _critic_of(generator, settings)
    size, optimizers = settings.generator.size, _optimizers(settings)

    @jax.jit
    def init(key: Array) -> tuple[TrainState, TrainState]:
        layout = Layout(jnp.zeros((1, 1, 4)), jnp.zeros((1, 1), int), jnp.zeros((1, 1), bool))
        generator_key, critic_key = jax.random.split(key)
        drawing = generator.init(generator_key, draw_noise(key, layout, size), layout)
        judging = critic.init(critic_key, jnp.zeros((1, size, size, 3)), layout)
        return create_state(drawing, optimizers[0], average=True), create_state(
            judging, optimizers[1]
        )

    frozen = None
    if detector:
        labels = [label or 0 for label in match_classes(classes, detector.classes)]
        frozen = Frozen(detector.variables, jnp.array(labels))
    # The default generator of random bits takes three times as long to compile.
    drawing, judging = init(jax.random.key(settings.seed, impl="rbg"))
    return generator, GanState(drawing, judging, frozen)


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
    critic = _critic_of(generator, settings)
    generator_optimizer, critic_optimizer = _optimizers(settings)
    update_critic = make_step(
        partial(critic_loss, critic, settings), critic_optimizer, axis_name=axis_name
    )
    judge = jax.value_and_grad(partial(_generator_loss, critic, detector, settings), has_aux=True)

    def draw(state: TrainState, layout: Layout, key: Array) -> tuple[Images, Callable[..., Any]]:
        noise = draw_noise(key, layout, generator.settings.size)
        apply: Any = generator.apply
        return jax.vjp(lambda params: apply({"params": params}, noise, layout), state.params)

    def step(state: GanState, batch: LayoutBatch, key: Array) -> tuple[GanState, Metrics]:
        drawing, judging, frozen = state
        if detector is None and generator.settings.conditioning == "mask":
            # The paper's first step learns from noise alone.
            batch = batch._replace(layout=batch.layout._replace(valid=batch.layout.valid & False))
        turns = settings.critic_updates + settings.generator_updates
        keys = iter(jax.random.split(step_key(key, drawing, axis_name), 2 * turns))
        for turn in range(settings.critic_updates):
            real, layout = _rows(batch, turn, settings.critic_updates)
            fake, pull_back = draw(drawing, layout, next(keys))
            judging, metrics = update_critic(judging, (real / 127.5 - 1, fake, layout), next(keys))
        for turn in range(settings.generator_updates):
            if turn:  # The first update learns from the images that the critic saw last.
                fake, pull_back = draw(drawing, layout, next(keys))
            (_, parts), slopes = judge(fake, layout, judging.variables, frozen, next(keys))
            (grads,) = pull_back(slopes)
            if axis_name:
                parts, grads = jax.lax.pmean((parts, grads), axis_name)
            drawing = apply_gradients(drawing, grads, generator_optimizer, settings.average_decay)
        return GanState(drawing, judging, frozen), metrics | parts

    return step


def _rows(batch: LayoutBatch, turn: int, turns: int) -> LayoutBatch:
    """One turn's examples, taken evenly from all devices."""
    return jax.tree.map(lambda rows: rows.reshape(-1, turns, *rows.shape[1:])[:, turn], batch)


def _noisy(images: Images, settings: GanSettings, key: Array) -> Images:
    deviation = settings.critic.input_noise
    return images + deviation * jax.random.normal(key, images.shape) if deviation else images


def critic_loss(
    critic: Critic,
    settings: GanSettings,
    variables: Variables,
    given: tuple[Images, Images, Layout],
    key: Array,
) -> tuple[Array, Aux]:
    """WGAN-GP's loss, given real and generated images and the layout that they share."""
    real_key, fake_key, between_key = jax.random.split(key, 3)
    real, fake = _noisy(given[0], settings, real_key), _noisy(given[1], settings, fake_key)
    reading = critic.apply(variables, given[2], method="read")
    score: Any = partial(critic.apply, variables, reading=reading, method="score")
    on_real, updates = score(real, train=True, mutable="batch_stats")
    on_fake = score(fake)
    with precision("float32"):  # It is a small difference of a norm from 1.
        penalty = gradient_penalty(score, real, fake, between_key, settings.critic.one_sided)
    distance = on_real.mean() - on_fake.mean()
    loss = settings.critic.gradient_penalty * penalty - distance + _DRIFT * jnp.mean(on_real**2)
    scores = {"real_score": on_real.mean(), "fake_score": on_fake.mean()}
    return loss, Aux({"distance": distance, "gradient_penalty": penalty, **scores}, updates)


def _generator_loss(
    critic: Critic,
    detector: DetectorNetwork | None,
    settings: GanSettings,
    fake: Images,
    layout: Layout,
    critic_variables: Variables,
    frozen: Any,
    key: Array,
) -> tuple[Array, Metrics]:
    critic_key, detector_key = jax.random.split(key)
    scores: Any = critic.apply(critic_variables, _noisy(fake, settings, critic_key), layout)
    if detector is None:
        return -scores.mean(), {}
    chosen = realest(scores, layout, settings.position.realest)
    fake, layout = jax.tree.map(lambda rows: rows[chosen], (fake, layout))
    layout = layout._replace(labels=frozen.labels[layout.labels])
    misplaced, parts = _steer(detector, frozen.variables, fake, layout, settings, detector_key)
    return misplaced - scores.mean(), parts


def realest(scores: Float[Array, " batch"], layout: Layout, share: float) -> Array:
    """The rows of that share of the images that the critic scores highest.

    Only differences between Wasserstein scores mean anything, so "real enough" is a rank. Images
    with no objects come last, as they have the least to learn from a detector.
    """
    scores = jnp.where(layout.valid.any(axis=1), jax.lax.stop_gradient(scores), -jnp.inf)
    return jax.lax.top_k(scores, math.ceil(share * len(scores)))[1]


def _steer(
    detector: DetectorNetwork,
    variables: Variables,
    images: Images,
    layout: Layout,
    settings: GanSettings,
    key: Array,
) -> tuple[Array, Metrics]:
    pixels = 127.5 * (images + 1)
    if (side := detector.settings.input_size) < pixels.shape[1]:
        pixels = jax.image.resize(pixels, (len(pixels), side, side, 3), "bilinear")
    if settings.position.augment:
        flip = settings.classical.flip
        show = jax.vmap(partial(disturb, side=detector.settings.size, may_flip=flip))
        pixels, boxes = show(jax.random.split(key, len(pixels)), pixels, layout.boxes)
        layout = layout._replace(boxes=boxes)
    predictions: Any = detector.apply(variables, pixels)
    return position_loss(predictions, layout, settings.position)
