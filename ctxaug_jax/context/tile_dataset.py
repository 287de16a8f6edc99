"""The whitened tile features of a data set, computed once before the head is trained."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import safetensors.numpy
from jaxtyping import Float32, UInt8

from ctxaug_jax.context.tile_features import cut_tiles, describe_tiles, fit_whitening, whiten
from ctxaug_jax.context.tiles import tiles_digest
from ctxaug_jax.networks.pretrained import read_tensors
from ctxaug_jax.networks.resnet import Architecture
from ctxaug_jax.output import write_atomically
from ctxaug_jax.parallel import thread_map
from ctxaug_jax.progress import track
from ctxaug_jax.sample import Record
from ctxaug_jax.training.mesh import gather, make_mesh, pad_rows, replicate, shard

# Enough to estimate the principal components; the raw features of more would fill the memory.
_WHITENING_IMAGES = 500


class DescribedImages(NamedTuple):
    """Each image's features and the digest of its tiles, and the whitening that made them."""

    features: Float32[np.ndarray, "images tiles dimensions"]
    digests: UInt8[np.ndarray, "images 32"]
    mean: Float32[np.ndarray, " raw"]
    matrix: Float32[np.ndarray, "raw dimensions"]


def describe_images(
    records: Sequence[Record], architecture: Architecture | None, backbone: Any, cache: Path | None
) -> DescribedImages:
    """Describe the images, or read what an earlier start of the same run left in `cache`."""
    if cache and cache.exists():
        return DescribedImages(**read_tensors(str(cache)))
    # Shuffled, so that the first images are a fair sample even of a sorted data set.
    order = np.random.default_rng(0).permutation(len(records))
    raw = _raw_features([records[index] for index in order], architecture, backbone)
    raw = track(raw, "Describing images", len(records))
    first = list(islice(raw, _WHITENING_IMAGES))
    whitening = fit_whitening(np.concatenate([features for features, _ in first]))
    on_device = jax.device_put(whitening)
    shape = (len(records), len(first[0][0]), whitening["matrix"].shape[1])
    features, digests = np.empty(shape, np.float32), np.empty((len(records), 32), np.uint8)
    for index, (rows, digest) in zip(order, chain(first, raw), strict=True):
        features[index], digests[index] = whiten(on_device, rows), digest
    described = DescribedImages(features, digests, **whitening)
    if cache and jax.process_index() == 0:
        cache.parent.mkdir(exist_ok=True)
        write_atomically(cache, safetensors.numpy.save(described._asdict()))
    return described


def _raw_features(
    records: Sequence[Record], architecture: Architecture | None, backbone: Any
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each host decodes its share of the images, one for each device, and all get every result."""
    mesh, local = make_mesh(), jax.local_device_count()
    backbone = replicate(backbone, mesh)
    rounds = -(-len(records) // mesh.size)
    turns = pad_rows(np.arange(len(records)), rounds * mesh.size).reshape(rounds, -1, local)

    def prepare(indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        tiles = np.stack([cut_tiles(records[index].file.decode()) for index in indices])
        return tiles, np.stack([np.frombuffer(tiles_digest(one), np.uint8) for one in tiles])

    for turn, batch in enumerate(thread_map(prepare, turns[:, jax.process_index()])):
        tiles, digests = shard(batch, mesh)
        results = gather((describe_tiles(architecture, backbone, tiles), digests), mesh)
        yield from islice(zip(*results, strict=True), len(records) - turn * mesh.size)
