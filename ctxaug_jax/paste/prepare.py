"""Checking a sample that comes from a user's own code, before anything is pasted into it."""

from dataclasses import replace

from ctxaug_jax.core.bitmaps import Mask
from ctxaug_jax.core.sample import Record, Sample, check_image
from ctxaug_jax.datasets.validation import check_pixels
from ctxaug_jax.paste.mask_ops import in_frame


def prepare_sample[Target: Sample | Record](sample: Target) -> Target:
    """The sample with every mask at the size of its image, which may have been resized."""
    if isinstance(sample, Sample):
        check_image(sample.image, f"The image of {sample.id}")
        check_pixels(sample.boxes.tolist(), sample.size, sample.id)
    masks = tuple(_fitted(mask, sample.size) for mask in sample.masks)
    changed = any(new is not old for new, old in zip(masks, sample.masks, strict=True))
    return replace(sample, masks=masks) if changed else sample


def _fitted(mask: Mask | None, size: tuple[int, int]) -> Mask | None:
    if mask is None or getattr(mask, "frame", None) == size:
        return mask
    return in_frame(mask.decode(), size)
