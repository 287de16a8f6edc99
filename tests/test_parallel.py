import itertools

import pytest

from ctxaug_jax.parallel import thread_map


def test_results_come_in_order_from_an_endless_stream():
    assert list(itertools.islice(thread_map(abs, itertools.count(0, -1)), 50)) == list(range(50))


def test_an_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(thread_map(lambda n: 1 / n, [2, 1, 0, 3]))
