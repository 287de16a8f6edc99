"""A finished model on disk: `model.safetensors` and `model.json`. Loading one runs no code."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np
import safetensors.numpy
from flax.errors import FlaxError
from flax.traverse_util import flatten_dict, unflatten_dict

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.core.settings import from_plain, to_plain
from ctxaug_jax.storage.buckets import AnyPath, any_path, reaching
from ctxaug_jax.storage.output import write_atomically
from ctxaug_jax.training.step import Variables

FORMAT_VERSION = 1


def save_model(folder: str | AnyPath, kind: str, description: Any, variables: Variables) -> None:
    """Write a model. Of several hosts, only the first does.

    Args:
        folder: Created if need be.
        kind: What the model is for, such as `context`.
        description: A `@settings` dataclass with the classes and all that rebuilds the network.
        variables: The weights.
    """
    if jax.process_index() != 0:
        return
    folder = any_path(folder)
    tensors = {k: np.array(v, order="C") for k, v in flatten_dict(variables, sep="/").items()}
    write_atomically(folder / "model.safetensors", safetensors.numpy.save(tensors))
    # Written last, so that a folder with this file holds a whole model.
    header = {"format_version": FORMAT_VERSION, "kind": kind, **to_plain(description)}
    text = json.dumps(header, indent=2, ensure_ascii=False) + "\n"
    write_atomically(folder / "model.json", text.encode())


def load_model[Description](
    folder: str | AnyPath, kind: str, description: type[Description]
) -> tuple[Description, dict[str, Any]]:
    """Read what `save_model` wrote: an instance of `description`, and the variables."""
    folder = any_path(folder)
    path = folder / "model.json"
    with reaching(folder):
        finished = path.exists()
    if not finished:
        unfinished = (folder / "run.json").exists()
        hint = "its training is unfinished" if unfinished else "it has no model.json"
        raise CtxaugError(f"{folder} is not a trained model: {hint}.")
    try:
        header = dict(json.loads(path.read_bytes()))
        version, found = int(header.pop("format_version")), header.pop("kind")
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise CtxaugError(f"{path} is damaged, or not from this program: {error}") from error
    if version > FORMAT_VERSION:
        raise CtxaugError(f"{folder} has the newer format {version}. Upgrade ctxaug-jax to use it.")
    if found != kind:
        raise CtxaugError(f"{folder} holds a {found} model, but a {kind} model is needed here.")
    try:
        tensors = safetensors.numpy.load((folder / "model.safetensors").read_bytes())
    except (OSError, safetensors.SafetensorError) as error:
        raise CtxaugError(f"Can't read {folder / 'model.safetensors'}: {error}") from error
    return from_plain(description, header, path), unflatten_dict(tensors, sep="/")


@contextmanager
def checking_weights(folder: str | AnyPath) -> Iterator[None]:
    """For a dry run of a loaded model, which fails if its two files are not of one model."""
    try:
        yield
    except (FlaxError, LookupError, TypeError, ValueError, ArithmeticError) as error:
        raise CtxaugError(
            f"The model {folder} is damaged: its weights don't fit the network and the classes "
            "in its model.json."
        ) from error
