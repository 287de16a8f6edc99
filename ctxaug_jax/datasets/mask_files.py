"""Telling the image files that are masks from the photos that they label."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import PIL.Image

from ctxaug_jax.datasets.paths import fold, folder_of, stem_of, suffix_of

_LOSSLESS = (".png", ".bmp", ".tif", ".tiff")
_MASK_FOLDER = re.compile(
    r"mask|segmentation|ground.?truth|annot|label(?!l?ed)|instance|semantic"
    r"|(?<![a-z])(gt|seg|ann|target)s?(?![a-z])"
)
_IMAGE_FOLDER = re.compile(r"image|img|photo")
_MASK_WORDS = "mask|seg|segmentation|gt|label|annotation|instance|inst|class|semantic"
_MASK_AFFIX = re.compile(rf"^({_MASK_WORDS})s?(?![a-z])|(?<![a-z])({_MASK_WORDS})s?$")
_AFFIXES = re.compile(rf"(?<![a-z])({_MASK_WORDS}|image|img|rgb)s?(?![a-z])|[_\-. ]+")
# In a mask, at least this share of the pixels are the same as the one beside them.
_FLAT = 0.6


def pairing_key(path: str) -> str:
    """What a mask's name shares with its image's, as in `a_mask` and `a`, or `gt_7` and `img_7`."""
    return " ".join(_AFFIXES.sub(" ", fold(stem_of(path))).split())


def find_masks(
    paths: Sequence[str], locate: Callable[[str], Path], apart: Sequence[str] = ()
) -> set[str]:
    """The masks among image files. Those `apart` lie with the labels, away from the photos.

    A name alone proves nothing, since people photograph face masks. Files that are named alike are
    masks if one of them is flat, and has the name of a file that is named less like a mask.
    """
    photos = {path.rpartition(".")[0] for path in paths if suffix_of(path) not in _LOSSLESS}
    ranks = {path: _rank(path, path.rpartition(".")[0] in photos) for path in paths}
    ranks |= {path: _rank(path, True) for path in apart}
    if not any(ranks.values()):
        return set()
    lowest: dict[str, int] = {}
    groups = defaultdict(list)
    for path, rank in ranks.items():
        key = pairing_key(path)
        lowest[key] = min(rank, lowest.get(key, rank))
        groups[folder_of(path), rank].append(path)
    masks: set[str] = set()
    for (_, rank), group in groups.items():
        paired = next((path for path in group if rank > lowest[pairing_key(path)]), None)
        if paired and _is_flat(locate(paired), may_be_rgb=rank > 1):
            masks.update(group)
    return masks


def _rank(path: str, beside_a_photo: bool) -> int:
    """How much a path says that its file is a mask, from 0."""
    rank = 2 * _is_mask_folder(folder_of(path))
    if suffix_of(path) in _LOSSLESS or rank:
        rank += 4 * bool(_MASK_AFFIX.search(fold(stem_of(path))))
    return rank or int(beside_a_photo and suffix_of(path) in _LOSSLESS)


@lru_cache(maxsize=1024)
def _is_mask_folder(folder: str) -> bool:
    for name in reversed(fold(folder).split("/")):
        if (is_mask := bool(_MASK_FOLDER.search(name))) or _IMAGE_FOLDER.search(name):
            return is_mask
    return False


def _is_flat(path: Path, may_be_rgb: bool) -> bool:
    try:
        with PIL.Image.open(path) as image:
            pixels = np.atleast_3d(np.array(image))
    except OSError, ValueError, SyntaxError, PIL.Image.DecompressionBombError:
        return may_be_rgb  # Its name decides, and whatever reads it says what is wrong.
    same = np.count_nonzero((pixels[:, 1:] == pixels[:, :-1]).all(2))
    return (may_be_rgb or pixels.shape[2] == 1) and bool(same >= _FLAT * pixels[:, 1:, 0].size)
