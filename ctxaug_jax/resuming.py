"""What lets a long job go on where it stopped: knowing that it is the same, and its stored work."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar

import cloudpickle
import numpy as np
import safetensors.numpy

from ctxaug_jax.output import write_atomically
from ctxaug_jax.progress import progress_bar

T = TypeVar("T")
Arrays = dict[str, np.ndarray]

#: Images whose results are stored together: about a minute of a backbone's work on a CPU.
PART = 500


class _Stamper(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Path):
            return str, (str(value.absolute()), _stamp(value))
        return super().reducer_override(value)


def _stamp(path: Path) -> list[tuple[int, int, int]]:
    files = sorted(path.rglob("*")) if path.is_dir() else [path]
    states = (file.stat() for file in files if file.is_file())
    return [(one.st_size, one.st_mtime_ns, one.st_ctime_ns) for one in states]


def job_digest(*inputs: Any) -> str:
    """A hash of any values, and of the size and times of the files at each `Path` among them."""
    digest = hashlib.sha256()
    for value in inputs:  # One at a time, since a pickler holds on to all that it has seen.
        _Stamper(SimpleNamespace(write=digest.update)).dump(value)
    return digest.hexdigest()


def in_parts(
    compute: Callable[[Sequence[T], Callable[[], None]], Arrays],
    items: Sequence[T],
    folder: Path | None,
    description: str,
) -> Iterator[Arrays]:
    """Yield `compute(items, advance)` for each `PART` of the items, or its copy in `folder`.

    `compute` calls `advance` after each item, for the progress bar.
    """
    with progress_bar() as bar:
        task = bar.add_task(description, total=len(items))
        for start in range(0, len(items), PART):
            bar.update(task, completed=start)
            path, part = folder and folder / f"{start}.safetensors", None
            if path:
                with suppress(OSError, safetensors.SafetensorError):
                    part = safetensors.numpy.load_file(path)
            if part is None:
                part = compute(items[start : start + PART], partial(bar.advance, task))
                if path:
                    write_atomically(path, safetensors.numpy.save(part))
            yield part
