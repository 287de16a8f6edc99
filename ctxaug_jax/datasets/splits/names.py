"""What splits are for, judging by their names, and which images they share."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from collections.abc import Set as AbstractSet
from functools import lru_cache

from ctxaug_jax.core.errors import CtxaugError, listed
from ctxaug_jax.core.sample import Record
from ctxaug_jax.datasets.images.files import StoredImage, fingerprint

#: The name for images that are in no split, where others are.
UNLISTED = "unlisted"

_ROLES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "validate", "minival", "dev"], "val"),
    **dict.fromkeys(["eval", "evaluation"], "val"),
    **dict.fromkeys(["test", "testing", "holdout", "heldout"], "test"),
    "trainval": "trainval",
}
# Words that are joined to a role, as in `trainset` and `ValData`, and say nothing more.
_FILLER = (
    "data|set|split|image|img|photo|pic|picture|frame|file|sample|folder|dir|my|new"
    "|label|mask|annotation|annot|gt|voc|coco|yolo|xml|json|txt|jpe?g|png"
)
_JOINED = re.compile(rf"(?:(?:{_FILLER})s?)*({'|'.join(_ROLES)}|)(?:(?:{_FILLER})s?)*")


@lru_cache(maxsize=4096)
def _words(name: str) -> tuple[str, ...]:
    """The words of a name's last part, without the fillers."""
    name = re.sub(r"(?i)dev_?kit", "", name.rpartition("/")[2])
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    bare = (match[1] if (match := _JOINED.fullmatch(word)) else word for word in words)
    return tuple(filter(None, bare))


@lru_cache(maxsize=4096)
def role(name: str) -> str | None:
    """What a split's or a folder's name says it is: "train", "val", "test" or "trainval"."""
    roles = {_ROLES[word] for word in _words(name) if word in _ROLES}
    if roles == {"train", "val"}:
        return "trainval"
    if roles == {"val", "test"}:  # COCO's `test-dev`
        return "test"
    return roles.pop() if len(roles) == 1 else None


def is_held_out(name: str) -> bool:
    return role(name) in ("val", "test")


def is_plain(name: str) -> bool:
    """Whether a name says nothing but a role, like `val`, `train2017` or `test_images`."""
    return role(name) is not None and len(_words(name)) == 1


def find_split(wanted: str, names: Sequence[str]) -> str:
    """The split that a user means. `val` finds `valid` or `val2017` if there is only one such."""
    if wanted in names:
        return wanted
    matches = [name for name in names if name.casefold() == wanted.casefold()]
    if not matches and wanted.casefold() in _ROLES:
        plain = [name for name in names if is_plain(name) and "/" not in name]
        matches = [name for name in plain if role(name) == role(wanted)]
    if len(matches) != 1:
        known = f"Its splits are {listed(names)}." if names else "It has no splits."
        raise CtxaugError(f"The data set has no split {wanted!r}. {known}")
    return matches[0]


def best_name(names: Sequence[str], wanted: str) -> str | None:
    """The one split that has a role. `Segmentation/train` and `train_small` give way to `train`."""
    ranks = {
        name: (name.count("/"), not is_plain(name), name.casefold() not in _ROLES)
        for name in names
        if role(name) == wanted
    }
    best = [name for name, rank in ranks.items() if rank == min(ranks.values())]
    return best[0] if len(best) == 1 else None


def training_name(names: Sequence[str]) -> str | None:
    """The split to learn from, or `None` if the names don't tell."""
    named = [name for name in names if name != UNLISTED]
    if len(names) == 1 or (len(named) == 1 and not is_held_out(named[0])):
        return (named or names)[0]
    return best_name(names, "train" if "train" in map(role, names) else "trainval")


def held_out_roles(training: str) -> tuple[str, ...]:
    """The roles of the splits that a training split leaves to score on."""
    return ("test",) if role(training) == "trainval" else ("val", "test")


def held_out_from(training: str, names: Iterable[str]) -> list[str]:
    """The splits that, by their names, are to score a split on. One that is held out has none."""
    return [
        name
        for name in names
        if not is_held_out(training)
        and role(name) in held_out_roles(training)
        and name.rpartition("/")[0] == training.rpartition("/")[0]
    ]


def held_out_names(training: str, splits: Mapping[str, AbstractSet[str]]) -> list[str]:
    """The splits whose images must not be learned from, given each split's images.

    Some lists overlap the training split by design, and are not held out: those of another task
    (VOC's `Segmentation/val`), `val` beside `trainval`, and a list that widens another
    (`val_large`). Nor is one that is the training split again, which holds nothing out: that is how
    a YOLO config says that there is no validation data. A list such as `all` is meant to hold the
    splits that it holds whole.
    """
    ours = splits[training]
    return [
        name
        for name in held_out_from(training, splits)
        if (images := splits[name]) != ours
        and (role(training) or not images < ours)
        and (is_plain(name) or not any(other and other < images for other in splits.values()))
    ]


def find_copies(records: Iterable[Record]) -> dict[str, str]:
    """Map the id of each record whose image has the same bytes as an earlier one to that one's."""
    files = {one.id: one.file for one in records if isinstance(one.file, StoredImage)}
    # Each test is dearer than the last, and is put only to the images that are still tied.
    tests: list[Callable[[StoredImage], Hashable]] = [
        lambda file: (file.size, file.count_bytes()),
        lambda file: file.read_bytes(max(file.count_bytes() - 256, 0)),
        fingerprint,
    ]
    groups = [list(files)]
    for test in tests:
        tied = defaultdict(list)
        for number, group in enumerate(groups):
            for key in group:
                tied[number, test(files[key])].append(key)
        groups = [group for group in tied.values() if len(group) > 1]
    return {key: group[0] for group in groups for key in group[1:]}
