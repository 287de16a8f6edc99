"""How much input is taken. Each limit is far above real use, and is checked before the work."""

from pathlib import Path
from typing import Any

import yaml

from ctxaug_jax.core.errors import CtxaugError

MEGABYTE = 2**20

#: In one image.
MAX_OBJECTS = 20_000
#: In one image. It is Pillow's limit.
MAX_PIXELS = 178_956_970
#: Of folders in a data set, and of lists and maps in a YAML file.
MAX_DEPTH = 64
#: By the kind of file.
MAX_BYTES = {
    "JSON": 4096 * MEGABYTE,
    "image": 1024 * MEGABYTE,
    "text": 256 * MEGABYTE,
    "XML": 32 * MEGABYTE,
    "YAML": 2 * MEGABYTE,
}

# With aliases, a few lines of YAML can stand for billions of values.
_MAX_YAML_VALUES = 1_000_000


def check_size(size: int, kind: str, name: str | Path) -> None:
    if size > MAX_BYTES[kind]:
        raise CtxaugError(
            f"{name} is too large: it has {size / MEGABYTE:,.0f} MB, and the limit for {kind} "
            f"files is {MAX_BYTES[kind] // MEGABYTE:,} MB."
        )


def read_limited(path: Path, kind: str) -> bytes:
    check_size(path.stat().st_size, kind, path)
    return path.read_bytes()


def parse_yaml(content: str | bytes, loader: Any, origin: Path) -> Any:
    """Parse with a safe `loader`, unless the values would be too deep or too many."""
    try:
        _check_yaml(content, origin)
        return yaml.load(content, loader)
    except (yaml.YAMLError, ValueError) as error:  # the second is for a date that doesn't exist
        raise CtxaugError(f"{origin} is not valid YAML: {' '.join(str(error).split())}") from error


def _check_yaml(content: str | bytes, origin: Path) -> None:
    total, opened = 0, []
    sizes: dict[str | None, int] = {}
    for event in yaml.parse(content, yaml.BaseLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, total))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = total - before
        total += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        inside_itself = isinstance(event, yaml.AliasEvent) and event.anchor in dict(opened)
        if len(opened) > MAX_DEPTH or inside_itself:
            raise CtxaugError(f"{origin} is nested too deeply: the limit is {MAX_DEPTH} levels.")
        if total > _MAX_YAML_VALUES:
            raise CtxaugError(f"{origin} is too large: the limit is {_MAX_YAML_VALUES:,} values.")
