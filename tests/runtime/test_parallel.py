import itertools
import os

import pytest

from ctxaug_jax import CtxaugError
from ctxaug_jax.runtime import parallel
from ctxaug_jax.runtime.parallel import process_map, thread_map


def test_results_come_in_order_from_an_endless_stream():
    assert list(itertools.islice(thread_map(abs, itertools.count(0, -1)), 50)) == list(range(50))


def test_an_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(thread_map(lambda n: 1 / n, [2, 1, 0, 3]))


def test_processes_keep_the_order_and_report_errors_and_deaths(monkeypatch, tmp_path):
    monkeypatch.setattr(parallel, "core_count", lambda: 2)
    offset = 5
    results = list(process_map(lambda n: (n + offset, os.getpid()), range(20), 3, tmp_path))
    assert [value for value, _ in results] == list(range(5, 25))
    assert os.getpid() not in {process for _, process in results}
    with pytest.raises(ZeroDivisionError):
        list(process_map(lambda n: 1 / n, [2, 1, 0, 3], 1, tmp_path))
    with pytest.raises(CtxaugError, match="worker process died"):
        list(process_map(os._exit, [1], 1, tmp_path))
