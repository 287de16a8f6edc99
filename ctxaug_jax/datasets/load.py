"""Opening a data set, whatever its format."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.core.sample import Record
from ctxaug_jax.datasets.assembly import MissingImageError, assemble, readable_records
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.datasets.diagnostics import explain_missing, explain_no_annotations
from ctxaug_jax.datasets.file_tree import FileTree
from ctxaug_jax.datasets.formats.coco.reader import read_coco
from ctxaug_jax.datasets.formats.cvat import read_cvat
from ctxaug_jax.datasets.formats.imagefolder import read_imagefolder
from ctxaug_jax.datasets.formats.labelme import read_labelme
from ctxaug_jax.datasets.formats.png_masks.reader import read_masks
from ctxaug_jax.datasets.formats.raw import RawDataset, RawImage
from ctxaug_jax.datasets.formats.tfds import read_tfds
from ctxaug_jax.datasets.formats.via import read_via
from ctxaug_jax.datasets.formats.voc.reader import read_voc
from ctxaug_jax.datasets.formats.yolo.reader import read_yolo
from ctxaug_jax.datasets.images.depth import range_of, with_pixel_range
from ctxaug_jax.datasets.images.files import ImageFile, is_deep, with_range
from ctxaug_jax.datasets.images.pixel_range import RANGE_FILE, PixelRange, read_range
from ctxaug_jax.datasets.paths import base_name
from ctxaug_jax.datasets.splits.late_split import warn_of_late_split
from ctxaug_jax.datasets.splits.names import is_held_out, training_name
from ctxaug_jax.storage.buckets import require_local

_READERS = (
    read_coco,
    read_voc,
    read_labelme,
    read_via,
    read_cvat,
    read_imagefolder,
    read_yolo,
    read_masks,
)


class NoAnnotationsError(CtxaugError):
    """A folder holds no annotations of a known format, as opposed to broken ones."""


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Millions of new objects, none in a cycle, would be scanned again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():  # This makes them old without a scan.
            gc.freeze()
            gc.unfreeze()
        if was_enabled:
            gc.enable()


@_collector_paused()
def load_dataset(
    path: str | Path,
    split: str | None = None,
    *,
    images: str | Path | None = None,
    need_images: bool = True,
    pixel_range: PixelRange | None = None,
) -> Dataset:
    """Open a data set. Pixels and masks are decoded only when they are asked for.

    Args:
        path: A folder, an annotation file, or `tfds:NAME`. The format is recognised.
        split: The split to load. With none, every image is loaded once.
        images: The folder of the images, if they are not with the labels.
        need_images: If false, an image may be missing as long as its labels give its size.
        pixel_range: How to map images of more than 8 bits to 8. The default is the range that is
            stored with the data, or else one that is fitted on the training split.
    """
    parsed, folder, tree = read_raw_dataset(path, split, images)
    try:
        data = assemble(parsed, folder, split, need_images)
    except MissingImageError as error:
        advice = explain_missing(error.name, parsed, tree) if tree else ""
        raise CtxaugError(f"{error} {advice}".strip()) from None
    warn_of_late_split(data, parsed)
    source = str(folder.absolute() if tree else path)
    data = replace(
        data, opened_as=(source, Path(images).expanduser().absolute() if images else None)
    )
    if not need_images:
        return data
    return with_pixel_range(data, pixel_range or _stored_range(tree) or _fit_range(data, parsed))


def read_raw_dataset(
    path: str | Path, split: str | None = None, images: str | Path | None = None
) -> tuple[RawDataset, Path, FileTree | None]:
    """What the annotation files say, where they are, and the files around them."""
    if str(path).startswith("tfds:"):
        if images is not None:
            raise CtxaugError(f"{path} holds its own images. Leave out --images.")
        return *read_tfds(str(path).removeprefix("tfds:"), split), None
    path = Path(path).expanduser()
    tree = _tree(path, None if images is None else Path(images).expanduser())
    for read in _READERS:
        if (parsed := read(tree)) is not None:
            return parsed, path, tree
    raise NoAnnotationsError(explain_no_annotations(path, tree))


def held_out_records(data: Dataset) -> list[Record]:
    """The images of every validation and test split, also of those that were not loaded."""
    ids = {key for name, own in data.splits.items() if is_held_out(name) for key in own}
    parts = [[record for record in data.records if record.id in ids], *data.held_out.values()]
    if data.opened_as and len(data.splits) == 1:
        parsed, _, _ = read_raw_dataset(data.opened_as[0], None, data.opened_as[1])
        parts += [readable_records(parsed, name) for name in parsed.splits if is_held_out(name)]
    records = {record.id: record for part in parts for record in part}.values()
    return [replace(one, file=with_range(one.file, data.pixel_range)) for one in records]


def load_images(path: str | Path, pixel_range: PixelRange | None = None) -> Dataset:
    """Open an image, or all the images under a folder, as a data set with no objects."""
    path = Path(path).expanduser()
    _check_exists(path)
    tree = FileTree(path) if path.is_dir() else None
    root, names = (path, tree.images) if tree else (path.parent, [path.name])
    if not names:
        raise CtxaugError(f"Found no images in {path}.")
    raw_images = [
        RawImage(name=name, origin=path, open=partial(ImageFile, root / name), objects=lambda _: ())
        for name in names
    ]
    parsed = RawDataset(format="coco", raw_images=raw_images, classes=())
    data = assemble(parsed, path, None, True)
    return with_pixel_range(data, pixel_range or _stored_range(tree) or _fit_range(data, parsed))


def _stored_range(tree: FileTree | None) -> PixelRange | None:
    if tree is None:
        return None
    paths = [path for path in tree.files(".json") if base_name(path) == RANGE_FILE]
    return read_range(tree.root / min(paths, key=len)) if paths else None


def _fit_range(data: Dataset, parsed: RawDataset) -> PixelRange | None:
    """The training split's range, whichever split was loaded."""
    files = [record.file for record in data.records]
    if not any(map(is_deep, files)):
        return None
    training = training_name(parsed.splits)
    learned = readable_records(parsed, training) if training else []
    return range_of(record.file for record in learned) or range_of(files)


def _check_exists(path: Path) -> None:
    if not require_local(path).exists():
        raise CtxaugError(f"{path} does not exist.")


def _tree(path: Path, images: Path | None) -> FileTree:
    """The listing to search. Annotations in a folder of their own have their images beside it."""
    _check_exists(path)
    if images is not None and not images.is_dir():
        raise CtxaugError(f"--images must name a folder, and {images} is not one.")
    folder, scope = (path, "") if path.is_dir() else (path.parent, path.name)
    if (name := folder.absolute().name).lower() in ("annotations", "labels", "masks"):
        return FileTree(folder.absolute().parent, f"{name}/{scope}".rstrip("/"), images)
    return FileTree(folder, scope, images)
