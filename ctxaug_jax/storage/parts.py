"""Long work over many images, stored part by part so that it can go on where it stopped."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import safetensors.numpy

from ctxaug_jax.runtime.progress import progress_bar
from ctxaug_jax.storage.output import write_atomically

Arrays = dict[str, np.ndarray]

#: Images whose results are stored together: about a minute of a backbone's work on a CPU.
PART = 500


def in_parts[T](
    compute: Callable[[Sequence[T], Callable[[], None]], Arrays],
    items: Sequence[T],
    folder: Path | None,
    description: str,
    digest: Callable[[Sequence[T]], str] | None = None,
) -> Iterator[Arrays]:
    """Yield `compute(items, advance)` for each `PART` of the items, or its copy in `folder`.

    `compute` calls `advance` after each item, for the progress bar. A stored part is known by the
    `digest` of its items or, with none, by its place.
    """
    with progress_bar() as bar:
        task = bar.add_task(description, total=len(items))
        for start in range(0, len(items), PART):
            bar.update(task, completed=start)
            own, part = items[start : start + PART], None
            path = folder and folder / f"{digest(own) if digest else start}.safetensors"
            if path:
                with suppress(OSError, safetensors.SafetensorError):
                    part = safetensors.numpy.load_file(path)
            if part is None:
                part = compute(own, partial(bar.advance, task))
                if path:
                    write_atomically(path, safetensors.numpy.save(part))
            yield part
