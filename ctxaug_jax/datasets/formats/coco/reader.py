"""Reading COCO JSON, in the layouts of COCO itself, LVIS, Roboflow and CVAT."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from ctxaug_jax.core.errors import CtxaugError, listed
from ctxaug_jax.core.sample import Extras
from ctxaug_jax.datasets.dataset import Skipped
from ctxaug_jax.datasets.file_tree import FileTree, read_json
from ctxaug_jax.datasets.formats.base_writer import safe_name
from ctxaug_jax.datasets.formats.coco.objects import Json, id_key, pack_rings, read_objects
from ctxaug_jax.datasets.formats.fields import declared_size
from ctxaug_jax.datasets.formats.raw import RawDataset, RawImage
from ctxaug_jax.datasets.paths import folder_of, split_of_folder, split_of_image, stem_of
from ctxaug_jax.datasets.splits.names import role

logger = logging.getLogger(__name__)

_OTHER_TASKS = re.compile(r"(captions|person_keypoints|panoptic|stuff|image_info)_")
_GENERIC_WORDS = re.compile(r"instances?|annotations?|coco|labels?|result", re.IGNORECASE)
_SECTIONS = rb'"(images|annotations|categories|licenses)"\s*:\s*\['


def read_coco(tree: FileTree) -> RawDataset | None:
    """Read every file of instances in scope. With several, each is a split."""
    documents = {path: document for path in _candidates(tree) if (document := _parse(tree, path))}
    if not documents:
        return None
    parsed = RawDataset(format="coco", raw_images=[], classes=[])
    labels = _merge_categories(tree, documents, parsed)
    for path, split in _split_names(list(documents)).items():
        parsed.named_splits += [split] if split and not documents[path]["images"] else []
        _read_images(tree, path, documents[path], split, labels[path], parsed)
    return parsed


def _candidates(tree: FileTree) -> list[str]:
    # A file that is named like annotations is read even if it is empty, to say what is wrong.
    paths = [
        path
        for path in tree.annotations(".json")
        if path == tree.scope
        or re.match(r"_?(instances|annotations)", stem_of(path))
        or tree.mentions(path, _SECTIONS)
    ]
    others = [path for path in paths if _OTHER_TASKS.match(stem_of(path))]
    if 0 < len(others) < len(paths):
        logger.info("Not read, since they are for other tasks: %s.", listed(others))
    return [path for path in paths if path not in others] or paths


def _parse(tree: FileTree, path: str) -> Json | None:
    document = read_json(tree.root / path, pack_rings)
    if not isinstance(document, dict) or not {"images", "annotations"} & document.keys():
        return None
    for section in ("images", "annotations", "categories"):
        entries = document[section] = document.get(section) or []
        if not isinstance(entries, list) or not all(isinstance(one, dict) for one in entries):
            raise CtxaugError(f"{tree.root / path}: `{section}` is not a valid list of objects.")
    if any("caption" in entry or "segments_info" in entry for entry in document["annotations"][:1]):
        return None
    if document["annotations"] and not document["images"]:
        raise CtxaugError(f"{tree.root / path} has annotations, but its `images` are missing.")
    return document


def _split_names(paths: Sequence[str]) -> dict[str, str | None]:
    names: dict[str, str | None] = {}
    for path in paths:
        own = _GENERIC_WORDS.sub("", stem_of(path)).strip("_-. ")
        folder = "/".join(p for p in path.split("/")[:-1] if not _GENERIC_WORDS.fullmatch(p))
        if role(own) or (own and stem_of(path).startswith("instances_")):
            names[path] = own
        else:
            others = own or folder or stem_of(path) if len(paths) > 1 else None
            names[path] = split_of_folder(path) or others
    uses = Counter(names.values())
    return {
        path: name if uses[name] == 1 else f"{folder_of(path)}/{stem_of(path)}".lstrip("/")
        for path, name in names.items()
    }


def _merge_categories(
    tree: FileTree, documents: Mapping[str, Json], parsed: RawDataset
) -> dict[str, dict[int | str, int]]:
    """Set `parsed.classes`, matched between files by name. Return each file's labels by id."""
    # A file may use one name twice, as Roboflow's do, so a class is a name and its occurrence.
    ids: dict[tuple[str, int], int | str] = {}
    classes_by_file: dict[str, dict[int | str, tuple[str, int]]] = {}
    for path, document in documents.items():
        own = classes_by_file[path] = {}
        seen: Counter[str] = Counter()
        for category in document["categories"]:
            key = id_key(category.get("id"))
            name = "" if category.get("name") is None else str(category["name"]).strip()
            name = name or str(key)
            if key in own and own[key][0] != name:
                raise CtxaugError(
                    f"{tree.root / path}: the category id {key!r} is a duplicate, used for both "
                    f"{own[key][0]!r} and {name!r}."
                )
            seen[name] += key not in own
            ids.setdefault(own.setdefault(key, (name, seen[name])), key)
    final: dict[int, tuple[str, int]] = {}
    spare = max((key for key in ids.values() if isinstance(key, int)), default=0)
    for entry, key in ids.items():
        if not isinstance(key, int) or key in final:
            key = spare = spare + 1
        final[key] = entry
    parsed.category_ids = sorted(final)
    parsed.classes = [final[key][0] for key in parsed.category_ids]
    labels = {final[key]: label for label, key in enumerate(parsed.category_ids)}
    return {
        path: {key: labels[entry] for key, entry in own.items()}
        for path, own in classes_by_file.items()
    }


