"""`ctxaug generate`."""

from pathlib import Path

from ctxaug_jax.cli.arguments import Flags
from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.datasets.load import load_dataset
from ctxaug_jax.datasets.write import Format
from ctxaug_jax.detector.model import load_detector
from ctxaug_jax.gan.model import load_gan
from ctxaug_jax.storage.buckets import ModelFolder
from ctxaug_jax.workflows.generate import REPORT, GenerateSettings, generate


def run(
    model: ModelFolder,
    /,
    *,
    out: Path,
    count: int,
    format: Format | None = None,
    boxes: str | None = None,
    images: Path | None = None,
    split: str | None = None,
    detector: ModelFolder | None = None,
    settings: Flags[GenerateSettings] = GenerateSettings(),
) -> None:
    """Write a data set of generated images whose labels a detector confirms.

    Args:
        model: A folder that `train-gan` wrote.
        out: A new or empty folder, or an earlier output.
        count: How many images to write.
        format: The format to write. The default is that of the generator's training data.
        boxes: A data set whose layouts are drawn in turn. COCO and VOC need no image files.
        images: The folder of its images, if they are not with the labels.
        split: Its split. The default is the one named for training.
        detector: A model from `train-detector`, to confirm the labels. The default is one that
            `train-gan` stored, which did not steer the generator.
        settings: Which layouts to draw, and which images to keep.
    """
    if (split or images) and not boxes:
        raise CtxaugError("--split and --images go with --boxes, which is not given.")
    stats = generate(
        load_gan(model),
        out,
        count,
        settings,
        format=format,
        boxes=load_dataset(boxes, split, images=images, need_images=False) if boxes else None,
        detector=load_detector(detector) if detector else None,
        inputs=(model, *filter(None, [detector])),
    )
    if stats.confirmed is not None:
        print(
            f"The detector confirmed {stats.confirmed} of {stats.drawn} images "
            f"({stats.confirmed / stats.drawn:.1%}), and found "
            f"{stats.found.total() / stats.asked.total():.1%} of the objects that were asked for."
        )
    caveat = ", unfiltered: their labels may be wrong" if settings.keep_all else ""
    print(f"Wrote {count} images to {out}{caveat}.\nReport: {out / REPORT}")
