"""Reading labels that are only images: masks of instances, of classes, or in black and white."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import UInt8

from ctxaug_jax.core.bitmaps import Bitmap
from ctxaug_jax.core.errors import CtxaugError, listed
from ctxaug_jax.core.limits import MAX_OBJECTS
from ctxaug_jax.datasets.dataset import Skipped
from ctxaug_jax.datasets.file_tree import FileTree
from ctxaug_jax.datasets.formats.instance_maps import VOID, open_mask, read_mask_values
from ctxaug_jax.datasets.formats.png_masks.values import (
    Legend,
    find_legend,
    is_instance_map,
    ordered_classes,
    read_class_list,
)
from ctxaug_jax.datasets.formats.raw import (
    RawDataset,
    RawImage,
    RawObject,
    SkippedObject,
    unlabelled_images,
)
from ctxaug_jax.datasets.formats.yolo.config import may_be_yolo, read_config
from ctxaug_jax.datasets.formats.yolo.sources import data_tree, read_splits, splits_of
from ctxaug_jax.datasets.images.files import JPEG_SUFFIXES
from ctxaug_jax.datasets.mask_files import pairing_key
from ctxaug_jax.datasets.paths import base_name, stem_of, suffix_of
from ctxaug_jax.datasets.stored_masks import RunLengths
from ctxaug_jax.runtime.parallel import thread_map
from ctxaug_jax.runtime.progress import track

# A blob of fewer pixels is a slip of the brush.
_SMALLEST = 4


class _Scan(NamedTuple):
    """A mask's size, and for each value its pixels and the number of its larger blobs."""

    frame: tuple[int, int]
    regions: dict[int, RunLengths]
    blobs: dict[int, int]


def read_masks(tree: FileTree) -> RawDataset | None:
    """Read the masks that go with the images. Each blob of a class is an object."""
    if not may_be_yolo(tree):
        return None
    config = read_config(tree)
    tree = data_tree(tree, config)
    parsed = RawDataset(format="masks", raw_images=[], classes=[])
    if not (pairs := _pair(tree, parsed.skipped)):
        return None
    class_list = read_class_list(tree, config)
    scan = partial(_scan, in_colour=bool(class_list and class_list.colours))
    paths = [mask for mask, _ in pairs.values()]
    scanned = track(thread_map(scan, map(tree.locate, paths)), "Reading masks", len(paths))
    scans = dict(zip(paths, scanned, strict=True))
    blobs = {path: one.blobs for path, one in scans.items()}
    legend = find_legend(
        blobs, class_list, in_colour=any(v >> 24 for b in blobs.values() for v in b)
    )
    parsed.classes = ordered_classes(legend, class_list)
    labels = {value: parsed.classes.index(name) for value, name in legend.names.items()}
    splits = read_splits(tree, config, parsed.skipped)
    parsed.named_splits = list(splits)
    for image, (mask, instances) in sorted(pairs.items()):
        numbered = tree.locate(instances) if instances else None
        parsed.raw_images.append(
            RawImage(
                name=image,
                origin=tree.locate(mask),
                open=tree.opener(image),
                objects=partial(_objects, scans[mask], legend, labels, numbered),
                declared=scans[mask].frame,
                splits=splits_of(image, mask, splits),
            )
        )
    parsed.skipped += unlabelled_images(tree, parsed.raw_images)
    return parsed


def _pair(tree: FileTree, skipped: list[Skipped]) -> dict[str, tuple[str, str | None]]:
    """Each image's mask and, if that one has the classes and another the instances, the other."""
    stems = {pairing_key(image): stem_of(image) for image in tree.images} if tree.masks else {}
    found = defaultdict(list)
    for mask in tree.masks:
        stem = stem_of(mask) if tree.images_named(mask) else stems.get(pairing_key(mask), "")
        as_image = f"{mask.removesuffix(base_name(mask))}{stem}.jpg"
        if image := stem and tree.find_partner(as_image, "")[0]:
            found[image].append(mask)
        else:
            skipped.append(Skipped(str(tree.locate(mask)), "the mask", "it has no image"))
    pairs: dict[str, tuple[str, str | None]] = {}
    for image, masks in found.items():
        first, *others = sorted(masks, key=is_instance_map)
        if others and (len(others) > 1 or is_instance_map(first) == is_instance_map(others[0])):
            raise CtxaugError(
                f"The image {image!r} has several masks: {listed(masks, 4)}. Merge them into one "
                "with a value for each class, or move the others away."
            )
        pairs[image] = first, others[0] if others else None
    return pairs


