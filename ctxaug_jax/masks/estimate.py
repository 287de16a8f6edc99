"""Giving a mask to every object that has only a box."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from ctxaug_jax.core.bitmaps import Bitmap
from ctxaug_jax.core.boxes import extent, sizes
from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.core.sample import Record, Sample
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.datasets.stored_masks import RunLengths
from ctxaug_jax.masks.cache import MaskCache
from ctxaug_jax.runtime.parallel import thread_map
from ctxaug_jax.runtime.progress import track

logger = logging.getLogger(__name__)

Method = Literal["auto", "sam"]

#: Maps an image and the indices of some of its objects to their masks, with `None` for a refusal.
Segmenter = Callable[[Sample, list[int]], Iterable[Bitmap | None]]

DEFAULT_WEIGHTS = {"auto": "facebook/dinov2-small", "sam": "facebook/sam2.1-hiera-tiny"}

# Pixels across. A narrower object has no outline to find.
_MIN_SIDE = 8


def fill_masks(
    data: Dataset,
    method: Method = "auto",
    weights: str | None = None,
    cache: str | Path | None = None,
) -> Dataset:
    """Estimate the masks that are missing. An object whose estimate looks poor stays without one.

    Given masks are kept, and crowds get none. An estimate depends on its own image and that
    image's boxes alone, so nothing passes between splits. Estimates are cached on disk.

    Args:
        data: Labelled images.
        method: `auto`, or `sam`, which is better and slower and needs the extra of that name.
        weights: A Hugging Face model, or a local copy: the `model.safetensors` of a DINOv2 for
            `auto`, the folder of a SAM 2 for `sam`.
        cache: The folder for estimates, in place of the one in the user's cache.
    """
    if method not in DEFAULT_WEIGHTS:
        raise CtxaugError(f"There is no mask method {method!r}. Choose auto or sam.")
    lacking = [record for record in data.records if _unmasked(record)]
    if not lacking:
        return data
    weights = weights or DEFAULT_WEIGHTS[method]
    stored = MaskCache(method, weights, cache)
    cached = thread_map(lambda record: stored.read(record, _unmasked(record)), lacking)
    found = dict(zip(lacking, cached, strict=True))
    if missing := [record for record in lacking if found[record] is None]:
        estimate = partial(_estimate, segment=_load_segmenter(method, weights), stored=stored)
        estimates = track(thread_map(estimate, missing), "Estimating masks", len(missing))
        found.update(zip(missing, estimates, strict=True))

    result = data.with_records(_with_masks(record, found.get(record)) for record in data.records)
    before, after = _count_unmasked(data), _count_unmasked(result)
    logger.info(
        "Estimated masks for %d of the %d objects with only a box; %d were unclear or too small.",
        *(before - after, before, after),
    )
    return result


def _estimate(record: Record, segment: Segmenter, stored: MaskCache) -> list[RunLengths | None]:
    sample, wanted = replace(record.load(), boxes=_clipped(record)), _unmasked(record)
    masks = [RunLengths.encode(mask) if mask else None for mask in segment(sample, wanted)]
    stored.write(record, wanted, masks)
    return masks


def _with_masks(record: Record, estimates: list[RunLengths | None] | None) -> Record:
    if estimates is None:
        return record
    new = dict(zip(_unmasked(record), estimates, strict=True))
    return replace(record, masks=tuple(new.get(n, given) for n, given in enumerate(record.masks)))


def _clipped(record: Record) -> np.ndarray:
    """Readers clip boxes to the image, but a data set that was built in memory may not have."""
    return np.clip(record.boxes, 0, extent(record.size))


def _unmasked(record: Record) -> list[int]:
    eligible = ~record.crowd & (record.labels >= 0) & (sizes(_clipped(record)).min(1) >= _MIN_SIDE)
    return [index for index in np.flatnonzero(eligible).tolist() if record.masks[index] is None]


def _count_unmasked(data: Dataset) -> int:
    pairs = (zip(one.masks, one.crowd | (one.labels < 0), strict=True) for one in data.records)
    return sum(mask is None and not skip for pair in pairs for mask, skip in pair)


def _load_segmenter(method: Method, weights: str) -> Segmenter:
    # Imported late: a run that finds everything in the cache needs neither JAX nor PyTorch.
    if method == "sam":
        from ctxaug_jax.masks.sam import SamSegmenter

        return SamSegmenter(weights)
    from ctxaug_jax.masks.auto import FeatureSegmenter

    return FeatureSegmenter(weights)
