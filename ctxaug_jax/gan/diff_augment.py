"""DiffAugment (Zhao et al., 2020): the critic sees only changed images, so it can't memorise."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ctxaug_jax.gan.settings import CriticSettings

_MAX_SHIFT = 0.125


def diff_augment(
    settings: CriticSettings,
    key: Array,
    image: Float[Array, "size size 3"],
    boxes: Float[Array, "slots 4"],
) -> tuple[Float[Array, "size size 3"], Float[Array, "slots 4"]]:
    """Change an image's colours, shift it by whole pixels, and add noise. The boxes follow."""
    colour_key, shift_key, noise_key = jax.random.split(key, 3)
    if settings.augment:
        brightness, saturation, contrast = jax.random.uniform(colour_key, (3,), minval=-1)
        grey, mean = image.mean(axis=-1, keepdims=True), image.mean()
        image = grey + (image - grey) * (1 + 0.75 * saturation)
        image = mean + (image - mean) * (1 + 0.3 * contrast) + 0.4 * brightness
        size = len(image)
        most = round(_MAX_SHIFT * size)
        shift = jax.random.randint(shift_key, (2,), -most, most + 1)
        # As products, whose gradients are far quicker than those of a gather.
        across, down = jax.nn.one_hot(jnp.arange(size)[None] - shift[:, None], size)
        image = jnp.einsum("yi,ijc,xj->yxc", down, image, across)
        boxes = boxes + jnp.tile(shift, 2)[None] / size
    if settings.input_noise:
        image += settings.input_noise * jax.random.normal(noise_key, image.shape)
    return image, boxes
