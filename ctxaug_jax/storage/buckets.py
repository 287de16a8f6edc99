"""Runs and models may be in Cloud Storage, through the path library of Orbax. All else is local."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import TYPE_CHECKING

from ctxaug_jax.core.errors import CtxaugError

#: A run's or a model's folder as a user names it: a local one, or `gs://BUCKET/FOLDER`.
ModelFolder = str | Path
# An `etils.epath.Path` has the methods of a `Path`, but shares only this base with it.
if TYPE_CHECKING:
    AnyPath = Path
else:
    AnyPath = PurePath


def _url(path: str | PurePath) -> re.Match[str] | None:
    """Its scheme and the rest, also once `Path` has taken it for a folder named `gs:`."""
    return re.fullmatch(r"(?s)([a-z][a-z0-9+]+):/+(.*)", f"{path}/")


def in_bucket(path: str | PurePath) -> bool:
    return (url := _url(path)) is not None and url[1] == "gs"


def any_path(path: str | PurePath) -> AnyPath:
    """A local path, or one in Cloud Storage."""
    if not (url := _url(path)) or url[1] != "gs":
        return require_local(path)
    if "/" not in (place := url[2].rstrip("/")):
        raise CtxaugError(
            f"Name a folder in the bucket, as in gs://{place or 'BUCKET'}/runs/first."
        )
    from etils import epath

    return epath.Path(f"gs://{place}")


@contextmanager
def reaching(folder: AnyPath) -> Iterator[None]:
    """For the first use of a folder. In a bucket, its faults have no class in common."""
    try:
        yield
    except Exception as error:
        if isinstance(error, CtxaugError) or not in_bucket(folder):
            raise
        raise CtxaugError(
            f"Can't reach {folder} ({type(error).__name__}: {str(error)[:200]}). Check the "
            "bucket's name, and that this machine's Google credentials may use it."
        ) from error


def require_local(path: str | PurePath) -> Path:
    if url := _url(path):
        raise CtxaugError(
            f"{url[1]}:// paths are not supported here: only the folders of runs and models may be "
            "in a bucket, as gs://BUCKET/FOLDER. Give a local path, or one in a mounted bucket."
        )
    return Path(path)
