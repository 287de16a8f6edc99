"""Saying what was found, and what to do, when a data set can't be opened."""

from collections.abc import Iterator
from pathlib import Path

from ctxaug_jax.datasets.file_tree import FileTree
from ctxaug_jax.datasets.formats.raw import RawDataset
from ctxaug_jax.datasets.paths import fold, stem_of

_UNREAD_IMAGES = (
    *(".heic", ".heif", ".gif", ".jxl", ".pgm", ".ppm", ".pfm", ".exr", ".psd"),
    *(".dng", ".cr2", ".nef", ".arw", ".dcm", ".nii", ".npy"),
)
_FORMATS = "COCO, VOC, YOLO, LabelMe, VIA, CVAT, metadata.jsonl or PNG masks"
_NAME_THE_FOLDER = "If the images are elsewhere, name their folder with --images DIR."


def explain_no_annotations(path: Path, tree: FileTree) -> str:
    found = f"It holds {', '.join(_contents(tree)) or 'no files'}." if path.is_dir() else ""
    if tree.files(*_UNREAD_IMAGES) and not tree.images:
        advice = "Those images are in a format that can't be read. Convert them to PNG or JPEG."
    elif tree.files(".txt") and not tree.images:
        return f"Found no images for the labels in {path}. {found} {_where_images_are(tree)}"
    elif not tree.images or tree.image_folder:
        advice = _where_images_are(tree)
    else:
        advice = (
            "If the labels or masks are apart from the images, give their folder or file as DATA, "
            "and the images' folder with --images DIR."
        )
    return " ".join(filter(None, [f"Found no annotations as {_FORMATS} in {path}.", found, advice]))


def explain_missing(name: str, parsed: RawDataset, tree: FileTree) -> str:
    if other := unread_image(name, tree):
        return other
    missing = sum(raw.open is None for raw in parsed.raw_images)
    advice = _where_images_are(tree)
    if missing < len(parsed.raw_images):
        advice = "Restore them, remove their labels, or name a --split that has all its images."
    return f"Of the {len(parsed.raw_images)} labelled images, {missing} were not found. {advice}"


def unread_image(name: str, tree: FileTree) -> str | None:
    """What to say if an image of this name is there, but in a format that can't be read."""
    wanted = (fold(stem_of(name)), fold(stem_of(name)).rpartition(".")[0])
    for path in tree.files(*_UNREAD_IMAGES):
        if fold(stem_of(path)).rpartition(".")[0] in wanted:
            return f"{tree.root / path} is in a format that is not supported. Convert it to PNG."
    return None


def _where_images_are(tree: FileTree) -> str:
    if tree.image_folder is None:
        return _NAME_THE_FOLDER
    example = f", such as {stem_of(tree.images[0])!r}" if tree.images else ""
    return (
        f"{tree.image_folder} has {len(tree.images)} images{example}. Labels are matched to images "
        "by name, so check --images."
    )


def _contents(tree: FileTree) -> Iterator[str]:
    kinds = sorted(tree.by_suffix.items(), key=lambda item: -len(item[1]))
    for suffix, paths in kinds[:5]:
        yield f"{len(paths)} {suffix[:12] or 'other'} file{'s' * (len(paths) > 1)}"
