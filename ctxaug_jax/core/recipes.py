"""YAML recipes: the user's own files, and those that come with the package."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.core.limits import parse_yaml, read_limited
from ctxaug_jax.core.settings import from_plain

_BASE = "based_on"
_PACKAGE = Path(__file__).parents[1]
# A wheel has them in the package, and a checkout beside it.
_SHIPPED = (_PACKAGE if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent) / "configs"


def shipped_recipes() -> dict[str, Path]:
    """By name, such as `detector_cpu` or `experiments/table1_cpu`."""
    paths = sorted(_SHIPPED.rglob("*.yaml"), key=lambda path: (len(path.parts), path))
    return {path.relative_to(_SHIPPED).with_suffix("").as_posix(): path for path in paths}


def find_recipe(name: str | Path, near: Path = Path()) -> Path:
    """That path from `near`, or if it is no file, the shipped `NAME` or `configs/NAME.yaml`."""
    if (path := near / name).is_file():
        return path
    for known, shipped in shipped_recipes().items():
        if Path(name).as_posix() in (known, f"configs/{known}.yaml"):
            return shipped
    return path


def load_settings[T](cls: type[T], path: str | Path) -> T:
    """Read a YAML recipe, or a shipped one by its name. What it leaves out keeps its default."""
    path = find_recipe(path)
    return from_plain(cls, read_recipe(path), path)


def read_recipe(
    path: Path,
    prepare: Callable[[Any, Path], Any] = lambda values, path: values,
    readers: tuple[Path, ...] = (),
) -> Any:
    """The contents of a recipe. A map with the key `based_on` is laid over the recipe it names.

    Args:
        path: Its file.
        prepare: Changes the values of each file, given its path, before they are joined.
        readers: The recipes that are based on this one.
    """
    if path.resolve() in readers:
        raise CtxaugError(f"The recipe {path} is based on itself.")

    def expand(values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        own = {key: expand(value) for key, value in values.items() if key != _BASE}
        if _BASE not in values:
            return own
        base = find_recipe(str(values[_BASE]), path.parent)
        return _laid_over(read_recipe(base, prepare, (*readers, path.resolve())), own)

    try:
        values = parse_yaml(read_limited(path, "YAML"), yaml.SafeLoader, path)
    except OSError as error:
        raise CtxaugError(
            f"Can't read the recipe {path}: {error.strerror}. `ctxaug recipes` lists those that "
            "come with the package."
        ) from error
    return {} if values is None else expand(prepare(values, path))


def _laid_over(base: Any, own: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(own, dict)):
        return own
    return base | {key: _laid_over(base.get(key), value) for key, value in own.items()}
