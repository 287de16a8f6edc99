"""The default context model: one backbone pass an image, however many boxes are scored."""

import hashlib
from collections.abc import Callable, Mapping
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from ctxaug_jax.context.model import ContextDescription, ContextModel
from ctxaug_jax.context.tile_features import Tiles, cut_tiles, embed_tiles, tile_boxes, whiten
from ctxaug_jax.context.tile_head import score_tiles
from ctxaug_jax.core.sample import Image
from ctxaug_jax.training.mesh import pad_rows, shard
from ctxaug_jax.training.step import Variables


def tiles_digest(tiles: Tiles) -> bytes:
    return hashlib.sha256(tiles.data).digest()


class TileModel(ContextModel):
    """Embeds each tile alone, and scores a box from the tiles that don't touch it."""

    _boxes_per_device = 256

    def __init__(
        self,
        description: ContextDescription,
        variables: Variables,
        known: Mapping[bytes, np.ndarray] | None = None,
    ) -> None:
        """`known` has the whitened features of the training images, by `tiles_digest`."""
        super().__init__(description, variables)
        self._known = known or {}

    def count_logits(self) -> int:
        def score(weights: Variables, tiles: Array) -> Array:
            raw = embed_tiles(self.description.architecture, weights.get("backbone"), tiles)
            features = whiten(weights["whitening"], raw[0])
            return score_tiles(weights["params"], features, places, places)

        places, tiles = jnp.asarray(tile_boxes((8, 8))), cut_tiles(np.zeros((8, 8, 3), np.uint8))
        return jax.eval_shape(score, self.variables, tiles[None]).shape[1]

    def _scorer(self, image: Image) -> Callable[[Array], Array]:
        tiles, weights = cut_tiles(image), self._weights
        features = self._known.get(tiles_digest(tiles))
        if features is None:
            # One image for each device: on a CPU as in training, so both give the same features.
            batch = shard(pad_rows(tiles[None], self._mesh.size), self._mesh)
            raw = embed_tiles(self.description.architecture, weights.get("backbone"), batch)
            features = np.asarray(whiten(weights["whitening"], np.asarray(raw)[0]))
        places = tile_boxes((image.shape[0], image.shape[1]))
        return partial(score_tiles, weights["params"], features, places)
