"""Reading YOLO boxes and polygons, in the layouts of Ultralytics, Darknet, Roboflow and CVAT."""

import io
import logging
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np

from ctxaug_jax.datasets.dataset import Skipped
from ctxaug_jax.datasets.drafts import Draft, Found, Listing, Unusable, polygons
from ctxaug_jax.datasets.images import ImageFile
from ctxaug_jax.datasets.outlines import is_box_outline
from ctxaug_jax.datasets.tree import (
    Tree,
    fold,
    folder_of,
    read_text,
    shared_start,
    split_of_folder,
    stem_of,
)
from ctxaug_jax.datasets.yolo_config import (
    Config,
    data_tree,
    name_files,
    read_config,
    read_names,
    read_splits,
)
from ctxaug_jax.errors import CtxaugError

logger = logging.getLogger(__name__)

_IMAGE_FOLDER = re.compile(r"(.*/|)(?:images|jpegimages)(/.*)", re.DOTALL)
_MAX_UNNAMED_CLASSES = 10_000
# Tools let a box hang over the edge, but nothing this far out is a fraction of the image.
_MAX_FRACTION = 2


def read_yolo(tree: Tree) -> Listing | None:
    """Read the label files beside the images, or in a `labels` folder that mirrors `images`."""
    if tree.is_one_file and tree.scope not in tree.files(
        ".yaml", ".yml", ".txt", ".data", ".names"
    ):
        return None
    if config := read_config(tree):
        tree = data_tree(tree, config)
    label_files = _pair(tree)
    if not label_files and not (config and tree.images):
        return None
    listing = Listing(format="yolo", drafts=[], classes=[])
    splits = read_splits(tree, config, listing.skipped)
    listing.named_splits = list(splits)
    labels = _set_classes(tree, config, list(label_files.values()), listing)
    labelled_folders = {folder_of(image) for image in label_files}
    for image in tree.images:
        names = [name for name, images in splits.items() if image in images]
        if not any(splits.values()):
            names = list(filter(None, [split_of_folder(image)]))
        label_file = label_files.get(image)
        # An image without labels is a background, unless it is only a picture that lies about.
        if not (names or folder_of(image) in labelled_folders or _IMAGE_FOLDER.match(fold(image))):
            continue
        path = tree.root / label_file if label_file else None
        keypoints = config is not None and config.keypoints
        listing.drafts.append(
            Draft(
                name=image,
                origin=path or tree.root / image,
                open=partial(ImageFile, tree.root / image),
                objects=partial(_objects, path, labels.get(label_file or "", {}), keypoints),
                splits=names,
            )
        )
    listing.skipped += _strays(tree, set(label_files.values()))
    return listing


def _pair(tree: Tree) -> dict[str, str]:
    """Each image's label file, if it has one."""
    paths = tree.files(".txt")
    texts = {fold(path[:-4]): path for path in paths} | {path[:-4]: path for path in paths}
    by_stem = {fold(stem_of(path)): path for path in paths}
    uses = Counter(fold(stem_of(path)) for path in paths)
    pairs = {}
    for image in tree.images:
        bare, stem = image.rpartition(".")[0], fold(stem_of(image))
        places = [_IMAGE_FOLDER.sub(r"\1labels\2", one) for one in (bare, fold(bare))]
        places += [bare, fold(bare), fold(image)]
        if found := next((texts[place] for place in places if place in texts), None):
            pairs[image] = found
        elif uses[stem] == len(tree.images_named(image)) == 1:  # folders with other names
            homes = {split_of_folder(image), split_of_folder(by_stem[stem])}
            if len(homes - {None}) < 2 and _looks_like_labels(tree, by_stem[stem]):
                pairs[image] = by_stem[stem]
    for path, count in Counter(pairs.values()).items():
        if count > 1:
            images = [image for image in pairs if pairs[image] == path]
            raise CtxaugError(f"{tree.root / path} is ambiguous: it could label any of {images}.")
    return pairs


def _looks_like_labels(tree: Tree, path: str) -> bool:
    return tree.mentions(path, rb"\A\W*(\d\S*[ \t,]+[-.\d]|\Z)")


