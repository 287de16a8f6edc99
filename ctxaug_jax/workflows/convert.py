"""Converting a data set to another format, with masks estimated from boxes on request."""

from pathlib import Path

from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.datasets.load import load_dataset
from ctxaug_jax.datasets.splits.holdout import with_val_split
from ctxaug_jax.datasets.write import save_dataset
from ctxaug_jax.masks.estimate import Method, fill_masks
from ctxaug_jax.storage.output import check_output


def convert(
    data: str | Path,
    out: str | Path,
    format: str | None = None,
    split: str | None = None,
    masks: Method | None = None,
    mask_weights: str | None = None,
    images: str | Path | None = None,
    val_share: float | None = None,
    seed: int = 0,
) -> Dataset:
    """Write `data` to `out`, and return what was written."""
    check_output(out, [data])
    dataset = load_dataset(data, split, images=images)
    if val_share is not None:
        dataset = with_val_split(dataset, val_share, seed)
    if masks is not None:
        check_output(out, dataset.inputs)
        dataset = fill_masks(dataset, masks, mask_weights)
    save_dataset(dataset, out, format)
    return dataset
