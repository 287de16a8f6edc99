"""Augmenting a data set on disk: the originals, copies with pasted objects, and a report."""

from collections.abc import Iterable, Iterator
from dataclasses import fields, replace
from itertools import chain
from pathlib import Path
from typing import Any

from pydantic import NonNegativeInt, PositiveInt

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.core.sample import Record
from ctxaug_jax.core.settings import settings
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.datasets.digests import describe_data, describe_files, describe_masks, digest_of
from ctxaug_jax.datasets.formats.coco.writer import writes_rle
from ctxaug_jax.datasets.load import NoAnnotationsError, load_dataset, load_images
from ctxaug_jax.datasets.paths import stem_of
from ctxaug_jax.datasets.pseudo import split_pseudo
from ctxaug_jax.datasets.splits.holdout import with_val_split
from ctxaug_jax.datasets.splits.names import find_copies, is_held_out, training_name
from ctxaug_jax.datasets.write import output_format, write_dataset
from ctxaug_jax.paste.collecting import with_classes
from ctxaug_jax.paste.copy_paste import CopyPaste
from ctxaug_jax.paste.placements import Placements
from ctxaug_jax.runs.identity import AUGMENT_VERSION, describe_settings
from ctxaug_jax.runtime.progress import track
from ctxaug_jax.storage.output import staged_job
from ctxaug_jax.workflows.augment_report import render_report
from ctxaug_jax.workflows.augment_result import AugmentResult
from ctxaug_jax.workflows.copies import Copier
from ctxaug_jax.workflows.paste_sources import PasteSourceSettings, make_copy_paste
from ctxaug_jax.workflows.quota import Quota
from ctxaug_jax.workflows.unlabelled import UnlabelledSettings, label_photos

TABLE = "placements.safetensors"


@settings
class AugmentSettings(UnlabelledSettings, PasteSourceSettings):
    """How a data set is augmented."""

    copies: PositiveInt | None = None
    """Copies of each training image. By default 1, and more for images of rare classes."""
    max_uses: PositiveInt | None = None
    """The most times that one cut-out is written. The default follows the data."""
    backgrounds: Path | None = None
    """A folder of images with no objects in them, to add to the training split and paste into."""
    val_share: float | None = None
    """Hold out this share of the training images as a validation split, before augmenting."""
    seed: NonNegativeInt = 0
    """The same seed gives the same bytes."""


def augment(
    data: str | Path | Dataset,
    out: str | Path,
    options: AugmentSettings = AugmentSettings(),
    format: str | None = None,
    split: str | None = None,
    images: str | Path | None = None,
) -> AugmentResult:
    """Write `data` to `out` with augmented copies of its training images, and a report.

    If it is stopped, the same call goes on from there.

    Args:
        data: A data set or its path. With `options.cutouts`, it may be a folder of plain images.
        out: A new or empty folder, or an earlier output.
        options: How to augment.
        format: "coco", "voc" or "yolo". The default is the input's.
        split: Read only this split, and take it for the training split.
        images: The folder of the images, if they are not with the labels.
    """
    dataset = _open(data, split, images, options)
    folders = filter(None, [options.backgrounds, options.unlabelled])
    inputs = [*dataset.inputs, *options.inputs, *folders]
    format = output_format(dataset, format)
    training, pseudo = split_pseudo(dataset.training_split())
    with staged_job(out, inputs, _job(training, options)) as staging:
        folder, cache_dir = staging
        paste = make_copy_paste(dataset, options, options.seed, cache_dir)
        if paste is None:
            raise CtxaugError("The placement `none` pastes nothing. Choose context or random.")
        photos = None
        if options.unlabelled:
            photos = label_photos(dataset, options.unlabelled, options.teacher)
            dataset = dataset.with_training_records(photos.records)
        staging.claim(_result(dataset, training, paste, format))
        quota = Quota.plan(training, paste, options.copies, options.max_uses)
        result = AugmentResult(training, paste.with_weights(quota.weights), [], quota, photos)
        copies = _copies(result, options, dataset, folder, format)
        # Originals go first, so that if names clash it is a copy that is renamed.
        originals = [*training.records, *pseudo.records, *(photos.records if photos else ())]
        grown = chain(track(originals, "Copying"), copies)
        parts: dict[str | None, Iterable[Record]] = {next(iter(training.splits), None): grown}
        parts.update((name, other.records) for name, other in dataset.other_splits().items())
        write_dataset(folder, parts, like=with_classes(dataset, paste.classes), format=format)
        if not result.pastes:
            reasons = "; ".join(f"{why} ({times})" for why, times in result.refusals())
            raise CtxaugError(f"Nothing could be pasted: {reasons}.")
        if paste.placements is not None:
            paste.placements.save(folder / TABLE)
        for name, page in render_report(result, options.seed):
            (folder / name).write_bytes(page)
    return result


