"""What `--cutouts` names: a folder of PNG files, or another labelled data set."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

from ctxaug_jax.core.errors import CtxaugError, listed
from ctxaug_jax.core.sample import Record
from ctxaug_jax.datasets.dataset import Dataset, label_map
from ctxaug_jax.datasets.digests import describe_data, describe_files, describe_masks, digest_of
from ctxaug_jax.datasets.load import NoAnnotationsError, held_out_records, load_dataset
from ctxaug_jax.datasets.paths import fold
from ctxaug_jax.datasets.pseudo import split_pseudo
from ctxaug_jax.datasets.splits.names import is_held_out, is_plain
from ctxaug_jax.datasets.splits.near_duplicates import NearDuplicates
from ctxaug_jax.evaluation.generated import UNCONFIRMED
from ctxaug_jax.runtime.parallel import thread_map

logger = logging.getLogger(__name__)

_LABELS = ".json", ".jsonl", ".xml", ".yaml"
#: The user's own cut-outs: by class name, each one's name and file.
CutoutFiles = Mapping[str, Mapping[str, Path]]


@dataclass(frozen=True)
class Donors:
    """The images that may give cut-outs. Their classes begin with those of the data."""

    data: Dataset


def open_cutouts(
    source: str | Path | Dataset | Donors,
    data: Dataset,
    asked_for: Sequence[str] = (),
    held_out: Sequence[Record] = (),
) -> CutoutFiles | Donors:
    """Find the PNG files, or the images of a data set that are not held out.

    Args:
        source: A folder of `CLASS/NAME.png`, a data set, or its path.
        data: The images to paste into.
        asked_for: Classes to take from a data set even if `data` lacks them.
        held_out: Images to keep out, beside the held-out splits of both data sets.
    """
    if isinstance(source, Donors):
        return source
    if (labelled := source if isinstance(source, Dataset) else _load(Path(source))) is None:
        return find_cutouts(Path(str(source)), data.classes)
    donors = _with_classes_of(data, _training_images(labelled), asked_for)
    learned = {record.id for record in data.training_split().records}
    others = [*(one for one in held_out_records(data) if one.id not in learned), *held_out]
    index = NearDuplicates([record.file for record in others])
    leaks = thread_map(lambda one: bool(others) and one.file.decode() in index, donors.records)
    kept = [record for record, leak in zip(donors.records, leaks, strict=True) if not leak]
    if dropped := len(donors) - len(kept):
        logger.warning("No cut-outs are taken from %d images, which are held out.", dropped)
    return Donors(donors.with_records(kept))


def describe_cutouts(path: Path) -> str:
    """Their part of a run's identity."""
    if (data := _load(path)) is None:
        return describe_files(path)
    return f"data with digest {digest_of(describe_data(data), describe_masks(data))}"


def _load(path: Path) -> Dataset | None:
    """The data set at a path. None if there is none, or only PNGs that begin with a cut-out."""
    files = list(_visible_files(path))
    pngs = {one.stem: one for one in files if one.suffix.lower() == ".png"}
    texts = {one.stem for one in files if one.suffix == ".txt"}
    labelled = texts & pngs.keys() or any(one.suffix in _LABELS for one in files)
    with suppress(OSError, SyntaxError, Image.DecompressionBombError):
        if pngs and not labelled:  # Mask images have no label files either, but are opaque.
            with Image.open(min(pngs.values())) as file:
                if np.array(file.convert("RGBA"))[..., 3].min() < 255:
                    return None
    with suppress(NoAnnotationsError):
        return load_dataset(path)
    return None


def _training_images(source: Dataset) -> Dataset:
    training, _ = split_pseudo(source.training_split())
    folder = [source.path.stem] if source.path and is_plain(source.path.stem) else []
    if held_out := [name for name in training.splits or folder if is_held_out(name)]:
        raise CtxaugError(f"The split {listed(held_out)} is held out, so it gives no cut-outs.")
    kept = [one for one in training.records if not one.file.name.startswith(UNCONFIRMED)]
    if doubtful := len(training) - len(kept):
        logger.warning("No cut-outs are taken from %d unconfirmed generated images.", doubtful)
    return training.with_records(kept)


def _with_classes_of(data: Dataset, donors: Dataset, asked_for: Sequence[str]) -> Dataset:
    """The images that show a class to paste. Their other objects get the label -1.

    Where the two share classes, another may well be in the data's images with no label, or under
    another name. So it is pasted only if asked for.
    """
    names = [_spelled(name, data.classes) for name in donors.classes]
    present = sorted({label for record in donors.records for label in record.labels.tolist()})
    new = list(dict.fromkeys(names[k] for k in present if names[k] not in data.classes))
    if unknown := [name for name in asked_for if name not in (*data.classes, *new)]:
        raise CtxaugError(
            f"There is no class {listed(unknown)}. The data has {listed(data.classes)}, "
            f"and the cut-outs have {listed(names[k] for k in present)}."
        )
    if asked_for or any(names[k] in data.classes for k in present):
        if left := [name for name in new if name not in asked_for]:
            logger.info("Not pasted, as the data lacks these classes: %s.", listed(left))
        new = [name for name in new if name in asked_for]
    classes = (*data.classes, *new)
    labels = label_map(names, classes)
    # The prefix keeps a donor from being taken for a held-out image of the same name.
    records = [replace(r, id=f"cutouts-{r.id}", labels=labels[r.labels]) for r in donors.records]
    return Dataset(records=[one for one in records if (one.labels >= 0).any()], classes=classes)


def find_cutouts(folder: Path, classes: Sequence[str]) -> dict[str, dict[str, Path]]:
    """The PNG files of `folder/CLASS/`, by class and by their path in the folder.

    A class is spelled as in `classes` if it is there.
    """
    if not folder.is_dir():
        raise CtxaugError(f"{folder} is neither a data set nor a folder of cut-outs.")
    found: dict[str, dict[str, Path]] = {}
    for path in _visible_files(folder):
        parts = path.relative_to(folder).parts
        if path.suffix.lower() == ".png" and len(parts) > 1:
            found.setdefault(_spelled(parts[0], classes), {})["/".join(parts)] = path
        else:
            logger.warning("Passed over %s: a cut-out is a PNG file in its class's folder.", path)
    if not found:
        raise CtxaugError(f"{folder} has no cut-outs. They go in {folder / 'CLASS' / 'NAME.png'}.")
    return found


def _spelled(name: str, classes: Sequence[str]) -> str:
    return name if name in classes else next((n for n in classes if fold(n) == fold(name)), name)


def _visible_files(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()) if folder.is_dir() else ():
        if not path.name.startswith((".", "__MACOSX")):
            yield from _visible_files(path) if path.is_dir() else [path]
