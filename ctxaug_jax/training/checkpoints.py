"""Checkpoints, through Orbax. Every host takes part in each call."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax
import orbax.checkpoint as ocp

from ctxaug_jax.errors import CtxaugError

log = logging.getLogger(__name__)


class Checkpoints:
    """The two newest checkpoints of a run. One becomes visible only when it is complete."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder = folder.resolve()
        if str(folder).encode(errors="replace").decode() != str(folder):
            raise CtxaugError(f"Checkpoints need a path that is valid text, and {folder} is not.")
        options = ocp.CheckpointManagerOptions(max_to_keep=2, cleanup_tmp_directories=True)
        # With OCDBT, Orbax takes a `[` in the path for a pattern, and saves what it can't restore.
        handler = ocp.StandardCheckpointHandler(use_ocdbt="[" not in str(folder))
        self._manager = ocp.CheckpointManager(folder, options=options, item_handlers=handler)

    def save(self, step: int, tree: Any) -> None:
        """Copy `tree` off the devices, and write it in the background."""
        with self._writing():
            self._manager.save(step, args=ocp.args.StandardSave(jax.tree.leaves(tree)), force=True)

    def restore(self, like: Any) -> tuple[int, Any]:
        """The newest readable checkpoint and its step; `(0, like)` if none was ever saved."""
        leaves, structure = jax.tree.flatten(like)
        steps = sorted(self._manager.all_steps(), reverse=True)
        for step in steps:
            try:
                restored = self._manager.restore(step, args=ocp.args.StandardRestore(leaves))
            except Exception as error:  # Orbax reports a damaged file as a bare Exception.
                if step == steps[-1]:
                    raise CtxaugError(
                        f"The checkpoints in {self._folder} are damaged. "
                        "Delete that folder to train from the start."
                    ) from error
                log.warning("The checkpoint of step %d is damaged; using the one before.", step)
                self._manager.delete(step)
            else:
                return step, jax.tree.unflatten(structure, restored)
        return 0, like

    def close(self) -> None:
        """Wait until all that was saved is on disk."""
        with self._writing():
            self._manager.close()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """A write that fails in the background is raised by the next call."""
        try:
            yield
        except (OSError, ValueError) as error:  # TensorStore's faults are ValueErrors.
            raise OSError(
                f"Can't write a checkpoint in {self._folder}. Is the disk full? The earlier ones "
                "are whole, and the same command goes on from the last."
            ) from error
