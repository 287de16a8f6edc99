"""Work on threads, for code that spends its time in OpenCV, NumPy or the disk."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

# Past this, the threads mostly wait for the interpreter, and each still holds a decoded image.
_MAX_THREADS = 8


def thread_map(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Yield the results in order, working only a few items ahead so that memory stays flat."""
    threads = min(os.cpu_count() or 1, _MAX_THREADS)
    pending: deque[Future[R]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
