"""Checking a sample that comes from a user's own code, before anything is pasted into it."""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from ctxaug_jax.bitmaps import Bitmap, Mask
from ctxaug_jax.errors import CtxaugError
from ctxaug_jax.paste.windows import in_frame
from ctxaug_jax.sample import Record, Sample, check_image

Target = TypeVar("Target", bound=Sample | Record)


def admit(sample: Target) -> Target:
    """The sample with every mask at the size of its image, which may have been resized."""
    if isinstance(sample, Sample):
        check_image(sample.image, f"The image of {sample.id}")
    masks = tuple(_fitted(mask, sample) for mask in sample.masks)
    changed = any(new is not old for new, old in zip(masks, sample.masks, strict=True))
    return replace(sample, masks=masks) if changed else sample


def _fitted(mask: Any, sample: Sample | Record) -> Mask | None:
    if mask is None or getattr(mask, "frame", None) == sample.size:
        return mask
    if isinstance(mask, Mask):
        return in_frame(mask.decode(), sample.size)
    if np.shape(mask) != sample.size:
        raise CtxaugError(f"{sample.id}: a mask has the shape {np.shape(mask)}, not {sample.size}.")
    return Bitmap.from_array(np.asarray(mask) != 0)
