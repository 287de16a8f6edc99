"""Reading Pascal VOC: an XML file for each image, instance PNGs, and lists of splits."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError

import numpy as np
from defusedxml.ElementTree import fromstring

from ctxaug_jax.bitmaps import Mask
from ctxaug_jax.datasets.drafts import (
    Draft,
    Found,
    Listing,
    Unusable,
    declared_size,
    flag,
    number,
    run_lengths,
    unlabelled_images,
)
from ctxaug_jax.datasets.images import ImageFile
from ctxaug_jax.datasets.instance_maps import InstanceMask, read_instance_map
from ctxaug_jax.datasets.tree import (
    Tree,
    base_name,
    fold,
    read_json,
    read_text,
    split_of_folder,
    split_of_image,
    stem_of,
)
from ctxaug_jax.errors import CtxaugError
from ctxaug_jax.limits import read_limited

#: VOC has no list of classes, so output gets one, as COCO's `categories`.
CATEGORIES = "categories.json"
CORNERS = ("xmin", "ymin", "xmax", "ymax")
#: A PNG's pixel has one owner, so output also gives an overlapped mask in this tag, as COCO's RLE.
WHOLE_MASK = "whole_mask"


class _Object(NamedTuple):
    name: str
    corners: list[float]
    flags: list[bool]
    estimated: bool
    whole_mask: Element | None


def read_voc(tree: Tree) -> Listing | None:
    """Read every VOC annotation in scope."""
    instance_maps = {fold(path): path for path in tree.files(".png")}
    labels: dict[str, int] = {}  # filled once every name is known
    names: set[str] = set()
    drafts = {}
    for path in tree.annotations(".xml"):
        if (document := _parse(tree, path)) is None:
            continue
        objects = [_object(element) for element in document.findall("object")]
        names.update(entry.name for entry in objects if entry.name)
        home, key = _place(path)
        png = instance_maps.get(fold(f"{home}SegmentationObject/{key}.png"))
        image, name = tree.find_partner(path, _text(document, "filename"))
        drafts[path] = Draft(
            name=image or name,
            origin=tree.root / path,
            open=partial(ImageFile, tree.root / image) if image else None,
            objects=partial(
                _objects, objects, labels, (tree.root / png).absolute() if png else None
            ),
            declared=declared_size(_text(document, "size/height"), _text(document, "size/width")),
            source=_text(document, "source/original") or None,
        )
    if not drafts:
        return None
    listing = Listing(format="voc", drafts=list(drafts.values()), classes=[])
    listing.skipped = unlabelled_images(tree, listing.drafts)
    _set_classes(tree, names, listing)
    labels.update((name, label) for label, name in enumerate(listing.classes))
    _set_splits(tree, drafts, listing)
    return listing


def _parse(tree: Tree, path: str) -> Element | None:
    if not (tree.images_named(path) or tree.mentions(path, rb"(?i)<(\w+:)?annotation")):
        return None
    try:
        document = fromstring(read_limited(tree.root / path, "XML").lstrip(b" \t\r\n"))
    except (ParseError, ValueError, LookupError) as error:
        raise CtxaugError(f"{tree.root / path} is not valid XML: {error}.") from error
    for element in document.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    return document if document.tag == "annotation" else None


def _text(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def _object(element: Element) -> _Object:
    box = element.find("bndbox")
    crowd = flag(element.findtext("iscrowd"))
    # Our output marks a crowd as difficult too, for other readers, and says so.
    difficult = flag(element.findtext("difficult")) and not element.findall("difficult[@crowd]")
    return _Object(
        _text(element, "name"),
        [] if box is None else [number(box.findtext(corner)) for corner in CORNERS],
        [difficult, crowd, flag(element.findtext("truncated")), flag(element.findtext("pasted"))],
        flag(element.findtext("estimated_mask")),
        element.find(WHOLE_MASK),
    )


def _place(path: str) -> tuple[str, str]:
    """The folder that holds `Annotations`, ending in a slash, and the name that lists use."""
    match = re.fullmatch(r"(.*/|)annotations/(.*)\.xml", path, re.IGNORECASE | re.DOTALL)
    return (match[1], match[2]) if match else (path.removesuffix(base_name(path)), stem_of(path))


def _objects(
    objects: Sequence[_Object], labels: Mapping[str, int], png: Path | None, frame: tuple[int, int]
) -> Iterator[Found | Unusable]:
    if png is not None:
        ids = read_instance_map(png)
        if ids.shape != frame:
            raise CtxaugError(f"The mask {png} has the size {ids.shape}, but its image {frame}.")
        if ids.max() > len(objects):
            raise CtxaugError(
                f"The mask {png} has the instance id {ids.max()}, but its XML file has only "
                f"{len(objects)} objects, so they can't be matched."
            )
    for place, (name, corners, flags, estimated, whole) in enumerate(objects, 1):
        if not name or not corners:
            yield Unusable(f"object {place}", "it has no name" if corners else "it has no box")
            continue
        box = (corners[0] - 1, corners[1] - 1, *corners[2:])
        mask: Mask | None = None
        # A script that resizes the data passes over our tag, which is then out of date.
        if whole is not None and whole.get("size") == str(list(frame)):
            mask = run_lengths((whole.text or "").strip(), frame, estimated)
        if mask is None and png is not None and (pixels := ids == place).any():
            left, top, right, bottom = np.nan_to_num(box).clip(0, max(frame)).astype(int)
            # Boxes and masks are drawn apart and differ a little. Another object's mask is far off.
            inside = np.count_nonzero(pixels[top : bottom + 1, left : right + 1])
            if 4 * inside >= np.count_nonzero(pixels):
                mask = InstanceMask(png, place, frame, estimated)
            else:
                yield Unusable(f"the mask of {name!r}", "it lies outside the object's box")
        yield Found(labels[name], box, mask, *flags)


def _set_classes(tree: Tree, names: set[str], listing: Listing) -> None:
    known: dict[int, str] = {}
    for path in [path for path in tree.files(".json") if base_name(path) == CATEGORIES][:1]:
        try:
            known = {int(one["id"]): str(one["name"]) for one in read_json(tree.root / path)}
        except (LookupError, TypeError, ValueError) as error:
            raise CtxaugError(f"{tree.root / path} is not a list of ids and names.") from error
    known.update(enumerate(sorted(names - {*known.values()}), max(known, default=0) + 1))
    listing.classes, listing.category_ids = list(known.values()), list(known)


def _read_lists(tree: Tree) -> Iterator[tuple[str, str, str, list[str]]]:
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


def _set_splits(tree: Tree, drafts: Mapping[str, Draft], listing: Listing) -> None:
    by_key = {}
    for path, draft in drafts.items():
        home, key = _place(path)
        by_key[home, fold(key)] = by_key[home, key] = draft
    homes = {home for home, _ in by_key}
    members: dict[str, set[str]] = defaultdict(set)
    for path, home, name, lines in _read_lists(tree):
        if home not in homes:
            continue
        split = f"{base_name(home[:-1])}/{name}".lstrip("/") if len(homes) > 1 else name
        listing.named_splits.append(split)
        for line in lines:
            keys = (line, fold(line), stem_of(line), fold(stem_of(line)))
            if found := next((by_key[home, key] for key in keys if (home, key) in by_key), None):
                members[str(found.origin)].add(split)
            elif not tree.is_one_file and not tree.images_named(line):
                raise CtxaugError(f"The image {line!r} is missing. {tree.root / path} lists it.")
    for path, draft in drafts.items():
        if members:
            draft.splits = sorted(members.get(str(draft.origin), ()))
        else:
            folder = split_of_folder(path)
            draft.splits = [folder] if folder else split_of_image(draft.name)
