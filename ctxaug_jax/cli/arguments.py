"""Command-line arguments to a function call, with flags laid over a YAML recipe."""

import argparse
import inspect
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, TypeVar

import tyro

from ctxaug_jax.core.recipes import load_settings
from ctxaug_jax.storage.buckets import require_local

T = TypeVar("T")
#: Marks the parameter `settings`, whose fields become flags without a prefix.
Flags = Annotated[T, tyro.conf.arg(name="")]


def call(run: Callable[..., None], argv: Sequence[str], prog: str) -> None:
    """Call `run` with parsed arguments.

    If `run` has the parameters `config` and `settings`, the recipe that `--config` names
    replaces the default of `settings`.
    """
    parameters = inspect.signature(run).parameters
    if {"config", "settings"} <= parameters.keys():
        finder = argparse.ArgumentParser(prog=prog, add_help=False, allow_abbrev=False)
        finder.add_argument("--config")
        if recipe := finder.parse_known_args(argv)[0].config:
            loaded = load_settings(type(parameters["settings"].default), recipe)
            run = partial(run, settings=loaded)
    tyro.cli(run, args=argv, prog=prog, registry=_local_paths())


def _local_paths() -> tyro.constructors.ConstructorRegistry:
    """Refuse a URL for a `Path` before any work, and not when its result is to be written."""
    registry = tyro.constructors.ConstructorRegistry()
    spec = tyro.constructors.PrimitiveConstructorSpec(
        nargs=1,
        metavar="PATH",
        instance_from_str=lambda words: require_local(words[0]),
        is_instance=lambda value: isinstance(value, Path),
        str_from_instance=lambda path: [str(path)],
    )
    registry.primitive_rule(lambda wanted: spec if wanted.type is Path else None)
    return registry
