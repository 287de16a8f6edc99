"""Work on all cores: in threads for OpenCV, NumPy and the disk, and in processes for Python."""

import itertools
import multiprocessing
import os
import signal
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor, wait
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

import cloudpickle
import cv2
import loky

from ctxaug_jax.core.errors import CtxaugError

# Past this, workers mostly wait for the interpreter that takes their results.
_MAX_WORKERS = 8


@cache
def core_count() -> int:
    """The cores that this process may use, which in a container or a job is not the machine's."""
    return loky.cpu_count()


def thread_map[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Yield the results in order, working only a few items ahead so that memory stays flat."""
    with ThreadPoolExecutor(_worker_count()) as pool:
        yield from _in_order(pool, function, items)


def process_map[T, R](
    function: Callable[[T], R], items: Iterable[T], chunk: int, scratch: Path
) -> Iterator[R]:
    """`thread_map` in processes, which get the items `chunk` at a time.

    The function reaches them once, through a file in the folder `scratch`. They take half a second
    to start, and stay for a few seconds after. A script needs no `__main__` guard for them.
    """
    if _worker_count() == 1 or multiprocessing.current_process().daemon:  # may have no children
        yield from thread_map(function, items)
        return
    pool = loky.get_reusable_executor(
        _worker_count(), initializer=set_up_worker, initargs=(os.getpid(),)
    )
    rest = iter(items)
    chunks = iter(lambda: list(itertools.islice(rest, chunk)), [])
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        (path := Path(folder) / "function").write_bytes(cloudpickle.dumps(function))
        try:
            for results in _in_order(pool, partial(_map_chunk, path), chunks):
                yield from results
        except BrokenExecutor as error:
            raise CtxaugError("A worker process died, perhaps for lack of memory.") from error


def set_up_worker(parent: int) -> None:
    """Leave the other cores and Ctrl-C to others, and don't outlive a parent that is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    cv2.setNumThreads(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def _worker_count() -> int:
    return min(core_count(), _MAX_WORKERS)


def _in_order[T, R](pool: Executor, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * _worker_count():
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        wait([future for future in pending if not future.cancel()])


def _map_chunk(path: Path, items: list[Any]) -> list[Any]:
    return list(map(_function_at(path), items))


@lru_cache(maxsize=1)
def _function_at(path: Path) -> Callable[[Any], Any]:
    return cloudpickle.loads(path.read_bytes())
