"""`ctxaug inspect`."""

from collections.abc import Iterable, Iterator, Sequence
from json import dumps
from pathlib import Path
from typing import Any

from rich.cells import cell_len

from ctxaug_jax.core.errors import listed, printable
from ctxaug_jax.core.sample import FLAGS
from ctxaug_jax.datasets.dataset import Skipped
from ctxaug_jax.datasets.images.pixel_range import PixelRange
from ctxaug_jax.datasets.load import load_dataset
from ctxaug_jax.workflows.inspection import describe

_COUNTS = ("images", "objects", "masks")


def run(
    data: str, /, *, images: Path | None = None, split: str | None = None, json: bool = False
) -> None:
    """Say what a data set holds.

    Args:
        data: A folder, an annotation file, or tfds:NAME.
        images: The folder of the images, if they are not with the labels.
        split: Look only at this split.
        json: Print a JSON object, with every list in full.
    """
    facts = describe(load_dataset(data, split, images=images))
    print(dumps(facts, indent=1) if json else "\n".join(map(printable, _lines(facts))))


def _lines(facts: dict[str, Any]) -> Iterator[str]:
    yield f"{facts['format'].upper()}: " + ", ".join(f"{facts[key]} {key}" for key in _COUNTS)
    kinds = ("empty_images", "estimated_masks", *FLAGS, "pseudo_labels")
    if notes := [key for key in kinds if facts[key]]:
        yield "Of those: " + ", ".join(f"{facts[key]} {key.replace('_', ' ')}" for key in notes)
    for name, spread in facts["sizes"].items():
        if spread:
            title = name.replace("_", " ").capitalize()
            yield f"{title}: {spread['min']} to {spread['max']} pixels, median {spread['median']}"
    if pixel_range := facts["pixel_range"]:
        yield f"Pixel range, mapped to 0 to 255: {PixelRange(*pixel_range)}"
    if facts["splits"]:
        yield from _table("Split", facts["splits"].items())
        training = facts["training_split"]
        yield f"Training split: {training or 'unclear; name it with --split'}"
    yield from _table("Class", ((row["name"], row) for row in facts["classes"]))
    if facts["shared_images"]:
        yield from ("", "In more than one split:")
    for group in facts["shared_images"]:
        images = group["images"]
        yield f"  {', '.join(group['splits'])}: {len(images)} images ({listed(images, 4)})"
    if leaks := facts["leaked_images"]:
        yield f"Held out too, so left out of training: {len(leaks)} images ({listed(leaks, 4)})"
    if facts["skipped"]:
        yield from ("", f"Skipped: {len(facts['skipped'])}")
        yield from (f"  {Skipped(**entry)}" for entry in facts["skipped"])


def _table(title: str, rows: Iterable[tuple[str, dict[str, Any]]]) -> Iterator[str]:
    cells: list[tuple[str, Sequence[Any]]] = [(title, [key.capitalize() for key in _COUNTS])]
    cells += [(printable(name), [row[key] for key in _COUNTS]) for name, row in rows]
    width = max(cell_len(name) for name, _ in cells)
    yield ""
    for name, counts in cells:
        yield name + " " * (width - cell_len(name)) + "".join(f"{count:>9}" for count in counts)
