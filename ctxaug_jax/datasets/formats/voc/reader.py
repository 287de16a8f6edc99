"""Reading Pascal VOC: an XML file for each image, instance PNGs, and lists of splits."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any
from xml.etree.ElementTree import Element

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.core.sample import Extras
from ctxaug_jax.datasets.file_tree import FileTree, read_json, read_text
from ctxaug_jax.datasets.formats.fields import declared_size
from ctxaug_jax.datasets.formats.raw import RawDataset, RawImage, unlabelled_images
from ctxaug_jax.datasets.formats.voc.objects import (
    KNOWN_TAGS,
    other_tags,
    parse_object,
    read_objects,
)
from ctxaug_jax.datasets.formats.xml_files import read_xml, text_at
from ctxaug_jax.datasets.paths import base_name, fold, split_of_folder, split_of_image, stem_of

#: VOC has no list of classes, so output gets one, as COCO's `categories`.
CATEGORIES = "categories.json"
#: An image's extras have the paths of its class PNGs under the names of their folders.
INSTANCE_MAPS, CLASS_MAPS = "SegmentationObject", ("SegmentationClass", "SegmentationClassAug")
#: CVAT's list of the colours in the class maps.
LABEL_MAP = "labelmap.txt"

_IMAGE_TAGS = {"annotation", "filename", "size", "width", "height", "segmented", "object"}


def read_voc(tree: FileTree) -> RawDataset | None:
    """Read every VOC annotation in scope."""
    pngs = {fold(path): path for path in tree.files(".png")}
    colours = [tree.root / one for one in tree.files(".txt") if base_name(one) == LABEL_MAP]
    shared = {LABEL_MAP: colours[0].absolute()} if colours else {}
    labels: dict[str, int] = {}  # filled once every name is known
    names: set[str] = set()
    raw_images = {}
    for path in tree.annotations(".xml"):
        if (document := _parse(tree, path)) is None:
            continue
        objects = [parse_object(element) for element in document.findall("object")]
        names.update(entry.name for entry in objects if entry.name)
        home, key = _place(path)
        maps: dict[str, Any] = {
            folder: (tree.root / png).absolute()
            for folder in (INSTANCE_MAPS, *CLASS_MAPS)
            if (png := pngs.get(fold(f"{home}{folder}/{key}.png")))
        }
        image, name = tree.find_partner(path, text_at(document, "filename"))
        source, donors = _provenance(document)
        size = text_at(document, "size/height"), text_at(document, "size/width")
        png = maps.pop(INSTANCE_MAPS, None)
        others = other_tags(document, _IMAGE_TAGS) | maps
        raw_images[path] = RawImage(
            name=image or name,
            origin=tree.root / path,
            open=tree.opener(image),
            objects=partial(read_objects, objects, labels, png, others),
            declared=declared_size(*size),
            source=source,
            donors=donors,
            extras=Extras("voc", shared, others),
        )
    if not raw_images:
        return None
    parsed = RawDataset(format="voc", raw_images=list(raw_images.values()), classes=[])
    parsed.skipped = unlabelled_images(tree, parsed.raw_images)
    _set_classes(tree, names, parsed)
    labels.update((name, label) for label, name in enumerate(parsed.classes))
    _set_splits(tree, raw_images, parsed)
    return parsed


def _parse(tree: FileTree, path: str) -> Element | None:
    if not (tree.images_named(path) or tree.mentions(path, rb"(?i)<(\w+:)?annotation(?!s)")):
        return None
    document = read_xml(tree.root / path)
    for element in document.iter():
        if (name := element.tag.lower()) in _IMAGE_TAGS or name in KNOWN_TAGS:
            element.tag = name
    return document if document.tag == "annotation" else None


def _provenance(document: Element) -> tuple[str | None, tuple[str, ...]]:
    """Take an augmented image's original and donors out of `<source>`."""
    if not (original := text_at(document, "source/original")):
        return None, ()
    donors = tuple((one.text or "").strip() for one in document.findall("source/donor"))
    for source in document.findall("source"):
        source[:] = [child for child in source if child.tag not in ("original", "donor")]
        if not len(source):
            document.remove(source)
    return original, donors


def _place(path: str) -> tuple[str, str]:
    """The folder that holds `Annotations`, ending in a slash, and the name that lists use."""
    match = re.fullmatch(r"(.*/|)annotations/(.*)\.xml", path, re.IGNORECASE | re.DOTALL)
    return (match[1], match[2]) if match else (path.removesuffix(base_name(path)), stem_of(path))


def _set_classes(tree: FileTree, names: set[str], parsed: RawDataset) -> None:
    known: dict[int, str] = {}
    for path in [path for path in tree.files(".json") if base_name(path) == CATEGORIES][:1]:
        try:
            known = {int(one["id"]): str(one["name"]) for one in read_json(tree.root / path)}
        except (LookupError, TypeError, ValueError) as error:
            raise CtxaugError(f"{tree.root / path} is not a list of ids and names.") from error
    known.update(enumerate(sorted(names - {*known.values()}), max(known, default=0) + 1))
    parsed.classes, parsed.category_ids = list(known.values()), list(known)


def _read_lists(tree: FileTree) -> Iterator[tuple[str, str, str, list[str]]]:
    """Each list's path, the folder that holds its `ImageSets`, its split's name and its lines."""
    lists = {
        path: match
        for path in tree.files(".txt")
        if (match := re.fullmatch(r"(?is)(.*/|)ImageSets/(?:Main/)?(.*)\.txt", path))
        and not re.match(r"(?i)(Layout|Action)/", match[2])
    }
    whole = {(match[1], match[2]) for match in lists.values()}
    for path, match in lists.items():
        home, name = match.groups()
        # `cat_train` marks each image of `train` with 1, 0 or -1. VoTT writes only such lists.
        split = name.rpartition("_")[2]
        lines = [line.strip() for line in read_text(tree.root / path).splitlines() if line.strip()]
        marked = [re.fullmatch(r"(.*\S)\s+(-1|0|1)", line) for line in lines]
        if split == name or not all(marked) or any(map(tree.images_named, lines[:1])):
            yield path, home, name, lines
        elif (home, split) not in whole:
            yield path, home, split, [line[1] for line in marked if line]


def _set_splits(tree: FileTree, raw_images: Mapping[str, RawImage], parsed: RawDataset) -> None:
    by_key = {}
    for path, raw in raw_images.items():
        home, key = _place(path)
        by_key[home, fold(key)] = by_key[home, key] = raw
    homes = {home for home, _ in by_key}
    members: dict[str, set[str]] = defaultdict(set)
    for path, home, name, lines in _read_lists(tree):
        if home not in homes:
            continue
        split = f"{base_name(home[:-1])}/{name}".lstrip("/") if len(homes) > 1 else name
        parsed.named_splits.append(split)
        for line in lines:
            keys = (line, fold(line), stem_of(line), fold(stem_of(line)))
            if found := next((by_key[home, key] for key in keys if (home, key) in by_key), None):
                members[str(found.origin)].add(split)
            elif not tree.is_one_file and not tree.images_named(line):
                raise CtxaugError(f"The image {line!r} is missing. {tree.root / path} lists it.")
    for path, raw in raw_images.items():
        if members:
            raw.splits = sorted(members.get(str(raw.origin), ()))
        else:
            folder = split_of_folder(path)
            raw.splits = [folder] if folder else split_of_image(raw.name)
