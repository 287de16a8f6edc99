import os
import signal
import subprocess
import sys

import numpy as np
import pytest

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.loaders.batches import load_batches


def collect(**options):
    def example(draw):
        from jax._src import xla_bridge

        return {
            "index": np.int32(draw.index),
            "step": np.int32(draw.step),
            "noise": draw.rng("noise").random(3),
            "other": draw.rng("other").random(3),
            "back_end": np.bool_(xla_bridge.backends_are_initialized()),
        }

    batches = list(load_batches(example, 10, **{"batch_size": 4, "steps": 5} | options))
    return {name: np.stack([batch[name] for batch in batches]) for name in batches[0]}


def test_each_epoch_visits_every_item_in_a_new_order():
    run = collect()
    first, second = run["index"].reshape(2, 10)
    assert sorted(first) == sorted(second) == list(range(10))
    assert list(first) != list(second)
    assert run["step"].tolist() == [[step] * 4 for step in range(5)]


def test_no_two_examples_streams_or_seeds_share_random_numbers():
    run, other_seed = collect(), collect(seed=1)
    values = np.concatenate([run["noise"], run["other"], other_seed["noise"]])
    assert len(np.unique(values)) == values.size
    assert not np.array_equal(run["index"], other_seed["index"])


def test_a_resumed_run_in_workers_gets_the_same_batches_and_starts_no_back_end():
    whole, resumed = collect(), collect(start=2, workers=2)
    for name in ("index", "step", "noise"):
        np.testing.assert_array_equal(resumed[name], whole[name][2:])
    assert not resumed["back_end"].any()


def test_a_script_needs_no_guard_and_its_workers_outlast_sigterm(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import signal, numpy, ctxaug_jax\n"
        "def example(draw):\n"
        "    signal.raise_signal(signal.SIGTERM)\n"
        "    return numpy.int32(draw.step)\n"
        "print('started')\n"
        "batches = ctxaug_jax.load_batches(example, 5, batch_size=1, steps=3, workers=2)\n"
        "print([int(batch[0]) for batch in batches], __file__)\n"
    )
    shown = subprocess.check_output([sys.executable, script], text=True, timeout=120)
    assert shown == f"started\n[0, 1, 2] {script}\n"


def test_the_shares_of_the_hosts_make_up_the_batch():
    shares = [collect(host=host, hosts=2)["noise"] for host in range(2)]
    np.testing.assert_array_equal(np.concatenate(shares, axis=1), collect()["noise"])


def test_a_batch_that_hosts_cannot_share_is_refused():
    with pytest.raises(CtxaugError, match="batch of 4 can't be shared equally by 3"):
        collect(hosts=3)


def test_a_users_error_in_a_worker_arrives_as_it_was_raised():
    def broken(draw):
        raise CtxaugError("a.jpg is cut short.")

    with pytest.raises(CtxaugError) as caught:
        next(load_batches(broken, 3, batch_size=1, steps=1, workers=1))
    assert str(caught.value) == "a.jpg is cut short."


def test_a_worker_that_is_killed_gives_a_message_and_no_hang():
    def killed(draw):
        os.kill(os.getpid(), signal.SIGKILL)

    with pytest.raises(CtxaugError, match="A loader process died"):
        next(load_batches(killed, 3, batch_size=1, steps=1, workers=1))
