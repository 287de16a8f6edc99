"""DINOv2's patch features of a stream of images, on every device of every host."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float16, UInt8

from ctxaug_jax.networks.backend import on_cpu
from ctxaug_jax.networks.dinov2 import load_dinov2, patch_features
from ctxaug_jax.training.mesh import host_share, make_mesh, pad_rows, replicate, shard


def in_batches(rows: Iterable[np.ndarray]) -> Iterator[tuple[Array, int]]:
    """Rows that all hosts have alike, as padded batches on the devices, and how many are real."""
    mesh, rows = make_mesh(), iter(rows)
    size = mesh.size * (4 if on_cpu() else 64)
    while chunk := list(islice(rows, size)):
        yield shard(host_share(pad_rows(np.stack(chunk), size)), mesh), len(chunk)


def load_backbone_weights(source: str) -> dict[str, Any]:
    return replicate(load_dinov2(source), make_mesh())


@jax.jit
def extract_features(
    backbone: dict[str, Any], images: UInt8[Array, "batch side side 3"]
) -> Float16[Array, "batch cells cells width"]:
    return jax.vmap(patch_features, (None, 0))(backbone, images).astype(jnp.float16)
