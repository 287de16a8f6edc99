from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from ctxaug_jax.gan.conditioning import box_mask, render_templates
from ctxaug_jax.gan.critic import Critic
from ctxaug_jax.gan.diff_augment import diff_augment
from ctxaug_jax.gan.generator import Generator, sample_latents
from ctxaug_jax.gan.loss import gradient_penalty
from ctxaug_jax.gan.settings import CriticSettings, GeneratorSettings
from tests.gan.tiny import layout_of

pytestmark = pytest.mark.usefixtures("quick_compiles")

KEY = jax.random.key(0, impl="rbg")


def test_the_mask_is_one_inside_the_boxes():
    mask = box_mask(layout_of([[0.25, 0, 1, 0.5, 0], [0, 0.75, 0.25, 1, 1]]), 4)
    np.testing.assert_array_equal(
        mask[0, ..., 0], [[0, 1, 1, 1], [0, 1, 1, 1], [0] * 4, [1, 0, 0, 0]]
    )


def test_a_stamp_lies_on_its_box_and_has_no_outline():
    layout = layout_of([[0.125, 0.25, 0.875, 0.625, 0]])
    plain = np.asarray(render_templates(jnp.ones((1, 2, 6, 6, 1)), layout, 64)[0, ..., 0])
    assert plain.sum() == pytest.approx(48 * 24, rel=0.01)
    assert plain[28, 32] == pytest.approx(1, abs=0.01)
    assert plain[55:].max() < 1e-3
    assert max(np.abs(np.diff(plain, axis=axis)).max() for axis in (0, 1)) < 0.2

    top_right = jnp.zeros((1, 2, 6, 6, 1)).at[:, :, 0, 5].set(1)
    peak = np.unravel_index(render_templates(top_right, layout, 64)[0, ..., 0].argmax(), (64, 64))
    np.testing.assert_allclose(peak, (16 + 2, 8 + 44), atol=1)


def test_a_small_object_counts_the_same_wherever_it_falls_on_a_coarse_map():
    layout = layout_of(*([[x, 0.4, x + 0.05, 0.45, 0]] for x in np.linspace(0.3, 0.5, 9)))
    totals = render_templates(jnp.ones((9, 2, 6, 6, 1)), layout, 8).sum(axis=(1, 2, 3))
    assert totals.min() > 0.8 * totals.max()


@pytest.mark.parametrize(
    ("conditioning", "sees_place", "sees_class"),
    [("soft", True, True), ("mask", True, False), ("none", False, False)],
)
def test_what_each_conditioning_tells_the_generator(conditioning, sees_place, sees_class):
    generator = Generator(2, GeneratorSettings(size=16, width=4, conditioning=conditioning))
    layout = layout_of(*[[[0, 0, 0.5, 0.5, label]] for label in (0, 1, 0)], [[0.5, 0.5, 1, 1, 0]])
    layout.boxes[2, 1], layout.labels[2, 1] = (0.2, 0.2, 0.9, 0.9), 1  # in an unused slot

    @jax.jit
    def draw():
        noise = jax.tree.map(lambda x: x[:1].repeat(4, 0), sample_latents(KEY, layout, 16))
        return generator.init_with_output(KEY, noise, layout)[0]

    first, other_class, same, other_place = np.asarray(draw())
    assert first.shape == (16, 16, 3)
    np.testing.assert_allclose(first, same, atol=1e-5)
    assert (np.abs(first - other_class).max() > 1e-3) == sees_class
    assert (np.abs(first - other_place).max() > 1e-3) == sees_place


def test_the_critic_scores_patches_of_eight_pixels():
    critic, images = Critic(0, 256), jnp.zeros((1, 256, 256, 3))
    [scores], _ = jax.eval_shape(
        lambda: critic.init_with_output(KEY, [images], [], method="logits")
    )
    assert scores.shape == (1, 32, 32)


def test_spectral_norm_makes_the_scale_of_a_kernel_irrelevant():
    critic = Critic(0, 8, CriticSettings(width=4, layers=1, spectral_norm=True))
    images = jax.random.normal(KEY, (2, 8, 8, 3))
    scores, variables = jax.jit(critic.init_with_output)(KEY, images, layout_of([], []))
    larger = {**variables, "params": jax.tree.map(lambda x: 7 * x, variables["params"])}
    got = jax.jit(critic.apply)(larger, images, layout_of([], []))
    np.testing.assert_allclose(got, scores, rtol=1e-4)


def test_the_penalty_of_a_linear_critic_is_worked_out_for_each_image_and_each_map():
    weights = jnp.array([0.5, 3.0]).reshape(2, 1, 1, 1) / 12**0.5  # of norms 0.5 and 3
    real, fake = jax.random.normal(KEY, (2, 2, 2, 2, 2, 3))

    def score(maps):
        return (maps[0] * weights + maps[1] * 2 * weights).sum(axis=(1, 2, 3))

    penalty = partial(gradient_penalty, score, list(real), list(fake), KEY)
    assert float(penalty()) == pytest.approx((0.5**2 + 2**2) / 2 + 5**2 / 2, rel=1e-5)
    assert float(penalty(one_sided=True)) == pytest.approx(2**2 / 2 + 5**2 / 2, rel=1e-5)


def test_boxes_follow_the_augmented_image_and_gradients_pass_through():
    image = jnp.full((32, 32, 3), -1.0).at[8:14, 10:22].set(1)
    box = jnp.array([[10, 8, 22, 14]]) / 32
    augment = partial(diff_augment, CriticSettings(), image=image, boxes=box)
    images, boxes = jax.jit(jax.vmap(augment))(jax.random.split(KEY, 12))
    for one, [moved] in zip(np.asarray(images), np.asarray(boxes), strict=True):
        rows, columns = np.nonzero(one[..., 0] == one.max())
        bright = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
        np.testing.assert_allclose(bright, 32 * moved)
    assert len(np.unique(boxes[:, 0], axis=0)) > 6
    assert images.max(axis=(1, 2, 3)).std() > 0.1
    assert jax.jit(jax.grad(lambda x: augment(KEY, image=x)[0].sum()))(image)[16, 16].all()