def _read_images(
    tree: FileTree,
    path: str,
    document: Json,
    split: str | None,
    labels: Mapping[int | str, int],
    parsed: RawDataset,
) -> None:
    origin, images = tree.root / path, document["images"]
    entries = defaultdict(list)
    for entry in document["annotations"]:
        entries[id_key(entry.pop("image_id", None))].append(entry)
    header = {key: value for key, value in document.items() if key not in ("images", "annotations")}
    # LVIS gives no file name, only the address that ends in it.
    names = [str(one.get("file_name") or one.get("coco_url") or one.get("id")) for one in images]
    named: dict[int | str, str] = {}
    for image, name, found in zip(images, names, tree.find_images(names, path, split), strict=True):
        key = id_key(image.get("id"))
        if key in named:
            if named[key] == name:
                continue
            raise CtxaugError(
                f"{origin}: the image id {key!r} is a duplicate, used for both {named[key]!r} and "
                f"{name!r}."
            )
        named[key] = name
        image.pop("file_name", None)
        source, donors = _provenance(image, name)
        parsed.raw_images.append(
            RawImage(
                name=found or name,
                origin=origin,
                open=tree.opener(found),
                objects=partial(read_objects, entries.pop(key, []), labels, origin),
                declared=declared_size(image.pop("height", None), image.pop("width", None)),
                splits=_splits(image.pop("splits", None), split) or split_of_image(found or ""),
                image_id=image["id"] if isinstance(image.get("id"), str) else key,
                source=source,
                donors=donors,
                extras=Extras("coco", header, image),
            )
        )
    parsed.skipped += [
        Skipped(str(origin), f"annotation {entry.get('id')!r}", f"no image has the id {key!r}")
        for key, orphans in entries.items()
        for entry in orphans
    ]


def _provenance(image: Json, name: str) -> tuple[str | None, tuple[str, ...]]:
    """Take out an augmented image's original and donors. Others use `source` to credit a photo."""
    source, donors = image.get("source"), image.get("donors")
    if not isinstance(source, str) or not (isinstance(donors, list) or f"{source}_aug" in name):
        return None, ()
    donors = image.pop("donors") if isinstance(donors, list) else ()
    return image.pop("source"), tuple(map(str, donors))


def _splits(stored: Any, of_file: str | None) -> list[str]:
    """An image's splits. Our output stores them, but a file that was split again knows better."""
    names = [str(name) for name in stored] if isinstance(stored, list) else []
    return names if of_file is None or of_file in map(safe_name, names) else [of_file]
