"""Opening a data set, whatever its format."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from ctxaug_jax.datasets.assembly import assemble
from ctxaug_jax.datasets.coco import read_coco
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.datasets.drafts import Draft, Listing
from ctxaug_jax.datasets.images import ImageFile
from ctxaug_jax.datasets.labelme import read_labelme
from ctxaug_jax.datasets.tfds import read_tfds
from ctxaug_jax.datasets.tree import Tree
from ctxaug_jax.datasets.via import read_via
from ctxaug_jax.datasets.voc import read_voc
from ctxaug_jax.datasets.yolo import read_yolo
from ctxaug_jax.errors import CtxaugError

_READERS = (read_coco, read_voc, read_labelme, read_via, read_yolo)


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
    path: str | Path, split: str | None = None, *, need_images: bool = True
) -> Dataset:
    """Open a data set. Pixels and masks are decoded only when they are asked for.

    Args:
        path: A folder, an annotation file, or `tfds:NAME`. The format is recognised.
        split: The split to load. With none, every image is loaded once.
        need_images: If false, an image may be missing as long as its labels give its size.
    """
    if str(path).startswith("tfds:"):
        examples, folder = read_tfds(str(path).removeprefix("tfds:"), split)
        return assemble(examples, folder, split, need_images)
    path = Path(path).expanduser()
    tree = _tree(path)
    for read in _READERS:
        if (listing := read(tree)) is not None:
            return assemble(listing, path, split, need_images)
    raise NoAnnotationsError(f"Found no COCO, VOC, YOLO or LabelMe annotations in {path}.")


def load_images(path: str | Path) -> Dataset:
    """Open an image, or all the images under a folder, as a data set with no objects."""
    path = Path(path).expanduser()
    _check_exists(path)
    root, names = (path, Tree(path).images) if path.is_dir() else (path.parent, [path.name])
    if not names:
        raise CtxaugError(f"Found no images in {path}.")
    drafts = [
        Draft(name=name, origin=path, open=partial(ImageFile, root / name), objects=lambda _: ())
        for name in names
    ]
    return assemble(Listing(format="coco", drafts=drafts, classes=()), path, None, True)


def _check_exists(path: Path) -> None:
    if not path.exists():
        raise CtxaugError(f"{path} does not exist.")


def _tree(path: Path) -> Tree:
    """The listing to search. Annotations in a folder of their own have their images beside it."""
    _check_exists(path)
    folder, scope = (path, "") if path.is_dir() else (path.parent, path.name)
    if (name := folder.absolute().name).lower() in ("annotations", "labels"):
        return Tree(folder.absolute().parent, f"{name}/{scope}".rstrip("/"))
    return Tree(folder, scope)
