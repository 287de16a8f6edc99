"""Checkpoints, through Orbax. Every host takes part in each call."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax
import orbax.checkpoint as ocp

from ctxaug_jax.core.errors import CtxaugError, is_out_of_memory
from ctxaug_jax.storage.buckets import AnyPath, any_path, in_bucket

log = logging.getLogger(__name__)


class Checkpoints:
    """The two newest checkpoints in a folder, each a pytree of arrays that are stored by name.

    One counts only when it is complete. Use it in a `with` block, whose end waits for the writing.
    """

    def __init__(self, folder: str | AnyPath) -> None:
        self._folder = folder = (
            any_path(folder) if in_bucket(folder) else any_path(folder).resolve()
        )
        if str(folder).encode(errors="replace").decode() != str(folder):
            raise CtxaugError(f"Checkpoints need a path that is valid text, and {folder} is not.")
        # A file marks the finished ones, since a mounted bucket can't rename a folder.
        marked = ocp.options.AtomicityOptions(ocp.options.AtomicityMode.COMMIT_FILE)
        options = ocp.CheckpointManagerOptions(
            max_to_keep=2, cleanup_tmp_directories=True, atomicity_options=marked
        )
        # With OCDBT, Orbax takes a `[` in the path for a pattern, and saves what it can't restore.
        handler = ocp.StandardCheckpointHandler(use_ocdbt="[" not in str(folder))
        self._manager = ocp.CheckpointManager(folder, options=options, item_handlers=handler)
        self._unreadable: set[int] = set()

    def save(self, step: int, tree: Any) -> None:
        """Copy `tree` off the devices, and write it in the background."""
        with self._writing():
            if step in self._unreadable and step in self._manager.all_steps():
                self._manager.delete(step)  # Training has come by the same state again.
            self._manager.save(step, args=ocp.args.StandardSave(_by_name(tree)), force=True)

    def restore(self, like: Any) -> tuple[int, Any]:
        """The step and the tree of the newest readable checkpoint; `(0, like)` if there is none.

        One that can't be read is left where it is, since the fault may pass.
        """
        steps = sorted(self._manager.all_steps(), reverse=True)
        for step in steps:
            try:
                return step, jax.tree.unflatten(jax.tree.structure(like), self._leaves(step, like))
            except Exception as error:  # Orbax reports a damaged file as a bare Exception.
                if is_out_of_memory(error):
                    raise
                cause = str(error).partition("\n")[0][:200]
                if step == steps[-1]:
                    raise CtxaugError(
                        f"Can't read a checkpoint in {self._folder}: {cause}\nNothing was changed. "
                        "Try again, or delete that folder to train from the start."
                    ) from error
                log.warning("Can't read step %d (%s); using the checkpoint before.", step, cause)
                self._unreadable.add(step)
        return 0, like

    def __enter__(self) -> "Checkpoints":
        return self

    def __exit__(self, *_: object) -> None:
        with self._writing():
            self._manager.close()

    def _leaves(self, step: int, like: Any) -> list[Any]:
        named = _by_name(like)
        if isinstance(self._manager.item_metadata(step).tree, list):  # as in format 1
            return self._manager.restore(step, args=ocp.args.StandardRestore([*named.values()]))
        stored = self._manager.restore(step, args=ocp.args.StandardRestore(named))
        return [stored[name] for name in named]

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """A write that fails in the background is raised by the next call."""
        try:
            yield
        except (OSError, ValueError) as error:  # TensorStore's faults are ValueErrors.
            raise OSError(
                f"Can't write a checkpoint in {self._folder}. Is the disk full, or the bucket "
                "out of reach? The earlier ones are whole, and the same command goes on from the "
                "last."
            ) from error


def _by_name(tree: Any) -> dict[str, Any]:
    """The leaves in their order, under names such as `0.params.neck.head.output.kernel`."""
    leaves = jax.tree.leaves_with_path(tree)
    named = {jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in leaves}
    if len(named) < len(leaves):
        raise CtxaugError(
            "Two arrays of the state have one dotted name. Take the dots out of keys."
        )
    return named
