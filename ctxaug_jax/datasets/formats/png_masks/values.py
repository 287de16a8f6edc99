"""What the values of mask images stand for: classes, instances, or only object and background."""

import csv
import logging
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ctxaug_jax.core.errors import CtxaugError, listed
from ctxaug_jax.datasets.file_tree import FileTree, read_text
from ctxaug_jax.datasets.formats.fields import number
from ctxaug_jax.datasets.formats.instance_maps import VOID, colour_value
from ctxaug_jax.datasets.formats.raw import DEFAULT_CLASS
from ctxaug_jax.datasets.formats.yolo.config import YoloConfig, name_files, read_names
from ctxaug_jax.datasets.paths import base_name

logger = logging.getLogger(__name__)

_BACKGROUND = re.compile(r"(?i)[\W_]*(background|bg|unlabell?ed|void|ignore|none|empty)[\W_]*")
_TABLES = re.compile(r"(?i)(label_?map|label_colou?rs)\.txt|_?(class|label)\w*\.csv")
_IMAGE_NAME = rb"(?i)\.(jpe?g|png|tiff?|bmp)\b"
_INSTANCES, _CLASSES = re.compile(r"(?i)inst|object"), re.compile(r"(?i)class|semantic")
# With no list, more values than this are not classes.
_MOST_CLASSES = 32


class Legend(NamedTuple):
    """The class of each value that marks objects, and whether a value is one object or many."""

    names: Mapping[int, str]
    instances: bool


class ClassList(NamedTuple):
    """Names by index, and by colour if the list has colours."""

    path: Path
    indices: Mapping[int, str]
    colours: Mapping[int, str]

    @property
    def classes(self) -> list[str]:
        names = dict.fromkeys(self.indices.values())
        return [name for name in names if not _BACKGROUND.fullmatch(name)]


def is_instance_map(path: str) -> bool:
    return bool(_INSTANCES.search(path)) and not _CLASSES.search(path)


def read_class_list(tree: FileTree, config: YoloConfig | None) -> ClassList | None:
    if config and config.names:
        return ClassList(config.path, config.names, {})
    for path in tree.files(".txt", ".csv"):
        # A table of image files has their tags, and not the masks' classes.
        if _TABLES.fullmatch(base_name(path)) and not tree.mentions(path, _IMAGE_NAME):
            return _read_table(tree.root / path)
    for path in name_files(tree):
        names = [name for name in read_names(tree.root / path) if name != "__ignore__"]
        return ClassList(tree.root / path, dict(enumerate(names)), {})
    return None


def _read_table(path: Path) -> ClassList:
    """Rows of a name with an index, a colour or both, as CVAT, Roboflow and CamVid write them."""
    lines = [re.sub(r"[:;\t]", ",", line) for line in read_text(path).splitlines()]
    indices: dict[int, str] = {}
    colours = {}
    for row in csv.reader(line for line in lines if not line.startswith("#")):
        cells = [cell.strip() for cell in row if cell.strip()]
        numbers = [int(one) for one in map(number, cells) if 0 <= one < 1 << 16 and one % 1 == 0]
        name = next((cell for cell in cells if math.isnan(number(cell))), None)
        if name and len(numbers) in (1, 3, 4):
            indices[len(indices) if len(numbers) == 3 else numbers[0]] = name
            if len(numbers) > 1:
                colours[colour_value(*numbers[-3:])] = name
    if not indices:
        raise CtxaugError(f"{path} must give each class's name with its index or its colour.")
    return ClassList(path, dict(sorted(indices.items())), colours)


def find_legend(
    blobs: Mapping[str, Mapping[int, int]], class_list: ClassList | None, in_colour: bool
) -> Legend:
    """Decide for a whole data set, given how many blobs each value has in each mask."""
    values = {value for counts in blobs.values() for value in counts}
    if class_list and (in_colour and class_list.colours):
        return _listed(values, class_list.colours, class_list.path, blobs)
    # As in VOC, 255 beside small numbers marks the pixels that are left undecided.
    unnamed = VOID not in (class_list.indices if class_list else ())
    if unnamed and 0 < max(values - {VOID}, default=0) < VOID // 3 and _rims_only(blobs):
        values.discard(VOID)
    if class_list is None:
        return _unlisted(values, blobs)
    if len(names := class_list.classes) == 1:
        return Legend(dict.fromkeys(values, names[0]), instances=_several(values, blobs))
    table = class_list.indices
    if table.get(0) in names:  # the list has no background, which the masks count as 0
        if max(values, default=0) < len(table):
            raise CtxaugError(
                f"{class_list.path}: can't tell whether the masks' 0 is {table[0]!r} or the "
                "background. List the classes by their values, with `background` as 0."
            )
        table = {index + 1: name for index, name in table.items()}
    return _listed(values, table, class_list.path, blobs)


def _rims_only(blobs: Mapping[str, Mapping[int, int]]) -> bool:
    """Whether 255 mostly comes with other values. Alone, it is a binary mask's object."""
    marked = [counts for counts in blobs.values() if VOID in counts]
    return 2 * sum(len(counts) > 1 for counts in marked) >= len(marked)


def _several(values: set[int], blobs: Mapping[str, Mapping[int, int]]) -> bool:
    return any(len(values & counts.keys()) > 1 for counts in blobs.values())


def _listed(
    values: set[int], table: Mapping[int, str], origin: Path, blobs: Mapping[str, Mapping[int, int]]
) -> Legend:
    if unknown := values - table.keys():
        value, mask = next((v, path) for path in blobs for v in blobs[path] if v in unknown)
        raise CtxaugError(
            f"The mask {mask} has the value {_value_name(value)}, which is not among the classes "
            f"in {origin}. List the classes by their values, or for instance masks only one class."
        )
    named = {value: table[value] for value in values if not _BACKGROUND.fullmatch(table[value])}
    return Legend(named, instances=False)


def _unlisted(values: set[int], blobs: Mapping[str, Mapping[int, int]]) -> Legend:
    if len(values) < 2 or values == {1, VOID}:
        return Legend(dict.fromkeys(values, DEFAULT_CLASS), instances=False)
    instances = _look_like_instances(values, blobs)
    names = {value: DEFAULT_CLASS if instances else _value_name(value) for value in sorted(values)}
    logger.warning(
        "The masks have no class list, so each value is taken for %s. To say what they are, add a "
        "classes.txt: one name for instance masks, or else a name for each value from 0.",
        "one object" if instances else f"a class ({listed(names.values())})",
    )
    return Legend(names, instances)


def _look_like_instances(values: set[int], blobs: Mapping[str, Mapping[int, int]]) -> bool:
    path = next(iter(blobs))
    if _CLASSES.search(path) or _INSTANCES.search(path):
        return is_instance_map(path)
    if len(values) > _MOST_CLASSES:
        return True
    present = [frozenset(values & counts.keys()) for counts in blobs.values()]
    numbered = all(one == set(sorted(values)[: len(one)]) for one in present)
    always_all = len(present) > 4 and len(set(present)) == 1
    parts = [count for counts in blobs.values() for v, count in counts.items() if v in values]
    return numbered and not always_all and sum(parts) <= 1.5 * len(parts)


def _value_name(value: int) -> str:
    return f"#{value & 0xFFFFFF:06x}" if value >> 24 else str(value)


def ordered_classes(legend: Legend, class_list: ClassList | None) -> Sequence[str]:
    return class_list.classes if class_list else list(dict.fromkeys(legend.names.values()))
