import pytest

from ctxaug_jax.errors import CtxaugError
from ctxaug_jax.training.distributed import Hosts


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"count": 2}, "all of coordinator, count and index"),
        ({"auto": True, "coordinator": "localhost:1", "count": 2, "index": 0}, "either auto"),
        ({"coordinator": "localhost:1", "count": 2, "index": 2}, "none has the index 2"),
        ({"coordinator": "localhost", "count": 2, "index": 0}, "HOST:PORT"),
    ],
)
def test_a_launch_that_would_hang_is_refused(values, message):
    with pytest.raises(CtxaugError, match=message):
        Hosts(**values)
