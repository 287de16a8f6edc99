import subprocess
import sys

import pytest

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.runtime.process import COMPILATION_CACHE
from ctxaug_jax.training.distributed import Hosts
from tests.processes import two_hosts

# The second host is late, and is then the only one to get SIGTERM.
HOST = """
import signal, sys, time
import jax
import numpy as np
from ctxaug_jax.training.distributed import Hosts, join_hosts
from ctxaug_jax.training.loop import train
from ctxaug_jax.runs.folder import open_run

out, address, index = sys.argv[1:]
join_hosts(Hosts(coordinator=address, count=2, index=int(index)))
assert not jax.config.jax_enable_compilation_cache
with open_run(out, {}) as run:
    time.sleep(int(index))
    train(
        lambda state, batch, key: (state + batch.sum(), {"loss": state}),
        np.float32(0),
        lambda start: [np.ones(2, np.float32)] * 99,
        steps=99,
        run=run,
        callbacks={4: lambda *_: int(index) and signal.raise_signal(signal.SIGTERM)},
    )
"""


def test_sigterm_on_one_host_makes_all_save_and_exit(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", COMPILATION_CACHE)
    command = sys.executable, "-c", HOST, tmp_path
    hosts = [subprocess.Popen([*command, flags[1], flags[-1]]) for flags in two_hosts()]
    try:
        assert [host.wait(120) for host in hosts] == [143, 143]
    finally:
        for host in hosts:
            host.kill()
    assert (tmp_path / "checkpoints/10/commit_success.txt").exists()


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