def _job(training: Dataset, options: AugmentSettings) -> str:
    """A digest of all that decides the context model and its scores."""
    backbone = describe_files(Path(options.context_model.backbone).expanduser())
    return digest_of(AUGMENT_VERSION, describe_settings(options), backbone, _describe(training))


def _result(dataset: Dataset, training: Dataset, paste: CopyPaste, format: str) -> str:
    """A digest of what else decides the images that are written."""
    described = {record.id for record in training.records}
    others = _describe(dataset.with_records(r for r in dataset.records if r.id not in described))
    table = paste.placements and [getattr(paste.placements, one.name) for one in fields(Placements)]
    return digest_of(
        format, dict(dataset.splits), others, paste.bank.path.name, paste.bank.entries, table
    )


def _describe(data: Dataset) -> list[Any]:
    names = [(record.id, record.file.name) for record in data.records]
    return [describe_data(data), describe_masks(data), names]


def _open(
    data: str | Path | Dataset,
    split: str | None,
    images: str | Path | None,
    options: AugmentSettings,
) -> Dataset:
    if isinstance(data, Dataset):
        dataset = data if split is None else data.split(split)
    else:
        try:
            dataset = load_dataset(data, split, images=images)
        except NoAnnotationsError:
            if options.cutouts is None or split is not None or images is not None:
                raise
            dataset = load_images(data)
    dataset = _without_repeats(dataset)
    if options.val_share is not None:
        dataset = with_val_split(dataset, options.val_share, options.seed)
    return _with_backgrounds(dataset, options.backgrounds) if options.backgrounds else dataset


def _without_repeats(dataset: Dataset) -> Dataset:
    """Drop a `val` that is the training split again: once that grew, it would hold images out."""
    if (training := training_name(list(dataset.splits))) is None:
        return dataset
    splits = {
        name: ids
        for name, ids in dataset.splits.items()
        if name == training or not is_held_out(name) or set(ids) != set(dataset.splits[training])
    }
    return replace(dataset, splits=splits)


def _with_backgrounds(dataset: Dataset, folder: Path) -> Dataset:
    backgrounds = load_images(folder, dataset.pixel_range)
    extra = [replace(one, id=f"backgrounds/{one.id}") for one in backgrounds.records]
    # The data's own copy of an image may have labels, which a background would deny.
    copies, own = find_copies([*dataset.records, *extra]), {one.id for one in dataset.records}
    extra = [record for record in extra if copies.get(record.id) not in own]
    # As members of the training split, they are checked against the held-out images like any other.
    return dataset.with_training_records(extra)


def _copies(
    result: AugmentResult, options: AugmentSettings, dataset: Dataset, folder: Path, format: str
) -> Iterator[Record]:
    """The copies to write into `folder`. Each image's plans are noted in `result`."""
    taken = {name for one in dataset.records for name in (one.id, stem_of(one.file.name))}
    written = {stem_of(path.name) for path in folder.rglob("*_aug*")}
    polygons = format == "coco" and not writes_rle(dataset)
    copier = Copier(result.paste, result.quota, options.seed, taken, written, polygons)
    results = copier.copy_all(result.training, folder.parent)
    for plans, copies in track(results, "Pasting", len(result.training)):
        result.plans.append(plans)
        yield from copies
