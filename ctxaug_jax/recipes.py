"""YAML recipes: the user's own files, and those that come with the package."""

from pathlib import Path
from typing import Any, TypeVar

import yaml

from ctxaug_jax.errors import CtxaugError
from ctxaug_jax.limits import parse_yaml, read_limited
from ctxaug_jax.settings import from_plain

T = TypeVar("T")

_PACKAGE = Path(__file__).parent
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


def load_settings(cls: type[T], path: str | Path) -> T:
    """Read a YAML recipe, or a shipped one by its name. What it leaves out keeps its default."""
    path = find_recipe(path)
    return from_plain(cls, read_recipe(path), path)


def read_recipe(path: Path) -> Any:
    """The contents of a recipe. An empty one has no settings."""
    try:
        values = parse_yaml(read_limited(path, "YAML"), yaml.SafeLoader, path)
    except OSError as error:
        raise CtxaugError(
            f"Can't read the recipe {path}: {error.strerror}. `ctxaug recipes` lists those that "
            "come with the package."
        ) from error
    return {} if values is None else values
