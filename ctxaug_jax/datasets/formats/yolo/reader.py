"""Reading YOLO boxes and polygons, in the layouts of Ultralytics, Darknet, Roboflow and CVAT."""

import logging
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.core.sample import Extras
from ctxaug_jax.datasets.dataset import Skipped
from ctxaug_jax.datasets.diagnostics import unread_image
from ctxaug_jax.datasets.file_tree import FileTree
from ctxaug_jax.datasets.formats.raw import RawDataset, RawImage, RawObject, SkippedObject
from ctxaug_jax.datasets.formats.yolo.config import (
    PSEUDO_SUFFIX,
    YoloConfig,
    may_be_yolo,
    name_files,
    read_config,
    read_names,
)
from ctxaug_jax.datasets.formats.yolo.rows import RowReader, read_rows
from ctxaug_jax.datasets.formats.yolo.sources import data_tree, read_splits, splits_of
from ctxaug_jax.datasets.paths import fold, folder_of, shared_start, split_of_folder, stem_of
from ctxaug_jax.datasets.splits.names import role

logger = logging.getLogger(__name__)

_IMAGE_FOLDER = re.compile(r"(.*/|)(?:images|jpegimages)(/.*)", re.DOTALL)
_MAX_UNNAMED_CLASSES = 10_000


def read_yolo(tree: FileTree) -> RawDataset | None:
    """Read the label files beside the images, or in a `labels` folder that mirrors `images`."""
    if not may_be_yolo(tree):
        return None
    config = read_config(tree)
    tree = data_tree(tree, config)
    label_files = _pair(tree)
    strays = list(_strays(tree, set(label_files.values())))
    if not label_files and (strays or tree.masks or not (config and tree.images)):
        return None
    if tree.masks:
        logger.info("Not read, since there are label files: %d mask images.", len(tree.masks))
    parsed = RawDataset(format="yolo", raw_images=[], classes=[])
    splits = read_splits(tree, config, parsed.skipped)
    parsed.named_splits = list(splits)
    labels = _set_classes(tree, config, list(label_files.values()), parsed)
    paths = {image: tree.root / path for image, path in label_files.items()}
    rows = RowReader(list(paths.values()), config.kpt_shape if config else None)
    extras = Extras("yolo", config.others if config else {}, {})
    labelled_folders = {folder_of(image) for image in label_files}
    for image in tree.images:
        label_file = label_files.get(image, "")
        names = splits_of(image, label_file, splits)
        # An image without labels is a background, unless it is only a picture that lies about.
        if not (names or folder_of(image) in labelled_folders or _IMAGE_FOLDER.match(fold(image))):
            continue
        objects = partial(rows.objects, paths.get(image), labels.get(label_file, {}))
        pseudo = folder_of(label_file).endswith(PSEUDO_SUFFIX)
        parsed.raw_images.append(
            RawImage(
                name=image,
                origin=paths.get(image) or tree.locate(image),
                open=tree.opener(image),
                objects=partial(_as_pseudo, objects) if pseudo else objects,
                splits=names,
                extras=extras,
            )
        )
    parsed.skipped += strays
    return parsed


def _as_pseudo(
    objects: Callable[[tuple[int, int]], Iterable[RawObject | SkippedObject]],
    frame: tuple[int, int],
) -> Iterator[RawObject | SkippedObject]:
    for one in objects(frame):
        yield one._replace(score=math.nan) if isinstance(one, RawObject) else one


def _pair(tree: FileTree) -> dict[str, str]:
    """Each image's label file, if it has one."""
    paths = tree.files(".txt")
    texts = {fold(path[:-4]): path for path in paths} | {path[:-4]: path for path in paths}
    by_stem = defaultdict(list)
    for path in paths:
        by_stem[fold(stem_of(path))].append(path)
    pairs = {}
    for image in tree.images:
        bare = image.rpartition(".")[0]
        places = [_IMAGE_FOLDER.sub(r"\1labels\2", one) for one in (bare, fold(bare))]
        places += [bare, fold(bare), fold(image)]
        if found := next((texts[place] for place in places if place in texts), None):
            pairs[image] = found
            continue
        # In folders with other names, the stem must be one of a kind in its split.
        fitting = [path for path in by_stem[fold(stem_of(image))] if _same_split(path, image)]
        if len(fitting) == 1 and _looks_like_labels(tree, path := fitting[0]):
            rivals = sum(_same_split(path, other) for other in tree.images_named(image))
            pairs.update({image: path} if rivals == 1 else {})
    for path, count in Counter(pairs.values()).items():
        if count > 1:
            images = [image for image in pairs if pairs[image] == path]
            raise CtxaugError(f"{tree.root / path} is ambiguous: it could label any of {images}.")
    return pairs


def _same_split(*paths: str) -> bool:
    return len({role(folder) for folder in map(split_of_folder, paths) if folder}) < 2


def _looks_like_labels(tree: FileTree, path: str) -> bool:
    return tree.mentions(path, rb"\A\W*(\d\S*[ \t,]+[-.\d]|\Z)")


def _strays(tree: FileTree, paired: set[str]) -> Iterator[Skipped]:
    folders = {folder_of(path) for path in paired}
    for path in tree.files(".txt"):
        among_labels = folder_of(path) in folders or "labels" in fold(path).split("/")
        if path not in paired and among_labels and _looks_like_labels(tree, path):
            if cause := unread_image(path, tree):
                raise CtxaugError(cause)
            yield Skipped(str(tree.root / path), "the file", "it has no image")


def _set_classes(
    tree: FileTree, config: YoloConfig | None, label_files: Sequence[str], parsed: RawDataset
) -> dict[str, Mapping[int, int]]:
    """Set `parsed.classes`. Return each label file's labels by class index."""
    if config and config.names:
        parsed.classes, parsed.category_ids = list(config.names.values()), config.category_ids
        labels = {key: label for label, key in enumerate(config.names)}
        return dict.fromkeys(label_files, labels)
    lists = {path: read_names(tree.root / path) for path in name_files(tree)}
    if not lists:
        indices = (row[0] for path in label_files for _, row in read_rows(tree.root / path))
        count = max((int(one) + 1 for one in indices if 0 <= one < _MAX_UNNAMED_CLASSES), default=0)
        logger.warning("%s has no data.yaml or classes.txt, so classes are numbers.", tree.root)
        lists = {"": [str(index) for index in range(count)]}
    # LabelImg leaves a list in each folder, and their orders can differ.
    first, *others = lists.values()
    parsed.classes = first + sorted({name for names in others for name in names} - {*first})

    @cache
    def labels_in(folder: str) -> Mapping[int, int]:
        def nearness(path: str) -> tuple[int, int]:
            shared = shared_start(folder.split("/"), path.split("/")[:-1])
            return shared, -path.count("/")

        names = lists[max(lists, key=nearness)]
        return {n: n if names is first else parsed.classes.index(x) for n, x in enumerate(names)}

    return {path: labels_in(folder_of(path)) for path in label_files}
