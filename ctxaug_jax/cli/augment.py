"""`ctxaug augment`."""

from pathlib import Path

from ctxaug_jax.cli.arguments import Flags
from ctxaug_jax.core.errors import printable
from ctxaug_jax.datasets.write import Format
from ctxaug_jax.workflows.augment import AugmentSettings, augment
from ctxaug_jax.workflows.augment_report import REPORT
from ctxaug_jax.workflows.augment_result import AugmentResult


def run(
    data: str,
    /,
    *,
    out: Path,
    format: Format | None = None,
    images: Path | None = None,
    split: str | None = None,
    config: Path | None = None,
    settings: Flags[AugmentSettings] = AugmentSettings(),
) -> None:
    """Paste objects into the training images, and write a larger data set.

    Args:
        data: A folder, an annotation file, or tfds:NAME. With --cutouts, it may be plain images.
        out: A new or empty folder, or an earlier output.
        format: The format to write. The default is the input's.
        images: The folder of the images, if they are not with the labels.
        split: Read only this split, and augment it. By default the training split is augmented,
            and the others are copied unchanged.
        config: A YAML recipe of settings. Flags override it.
        settings: How to augment.
    """
    print_result(augment(data, out, settings, format, split, images), out)


def print_result(result: AugmentResult, out: Path) -> None:
    images, reached = len(result.training), len(result.pasted_into)
    print(
        f"Pasted {len(result.pastes)} objects of {(result.per_class > 0).sum()} classes into "
        f"{reached} of {images} training images ({reached / images:.0%}).\n"
        f"Wrote the originals and {result.copies} augmented copies to {out}."
    )
    if result.photos:
        print(*result.photos.summary(), sep="\n")
    notes = {"Rare, so their images got more copies": result.repeated_classes}
    for note, names in (notes | result.paste.shortages()).items():
        if names:
            print(printable(f"{note} ({len(names)}): {', '.join(names)}."))
    print(f"Report: {out / REPORT}")
