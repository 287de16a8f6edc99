"""Output that appears whole or not at all, and never in the place of a user's files."""

import hashlib
import json
import logging
import os
import shutil
from collections.abc import Iterable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import filelock

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.runtime.parallel import thread_map
from ctxaug_jax.storage.buckets import AnyPath, in_bucket, require_local

logger = logging.getLogger(__name__)

#: Lists an output folder's files with their hashes, which tells if a later run may replace it.
MANIFEST = ".ctxaug-output.json"
_MANIFEST_VERSION = 1
# File browsers leave these in any folder that they show.
_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}


def check_apart(out: str | Path, inputs: Iterable[str | Path]) -> None:
    """Refuse an output that is inside an input, or holds one."""
    target = require_local(out).resolve()
    for given in inputs:
        source = Path(given).resolve()
        if target.is_relative_to(source) or source.is_relative_to(target):
            raise CtxaugError(f"The output {out} overlaps the input {given}. Choose another.")


def check_output(out: str | Path, inputs: Iterable[str | Path] = ()) -> None:
    """Refuse an output folder unless it is new, empty, or an earlier output that is unedited."""
    check_apart(out, inputs)
    target = Path(out).resolve()
    if not target.exists():
        return
    if not target.is_dir():
        raise CtxaugError(f"The output {out} is a file. Choose a new or empty folder.")
    if target.is_mount() or Path.cwd().is_relative_to(target):
        raise CtxaugError(
            f"The output {out} is a mount point or holds the working directory, so it can't be "
            "replaced in one step. Choose a new folder inside it."
        )
    known = _read_manifest(target)
    for name in _list_files(target):
        if name not in known or known[name] != _digest(target / name):
            raise CtxaugError(
                f"The output {out} holds {name!r}, which is not from an earlier run or has been "
                "edited. Choose a new or empty folder."
            )


class Staging(NamedTuple):
    """The folder that becomes the output, and one for work that is worth keeping until then."""

    folder: Path
    cache_dir: Path

    def claim(self, key: str) -> None:
        """Empty the folder, unless an earlier start filled it under the same key."""
        marker = self.folder.with_name("key")
        if not marker.exists() or marker.read_bytes() != key.encode():
            _remove(self.folder)
            self.folder.mkdir()
            marker.write_bytes(key.encode())
        for half_written in self.folder.glob(".*.partial"):
            half_written.unlink()


@contextmanager
def staged_folder(out: str | Path, inputs: Iterable[str | Path] = ()) -> Iterator[Path]:
    """Give a folder to write in, which becomes `out` only if the block ends without an error."""
    with staged_job(out, inputs, None) as staging:
        yield staging.folder


@contextmanager
def staged_job(out: str | Path, inputs: Iterable[str | Path], job: str | None) -> Iterator[Staging]:
    """`staged_folder` for work that can be resumed, if `job` is a digest of what decides its cache.

    What a killed or interrupted start of the same job left is still in both folders. After a
    failure of the machine, only the cache is.
    """
    check_output(out, inputs)
    target = Path(out).resolve()
    work = target.with_name(f".{target.name}.partial")
    work.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(work / "lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise CtxaugError(f"Another run is writing {out}.") from None
    new, old, cache_dir = work / "new", work / "old", work / f"notes-{job}"
    kept: list[Path] = []
    try:
        _restore_previous(old, target)
        _resume_staging(new, cache_dir, out, job)
        yield Staging(new, cache_dir)
        _write_manifest(new)
        check_output(out)  # the user may have put something there during a long run
        if target.exists():
            target.rename(old)
        new.rename(target)
    except KeyboardInterrupt, SystemExit:
        if job:
            kept = [new, cache_dir]
            logger.info("The same command goes on from here. The work so far is in %s.", work)
        raise
    except Exception as error:
        # Bad input has to be changed, and is then another job.
        transient = isinstance(error.__cause__, OSError | BrokenExecutor)
        if job and (transient or not isinstance(error, CtxaugError)) and any(cache_dir.glob("*")):
            kept = [cache_dir]
        raise
    finally:
        _restore_previous(old, target)
        _remove(*{new, cache_dir}.difference(kept))
        lock.release()
        if not kept:
            _remove(work)


def _resume_staging(new: Path, cache_dir: Path, out: str | Path, job: str | None) -> None:
    """Keep what the same job left, and clear what any other did."""
    if job and cache_dir.exists():
        logger.info("Going on from where an earlier run for %s stopped.", out)
    else:
        others = list(cache_dir.parent.glob("notes-*"))
        if job and others:
            logger.info("Starting again: an earlier run for %s was not this job.", out)
        _remove(new, *others)
    for folder in (new, cache_dir):
        folder.mkdir(exist_ok=True)


def _restore_previous(old: Path, target: Path) -> None:
    """Restore an earlier output that was moved aside, unless the new one has taken its place."""
    if old.exists() and not target.exists():
        old.rename(target)
    _remove(old)


def _write_manifest(folder: Path) -> None:
    names = _list_files(folder)
    files = dict(zip(names, thread_map(_digest, (folder / name for name in names)), strict=True))
    manifest = {"format_version": _MANIFEST_VERSION, "files": files}
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=0), encoding="utf-8")


def write_atomically(path: str | AnyPath, content: bytes) -> None:
    """Write one file, so that a reader sees either the old content or all of the new."""
    if not isinstance(path, str | Path) and in_bucket(path):  # one that `any_path` made
        path.write_bytes(content)  # An object appears once it is whole.
        return
    path = require_local(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _remove(*folders: Path) -> None:
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)


def _list_files(folder: Path) -> list[str]:
    return sorted(
        path.relative_to(folder).as_posix()
        for path in folder.rglob("*")
        if (path.is_symlink() or not path.is_dir())
        and path.name not in _LITTER
        and path != folder / MANIFEST
    )


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def _read_manifest(folder: Path) -> dict[str, str]:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format_version"] > _MANIFEST_VERSION:
            raise CtxaugError(f"A newer version of ctxaug wrote {folder}. Choose another output.")
        return dict(manifest["files"])
    except OSError, ValueError, LookupError, TypeError:
        return {}
