"""Output that appears whole or not at all, and never in the place of a user's files."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from ctxaug_jax.errors import CtxaugError
from ctxaug_jax.parallel import thread_map

#: Lists an output folder's files with their hashes, which tells if a later run may replace it.
MANIFEST = ".ctxaug-output.json"
_MANIFEST_VERSION = 1
# File browsers leave these in any folder that they show.
_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}


def check_apart(out: str | Path, inputs: Iterable[str | Path]) -> None:
    """Refuse an output that is inside an input, or holds one."""
    target = Path(out).resolve()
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


@contextmanager
def staged_folder(out: str | Path, inputs: Iterable[str | Path] = ()) -> Iterator[Path]:
    """Give a folder to write in, which becomes `out` only if the block ends without an error."""
    check_output(out, inputs)
    target = Path(out).resolve()
    work = target.with_name(f".{target.name}.partial")
    work.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(work / "lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise CtxaugError(f"Another run is writing {out}.") from None
    new, old = work / "new", work / "old"
    try:
        _remove(new, old)  # what a killed run left
        new.mkdir()
        yield new
        names = _list_files(new)
        files = dict(zip(names, thread_map(_digest, (new / name for name in names)), strict=True))
        manifest = {"format_version": _MANIFEST_VERSION, "files": files}
        (new / MANIFEST).write_text(json.dumps(manifest, indent=0), encoding="utf-8")
        check_output(out)  # the user may have put something there during a long run
        if target.exists():
            target.rename(old)
        new.rename(target)
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
        _remove(new, old)
        lock.release()
        _remove(work)


def write_atomically(path: str | Path, content: bytes) -> None:
    """Write one file, so that a reader sees either the old content or all of the new."""
    path = Path(path)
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
    except (OSError, ValueError, LookupError, TypeError):
        return {}
