"""Writing a data set into a folder, in any of the formats that can be written."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Literal, get_args

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.core.sample import Record
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.datasets.formats.base_writer import UniqueNames, Writer
from ctxaug_jax.datasets.formats.coco.objects import id_key
from ctxaug_jax.datasets.formats.coco.writer import CocoWriter
from ctxaug_jax.datasets.formats.voc.writer import VocWriter
from ctxaug_jax.datasets.formats.yolo.writer import YoloWriter
from ctxaug_jax.runtime.progress import track
from ctxaug_jax.storage.output import staged_folder

Format = Literal["coco", "voc", "yolo"]


def save_dataset(data: Dataset, out: str | Path, format: str | None = None) -> None:
    """Write a data set, with its splits, as a folder that appears whole or not at all.

    Args:
        data: What to write.
        out: A new or empty folder, or an earlier output.
        format: "coco", "voc" or "yolo". The default is the one that the data was read from.
    """
    splits: dict[str, list[str]] = {record.id: [] for record in data.records}
    for name, ids in data.splits.items():
        for key in ids:
            splits[key].append(name)
    masked = any(mask is not None for record in data.records for mask in record.masks)
    with staged_folder(out, data.inputs) as folder:
        records = ((record, splits[record.id]) for record in track(data.records, "Writing"))
        _writer(output_format(data, format), folder, data, masked).write(records)


def write_dataset(
    folder: Path,
    parts: Mapping[str | None, Iterable[Record]],
    *,
    like: Dataset,
    format: str | None = None,
) -> None:
    """Stream records into a staged folder. In COCO, each of several splits gets its own folder.

    Args:
        folder: Where to write.
        parts: Each split's records, by its name, or by `None` if the data has no splits.
        like: The input, which gives the classes, the ids and the default format.
        format: As for `save_dataset`.
    """
    format = output_format(like, format)
    # YOLO can't mark a mask as a guess, so data that came with only boxes leaves with only boxes.
    masked = any(m is not None and not m.estimated for one in like.records for m in one.masks)
    groups = {folder: parts}
    if format == "coco" and len(parts) > 1:
        names = UniqueNames()
        groups = {folder / names.take(str(name)): {name: parts[name]} for name in parts}
    for target, group in groups.items():
        records = ((one, [name] if name else []) for name in group for one in group[name])
        own = like if len(groups) == 1 else _with_own_ids(like, *group)
        _writer(format, target, own, masked).write(records)


def _with_own_ids(data: Dataset, split: str | None) -> Dataset:
    """The data for one split's COCO file, which can keep image ids that restart in each split."""
    given = {
        record.id: id_key(record.extras.image["id"])
        for record in data.records
        if record.extras and record.extras.format == "coco" and "id" in record.extras.image
    }
    own = {key: given[key] for key in data.splits.get(split or "", ()) if key in given}
    restart = len(set(given.values())) < len(given)
    return replace(data, image_ids=own) if restart and len({*own.values()}) == len(own) else data


def output_format(data: Dataset, format: str | None = None) -> str:
    """The format asked for, or else the data's own, or else COCO if that can only be read."""
    if format is None:
        return data.format if data.format in get_args(Format) else "coco"
    if format not in get_args(Format):
        raise CtxaugError(f"Can't write the format {format!r}. Choose coco, voc or yolo.")
    return format


def _writer(format: str, folder: Path, like: Dataset, masked: bool) -> Writer:
    if format == "yolo":
        return YoloWriter(folder, like, outlines=masked)
    return CocoWriter(folder, like) if format == "coco" else VocWriter(folder, like)
