"""The whitened tile features of a data set, computed once before the head is trained."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float32, UInt8

from ctxaug_jax.context.tile_features import cut_tiles, embed_tiles, fit_whitening, whiten
from ctxaug_jax.context.tiles import tiles_digest
from ctxaug_jax.core.sample import Record
from ctxaug_jax.networks.backend import on_cpu
from ctxaug_jax.networks.resnet import Architecture
from ctxaug_jax.runtime.parallel import thread_map
from ctxaug_jax.storage.parts import Arrays, in_parts
from ctxaug_jax.training.mesh import gather, make_mesh, pad_rows, replicate, shard


class DatasetFeatures(NamedTuple):
    """Each image's features and the digest of its tiles, and the whitening that made them."""

    features: Float32[np.ndarray, "images tiles dimensions"]
    digests: UInt8[np.ndarray, "images 32"]
    mean: Float32[np.ndarray, " raw"]
    matrix: Float32[np.ndarray, "raw dimensions"]


def embed_dataset(
    records: Sequence[Record],
    architecture: Architecture | None,
    backbone: Any,
    cache_dir: Path | None,
) -> DatasetFeatures:
    """Embed the images, taking up what an earlier start of the same run left in `cache_dir`."""
    whitening: Arrays = {}

    def describe(indices: Sequence[int], advance: Callable[[], None]) -> Arrays:
        raw, digests = [], []
        for rows, digest in _raw_features([records[n] for n in indices], architecture, backbone):
            raw.append(rows)
            digests.append(digest)
            advance()
        # One part is enough to estimate the principal components.
        fitted = {} if whitening else fit_whitening(np.concatenate(raw))
        on_device = jax.device_put(whitening or fitted)
        features = np.stack([whiten(on_device, rows) for rows in raw])
        return {"features": features, "digests": np.stack(digests), **fitted}

    # Shuffled, so that the first images are a fair sample even of a sorted data set.
    order, parts = np.random.default_rng(0).permutation(len(records)), []
    # Hosts work in step, so one must not find a part that another is still to compute.
    cache_dir = cache_dir if jax.process_count() == 1 else None
    for part in in_parts(describe, order.tolist(), cache_dir, "Describing images"):
        whitening = whitening or {name: part[name] for name in ("mean", "matrix")}
        parts.append(part)
    features, digests = (
        np.concatenate([part.pop(name) for part in parts])[np.argsort(order)]
        for name in ("features", "digests")
    )
    return DatasetFeatures(features, digests, **whitening)


def _raw_features(
    records: Sequence[Record], architecture: Architecture | None, backbone: Any
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each host decodes its share of the images, and all get every result."""
    mesh, per_device = make_mesh(), 1 if on_cpu() else 32
    size, local = per_device * mesh.size, per_device * jax.local_device_count()
    backbone = replicate(backbone, mesh)
    rounds = -(-len(records) // size)
    turns = pad_rows(np.arange(len(records)), rounds * size).reshape(rounds, -1, local)

    def prepare(indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        tiles = np.stack([cut_tiles(records[index].file.decode()) for index in indices])
        return tiles, np.stack([np.frombuffer(tiles_digest(one), np.uint8) for one in tiles])

    for turn, batch in enumerate(thread_map(prepare, turns[:, jax.process_index()])):
        tiles, digests = shard(batch, mesh)
        results = gather((embed_tiles(architecture, backbone, tiles), digests), mesh)
        yield from islice(zip(*results, strict=True), len(records) - turn * size)
