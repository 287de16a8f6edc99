"""Checkpoints, through Orbax. Every host takes part in each call."""

import logging
from pathlib import Path
from typing import Any

import jax
import orbax.checkpoint as ocp

from ctxaug_jax.errors import CtxaugError

log = logging.getLogger(__name__)


class Checkpoints:
    """The two newest checkpoints of a run. One becomes visible only when it is complete."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        options = ocp.CheckpointManagerOptions(max_to_keep=2, cleanup_tmp_directories=True)
        self._manager = ocp.CheckpointManager(folder.resolve(), options=options)

    def save(self, step: int, tree: Any) -> None:
        """Copy `tree` off the devices, and write it in the background."""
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
        self._manager.close()
