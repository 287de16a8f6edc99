"""`ctxaug convert`."""

from pathlib import Path

from ctxaug_jax.datasets.write import Format, output_format
from ctxaug_jax.masks.estimate import Method
from ctxaug_jax.workflows.convert import convert


def run(
    data: str,
    /,
    *,
    out: Path,
    format: Format | None = None,
    images: Path | None = None,
    split: str | None = None,
    val_share: float | None = None,
    seed: int = 0,
    masks: Method | None = None,
    mask_weights: str | None = None,
) -> None:
    """Write a data set in another format.

    Args:
        data: A folder, an annotation file, or tfds:NAME.
        out: A new or empty folder, or an earlier output.
        format: The format to write. The default is the input's.
        images: The folder of the images, if they are not with the labels.
        split: Convert only this split.
        val_share: Move this share of the training images to a new validation split.
        seed: Decides which.
        masks: Estimate masks for the objects that have only a box.
        mask_weights: The model for --masks, as a Hugging Face id or a local copy.
    """
    written = convert(data, out, format, split, masks, mask_weights, images, val_share, seed)
    found = [mask for record in written.records for mask in record.masks]
    print(
        f"Wrote {len(written)} images with {len(found)} objects to {out} "
        f"as {output_format(written, format).upper()}."
    )
    if masks is not None:
        estimated = sum(mask is not None and mask.estimated for mask in found)
        print(f"Masks: {estimated} estimated, {found.count(None)} still missing.")
