"""Batches that depend only on the seed and the step, made by Grain for any kind of example."""

import itertools
import os
import signal
import sys
import zlib
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import grain
import jax
import numpy as np

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.runtime.parallel import core_count, set_up_worker

_MAX_DEFAULT_WORKERS = 16


@dataclass(frozen=True)
class ExampleIndex:
    """One example's place in a run.

    Attributes:
        index: The item to load. Each epoch visits every item once, in an order of its own.
        step: The training step that the example is for, from 0.
        position: How many examples come before this one, over all hosts.
    """

    index: int
    step: int
    position: int
    seed: int

    def rng(self, stream: str) -> np.random.Generator:
        """This example's generator for one purpose. Drawing from one never shifts another."""
        return np.random.default_rng([self.seed, zlib.crc32(stream.encode()), self.position])


def load_batches(
    make_example: Callable[[ExampleIndex], Any],
    count: int,
    *,
    batch_size: int,
    steps: int,
    seed: int = 0,
    start: int = 0,
    workers: int = 0,
    host: int = 0,
    hosts: int = 1,
) -> Generator[Any]:
    """Yield this host's rows of the batches for the steps from `start` up to `steps`.

    Args:
        make_example: A picklable function that gives a pytree of NumPy arrays of fixed shapes.
            It must not compute with JAX: a worker that did would claim the accelerator.
        count: The number of items in an epoch.
        batch_size: Examples a step, over all hosts.
        steps: The step to stop before.
        seed: Decides the order of the items and every `ExampleIndex.rng`.
        start: The first step, for a resumed run.
        workers: Processes that make batches. With 0, a thread of this process makes them.
        host: Which of the equal, consecutive shares of each batch to make.
        hosts: How many shares there are.
    """
    if not count:
        raise CtxaugError("There is nothing to train on.")
    if batch_size % hosts:
        raise CtxaugError(f"A batch of {batch_size} can't be shared equally by {hosts} hosts.")
    if start >= steps:
        return
    share = batch_size // hosts
    rows = range(host * share, (host + 1) * share)
    batches = grain.MapDataset.range(start, steps).map(
        partial(_make_batch, make_example, count, rows, batch_size, seed)
    )
    # Grain's default of 16 threads and 500 buffered elements would hold gigabytes of images.
    ahead = 0 if workers else 2
    stream = batches.to_iter_dataset(grain.ReadOptions(min(ahead, 1), ahead))
    if workers:
        options = grain.MultiprocessingOptions(workers, per_worker_buffer_size=2)
        stream = stream.mp_prefetch(options, worker_init_fn=partial(_set_up_worker, os.getpid()))
    iterator = iter(stream)
    try:
        if workers:
            with _without_main_script():  # Each worker has started once it has made a batch.
                first = deque(itertools.islice(iterator, workers))
            while first:
                yield first.popleft()
        yield from iterator
    except RuntimeError as error:
        if "terminated unexpectedly" not in str(error):  # Grain has no class for it.
            raise
        raise CtxaugError(
            "A loader process died, perhaps for lack of memory or of room in /dev/shm. "
            "Run the same command with fewer --workers to go on from the last checkpoint."
        ) from error
    finally:
        iterator.close()


@contextmanager
def _without_main_script() -> Iterator[None]:
    """Keep processes that are spawned meanwhile from running the user's script again.

    They have no need of it: Grain sends what the script defines by value.
    """
    script = vars(sys.modules["__main__"])
    origin = {name: script[name] for name in script.keys() & {"__file__", "__spec__"}}
    script.update(dict.fromkeys(origin))
    try:
        yield
    finally:
        script.update(origin)


def host_batches(
    make_example: Callable[[ExampleIndex], Any],
    count: int,
    batch_size: int,
    steps: int,
    seed: int,
    workers: int | None,
) -> Callable[[int], Generator[Any]]:
    """What `train` takes: `load_batches` for this JAX process, from a given step on."""
    load = partial(
        load_batches,
        make_example,
        count,
        batch_size=batch_size,
        steps=steps,
        seed=seed,
        workers=default_workers() if workers is None else workers,
        host=jax.process_index(),
        hosts=jax.process_count(),
    )
    return lambda start: load(start=start)


def default_workers() -> int:
    """None on a CPU, where the network needs every core and one thread keeps up with it."""
    if jax.default_backend() == "cpu":
        return 0
    return min(_MAX_DEFAULT_WORKERS, core_count() - 1)


def _make_batch(
    make_example: Callable[[ExampleIndex], Any],
    count: int,
    rows: range,
    batch_size: int,
    seed: int,
    step: int,
) -> Any:
    examples = []
    for position in (step * batch_size + row for row in rows):
        epoch, place = divmod(position, count)
        index = int(_order(count, seed, epoch)[place])
        examples.append(make_example(ExampleIndex(index, step, position, seed)))
    return jax.tree.map(lambda *leaves: np.stack(leaves), *examples)


@lru_cache(maxsize=4)
def _order(count: int, seed: int, epoch: int) -> np.ndarray:
    # Grain's own shuffle is made for huge sets: for 100 items it takes 0.3 ms to find each one.
    return np.random.default_rng([seed, zlib.crc32(b"order"), epoch]).permutation(count)


def _set_up_worker(parent: int, index: int, count: int) -> None:
    set_up_worker(parent)
    # A scheduler signals every process of a job, and the parent needs batches until it has saved.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
