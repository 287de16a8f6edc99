from dataclasses import replace
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ctxaug_jax as ca
from ctxaug_jax.gan.generator import Generator
from ctxaug_jax.gan.position import detector_loss
from ctxaug_jax.gan.training import realest
from ctxaug_jax.loaders.layouts import LayoutBatch
from ctxaug_jax.networks.backend import target_platform
from ctxaug_jax.networks.pretrained import load_backbone
from ctxaug_jax.training.mesh import make_mesh, replicate, shard
from tests.gan.tiny import CLASSES, layout_of, tiny_detector, tiny_settings
from tests.lowering import lower_for_accelerators

pytestmark = pytest.mark.usefixtures("quick_compiles")

KEY = jax.random.key(0)
LAYOUT = layout_of(*([[0.1 * n, 0.2, 0.1 * n + 0.5, 0.7, n % 3]] for n in range(4)))
BATCH = LayoutBatch(
    np.random.default_rng(0).integers(256, size=(4, 16, 16, 3), dtype="uint8"), LAYOUT
)


def changes(before, after):
    return jax.tree.leaves(jax.tree.map(lambda a, b: float(jnp.abs(a - b).max()), before, after))


@pytest.fixture(scope="module")
def detector(tiny_backbone):
    return tiny_detector(tiny_backbone, classes=("other", *CLASSES[::-1]))


@pytest.fixture(scope="module")
def steered(detector, tiny_backbone):
    unscaled = ca.PositionSettings(strength=None)
    settings = tiny_settings(backbone=tiny_backbone, steps=8, learning_rate=3e-3, position=unscaled)
    generator, state = ca.init_gan(CLASSES, settings, detector)
    return jax.jit(ca.make_gan_step(generator, settings, detector.network)), state


def test_the_detectors_labels_are_matched_by_name(steered):
    assert steered[1].detector.labels.tolist() == [3, 2, 1]


@pytest.mark.device
def test_the_detector_alone_teaches_every_layer(steered):
    step, state = steered
    # A critic whose weights are all zero stays so, and gives the generator no gradient.
    mute = state.critic.replace(params=jax.tree.map(jnp.zeros_like, state.critic.params))
    after, metrics = step(state._replace(critic=mute), BATCH, KEY)
    after, _ = step(after, BATCH, KEY)
    assert not any(changes(mute.params, after.critic.params))
    assert all(changes(state.generator.params, after.generator.params))
    assert all(metrics[name] > 0 for name in ("box_loss", "confidence_loss", "class_loss"))


def test_the_critics_backbone_keeps_its_pretrained_weights(steered, tiny_backbone):
    step, state = steered
    after, (_, pretrained) = step(state, BATCH, KEY)[0].critic, load_backbone(tiny_backbone)
    assert all(changes(state.critic.params["head0_input"], after.params["head0_input"]))
    for collection, parts in pretrained.items():
        used = after.variables[collection]["backbone"]
        assert not any(changes({name: parts[name] for name in used}, used))


def test_the_detector_is_frozen_so_no_image_changes_what_it_makes_of_another(detector):
    network = replace(detector.network, frozen_norms=())  # as `load_detector` gives it
    settings = tiny_settings(position=ca.PositionSettings(augment=False))

    @jax.jit
    @jax.grad
    def grads(images):
        return detector_loss(network, detector.variables, images, LAYOUT, settings, KEY)[0]

    images = jnp.asarray(BATCH.images / 127.5 - 1)
    before, after = grads(images), grads(images.at[1:].multiply(-0.3))
    assert np.abs(before[0]).max() > 0
    np.testing.assert_array_equal(before[0], after[0])


@pytest.mark.device
def test_the_critic_learns_to_tell_real_from_generated(steered):
    step, state = steered
    white, distances = BATCH._replace(images=np.full_like(BATCH.images, 255)), []
    for _ in range(8):
        state, metrics = step(state, white, KEY)
        distances.append(metrics["distance"])
    assert distances[-1] > distances[0] + 0.5
    assert any(changes(state.generator.params, state.generator.ema_params))
    # The rates have now fallen to zero.
    assert not any(changes(state.critic.params, step(state, white, KEY)[0].critic.params))


def test_two_devices_give_the_losses_of_one(steered):
    step, state = steered
    mesh = make_mesh()
    split = step(replicate(state, mesh), shard(BATCH, mesh), KEY)[1]
    for name, value in step(state, BATCH, KEY)[1].items():
        np.testing.assert_allclose(split[name], value, rtol=2e-3, atol=1e-4)


def test_the_papers_step_one_with_its_stabilisers_under_pmap():
    critic = replace(tiny_settings().critic, spectral_norm=True, input_noise=0.1)
    settings = tiny_settings("mask", critic=critic, critic_updates=2, generator_updates=3)
    generator, state = ca.init_gan(CLASSES, settings)
    step = jax.pmap(
        ca.make_gan_step(generator, settings, axis_name="d"), "d", in_axes=(None, 0, None)
    )
    halves = partial(jax.tree.map, lambda rows: rows.reshape(2, 2, *rows.shape[1:]))
    after = jax.device_get(step(state, halves(BATCH), KEY)[0])
    first, second = (jax.tree.map(lambda both, n=n: both[n], after) for n in (0, 1))
    assert not any(changes(first, second))
    assert (first.critic.step, first.generator.step) == (2, 3)
    assert any(
        changes(state.critic.model_state, first.critic.model_state)
    )  # spectral norm's estimates

    moved = BATCH._replace(layout=LAYOUT._replace(boxes=LAYOUT.boxes / 2))
    assert not any(changes(after, jax.device_get(step(state, halves(moved), KEY)[0])))


def test_the_detector_sees_the_images_with_objects_that_are_closest_to_their_real_partners():
    layout = LAYOUT._replace(valid=LAYOUT.valid & np.array([[True], [False], [True], [True]]))
    fake, real = jnp.array([50.0, 9, -1, -22]), jnp.array([53.0, 0, 0, -20])
    assert realest(fake, real, layout, 0.4).tolist() == [2, 3]


def test_the_recipes_fit_each_other():
    configs = Path(__file__).parents[2] / "configs"
    paper = ca.load_settings(ca.GanSettings, configs / "gan_paper.yaml")
    critic = ca.load_settings(ca.TrainDetectorSettings, configs / "detector_critic.yaml")
    assert (paper.generator.conditioning, paper.generator.max_objects) == ("mask", 1)
    assert critic.network.input_size == paper.generator.size == ca.GanSettings().generator.size


def test_the_default_step_lowers_for_accelerators(detector, tiny_backbone):
    usual = ca.GanSettings()
    settings = replace(usual, critic=replace(usual.critic, backbone=tiny_backbone))
    state = jax.eval_shape(lambda: ca.init_gan(CLASSES, settings, detector)[1])
    step = ca.make_gan_step(Generator(len(CLASSES)), settings, detector.network)
    batch = BATCH._replace(images=np.zeros((4, 64, 64, 3), np.uint8))
    leaves, structure = jax.tree.flatten((state, batch))
    with target_platform("tpu"):
        lower_for_accelerators(
            lambda leaves, key: jax.tree.leaves(step(*jax.tree.unflatten(structure, leaves), key)),
            leaves,
            KEY,
            # The penalty's, for two platforms, in four heads of 18 layers in all: forward but for
            # the outputs, back to the features, forward again, and the kernels' gradients.
            float32_convolutions=2 * (14 + 18 + 14 + 18),
        )