def _scan(path: Path, in_colour: bool = False) -> _Scan:
    from scipy import ndimage  # slow to import, and only this format needs it

    is_jpeg = suffix_of(path.name) in JPEG_SUFFIXES
    pixels = _black_and_white(path) if is_jpeg else read_mask_values(path, in_colour)
    values, counts = np.unique_counts(pixels[pixels != 0])
    # A black and white mask that was resized has greys along its edges.
    smoothed = len(values) > 8 and values[-1] == 255 and values[-2] > 200
    if smoothed and counts[:-1].max() < counts[-1] / 8:
        pixels, values = (pixels > 127) * 255, np.array([255])
    if len(values) > MAX_OBJECTS:
        raise CtxaugError(f"The mask {path} has too many values: the limit is {MAX_OBJECTS:,}.")
    ranks = (
        np.searchsorted(values, pixels) + (pixels != 0) if values.max(initial=0) > 1 << 16 else None
    )
    scan = _Scan((pixels.shape[0], pixels.shape[1]), {}, {})
    windows = ndimage.find_objects(pixels if ranks is None else ranks)
    for value, window in zip(values.tolist(), filter(None, windows), strict=False):
        region = Bitmap(pixels[window] == value, window[1].start, window[0].start, scan.frame)
        areas = _components(region)[1][:, cv2.CC_STAT_AREA]
        scan.regions[value] = RunLengths.encode(region)
        scan.blobs[value] = int(np.count_nonzero(10 * areas >= areas.max()))
    return scan


def _black_and_white(path: Path) -> UInt8[np.ndarray, "height width"]:
    """A JPEG mask. Any other values have been blurred into each other, and can't be told apart."""
    pixels = np.atleast_3d(np.array(open_mask(path)))
    white = pixels.min(2) > 127
    neither = (pixels.max(2) > 48) & (pixels.min(2) < 208)
    if cv2.erode(neither.view(np.uint8), np.ones((5, 5))).any() or white.any() != pixels.any():
        raise CtxaugError(
            f"The mask {path} is a JPEG that is not black and white, so its values are not exact. "
            "Save the masks as PNG."
        )
    return white * np.uint8(255)


def _components(region: Bitmap) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's blob from 1, and each blob's left, top, width, height and area."""
    _, numbers, statistics, _ = cv2.connectedComponentsWithStats(region.pixels.view(np.uint8))
    return numbers, statistics[1:]


def _objects(
    scan: _Scan,
    legend: Legend,
    labels: Mapping[int, int],
    instances: Path | None,
    frame: tuple[int, int],
) -> Iterator[RawObject | SkippedObject]:
    regions = {value: one for value, one in scan.regions.items() if value in labels}
    if instances is not None:
        yield from _classified(instances, regions, labels, frame)
        return
    for value, region in regions.items():
        if legend.instances:
            yield RawObject(labels[value], None, region)
            continue
        whole = region.decode()
        numbers, blobs = _components(whole)
        if specks := np.count_nonzero(blobs[:, cv2.CC_STAT_AREA] < _SMALLEST):
            what = f"{specks} specks of {legend.names[value]!r}"
            yield SkippedObject(what, f"they have under {_SMALLEST} pixels")
        for number, (x, y, width, height, area) in enumerate(blobs.tolist(), 1):
            if area >= _SMALLEST:
                pixels = numbers[y : y + height, x : x + width] == number
                blob = Bitmap(pixels, whole.left + x, whole.top + y, frame)
                yield RawObject(labels[value], blob.box.tolist(), RunLengths.encode(blob))


def _classified(
    path: Path, regions: Mapping[int, RunLengths], labels: Mapping[int, int], frame: tuple[int, int]
) -> Iterator[RawObject | SkippedObject]:
    """The objects of an instance mask, each with the class that most of its pixels have."""
    if (instances := _scan(path)).frame != frame:
        raise CtxaugError(f"The mask {path} has the size {instances.frame}, but its image {frame}.")
    classes = np.full(frame, -1, np.int32)
    for value, region in regions.items():
        bitmap = region.decode()
        classes[bitmap.window][bitmap.pixels] = labels[value]
    for value, region in instances.regions.items():
        bitmap = region.decode()
        label = int(np.bincount(classes[bitmap.window][bitmap.pixels] + 1).argmax()) - 1
        if label >= 0:
            yield RawObject(label, bitmap.box.tolist(), region)
        elif value != VOID:
            yield SkippedObject(f"the instance {value}", "the class mask gives it no class")
