"""The folder of a training run: whose it is, what it was started with, and its metrics."""

import errno
import json
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import filelock
import jax
from flax.traverse_util import flatten_dict

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.runs.metrics import MetricsLog
from ctxaug_jax.runs.migrations import with_added_digests, with_added_settings
from ctxaug_jax.storage.buckets import AnyPath, any_path, in_bucket, reaching
from ctxaug_jax.storage.output import write_atomically

_IDENTITY, _LOCK = "run.json", ".lock"
#: Of a run's folder, checkpoints included. A `run.json` with no version has the first.
_FORMAT_VERSION = 2
# How a file system says that it has no `flock`, as Lustre and NFS may.
_NO_LOCKS = errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP


@dataclass(frozen=True)
class Run:
    """An open run folder. Only the first host writes its small files.

    Attributes:
        folder: Where it is.
        checkpoints: False for training that is quicker to repeat than to save.
    """

    folder: AnyPath
    checkpoints: bool = True

    def log(self, row: Mapping[str, float]) -> None:
        if jax.process_index() == 0:
            self._log.add(row)

    def metrics(self) -> list[dict[str, float]]:
        """The rows that have been logged."""
        return self._log.rows()

    def flush(self) -> None:
        self._log.flush()

    @contextmanager
    def logging_after(self, step: int) -> Iterator[None]:
        """For training that goes on from a step. Earlier rows of later steps are dropped."""
        if jax.process_index() == 0:
            self._log.forget_after(step)
        with closing(self._log):
            yield

    @cached_property
    def _log(self) -> MetricsLog:
        return MetricsLog(self.folder)


@contextmanager
def open_run(folder: str | AnyPath, identity: Mapping[str, Any]) -> Iterator[Run]:
    """Start a run in a new or empty folder, or take up the same run where it stopped.

    Args:
        folder: Where checkpoints, metrics and the finished model go. All hosts must see it.
        identity: All that decides the result, such as settings and a digest of the data, as plain
            JSON values. A folder that was started with another identity is refused.
    """
    folder = any_path(folder)
    check_run_folder(folder, identity)
    if local := not in_bucket(folder):
        folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        if jax.process_index() == 0:
            if local:
                _lock(folder, stack)
            stored = {"format_version": _FORMAT_VERSION, **identity}
            with reaching(folder):
                write_atomically(folder / _IDENTITY, json.dumps(stored, indent=2).encode())
        yield Run(folder)


def _lock(folder: Path, stack: ExitStack) -> None:
    # A lock that is only a file would outlive a killed job, and keep its successor out.
    lock = filelock.FileLock(folder / _LOCK, blocking=False, fallback_to_soft=False)
    try:
        stack.enter_context(lock)
    except filelock.Timeout as error:
        raise CtxaugError(f"Another run is training in {folder}.") from error
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise


def started_with(folder: str | AnyPath) -> dict[str, Any] | None:
    """The identity of the run in a folder, by dotted names. None if there is none to resume."""
    with reaching(folder := any_path(folder)):
        if folder.exists() and not folder.is_dir():
            raise CtxaugError(f"{folder} is a file; training needs a folder.")
        names = {path.name for path in folder.glob("[!.]*")}
    if names <= {_IDENTITY}:  # A run that failed before its first step has nothing to lose.
        return None
    if _IDENTITY not in names:
        raise CtxaugError(f"{folder} holds other files. Choose a new or empty folder.")
    try:
        stored = flatten_dict(dict(json.loads((folder / _IDENTITY).read_bytes())), sep=".")
        version = int(stored.pop("format_version", 1))
    except (ValueError, TypeError) as error:
        raise CtxaugError(f"{folder / _IDENTITY} is damaged: {error}") from error
    if version > _FORMAT_VERSION:
        raise CtxaugError(f"{folder} has the newer format {version}. Upgrade ctxaug-jax to use it.")
    return with_added_settings(stored)


def check_run_folder(folder: AnyPath, identity: Mapping[str, Any]) -> None:
    """Refuse a folder that holds anything but the run with this identity."""
    if (before := started_with(folder)) is None:
        return
    now = flatten_dict(json.loads(json.dumps(identity)), sep=".")
    before = with_added_digests(before, now)
    changes = [
        f"{name} was {before.get(name)!r} and is now {now.get(name)!r}"
        for name in before | now
        if before.get(name) != now.get(name)
    ]
    if changes:
        raise CtxaugError(
            f"Can't resume the run in {folder}: {'; '.join(changes[:5])}. "
            "Use the same settings and data, or another folder."
        )