def _strays(tree: Tree, paired: set[str]) -> Iterator[Skipped]:
    folders = {folder_of(path) for path in paired}
    for path in tree.files(".txt"):
        among_labels = folder_of(path) in folders or "labels" in fold(path).split("/")
        if path not in paired and among_labels and _looks_like_labels(tree, path):
            yield Skipped(str(tree.root / path), "the file", "it has no image")


def _set_classes(
    tree: Tree, config: Config | None, label_files: Sequence[str], listing: Listing
) -> dict[str, Mapping[int, int]]:
    """Set the listing's classes. Return each label file's labels by class index."""
    if config and config.names:
        listing.classes, listing.category_ids = list(config.names.values()), config.category_ids
        labels = {key: label for label, key in enumerate(config.names)}
        return dict.fromkeys(label_files, labels)
    lists = {path: read_names(tree.root / path) for path in name_files(tree)}
    if not lists:
        indices = (row[0] for path in label_files for _, row in _rows(tree.root / path))
        count = max((int(one) + 1 for one in indices if 0 <= one < _MAX_UNNAMED_CLASSES), default=0)
        logger.warning("%s has no data.yaml or classes.txt, so classes are numbers.", tree.root)
        lists = {"": [str(index) for index in range(count)]}
    # LabelImg leaves a list in each folder, and their orders can differ.
    first, *others = lists.values()
    listing.classes = first + sorted({name for names in others for name in names} - {*first})

    @cache
    def labels_in(folder: str) -> Mapping[int, int]:
        def nearness(path: str) -> tuple[int, int]:
            shared = shared_start(folder.split("/"), path.split("/")[:-1])
            return shared, -path.count("/")

        names = lists[max(lists, key=nearness)]
        return {n: n if names is first else listing.classes.index(x) for n, x in enumerate(names)}

    return {path: labels_in(folder_of(path)) for path in label_files}


def _rows(path: Path) -> Iterator[tuple[int, list[float]]]:
    for number, line in enumerate(io.StringIO(read_text(path)), 1):
        line = line.partition("#")[0].strip()
        # Commas with no space after them, among words that spaces part, are decimal commas.
        decimal = len(line.split()) > 4 and ", " not in line
        words = line.replace(",", "." if decimal else " ").split()
        try:
            if words:
                yield number, [float(word) for word in words]
        except ValueError:
            raise CtxaugError(
                f"{path}, line {number}, is not a valid YOLO row: expected a class index and "
                f"numbers, not {line[:60]!r}."
            ) from None


def _objects(
    path: Path | None, labels: Mapping[int, int], keypoints: bool, frame: tuple[int, int]
) -> Iterator[Found | Unusable]:
    for number, (index, *values) in _rows(path) if path else ():
        where = f"{path}, line {number}"
        if keypoints or len(values) == 5:  # the fifth is a detector's confidence
            values = values[:4]
        if len(values) < 4 or len(values) % 2:
            raise CtxaugError(
                f"{where}, is incomplete or malformed: expected 4 numbers for a box, or pairs for "
                f"a polygon, after the class, and found {len(values)}."
            )
        if not index.is_integer() or int(index) not in labels:
            raise CtxaugError(
                f"{where}, has the class index {index:g}, which is not among the {len(labels)} "
                "classes that are named. Indices count from 0."
            )
        if (largest := max(map(abs, values))) > _MAX_FRACTION:
            raise CtxaugError(
                f"{where}, has the coordinate {largest:g}. YOLO's are normalised to fractions of "
                "the image between 0 and 1, not pixels."
            )
        yield _found(labels[int(index)], values, frame)


def _found(label: int, values: Sequence[float], frame: tuple[int, int]) -> Found:
    if len(values) == 4:
        x, y, width, height = (v * side for v, side in zip(values, frame[::-1] * 2, strict=True))
        return Found(label, (x - width / 2, y - height / 2, x + width / 2, y + height / 2))
    ring = (np.reshape(values, (-1, 2)) * frame[::-1]).round(3)
    box = (*ring.min(0).tolist(), *ring.max(0).tolist())
    return Found(label, box, None if is_box_outline(ring) else polygons([ring], frame))
