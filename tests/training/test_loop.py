import errno
import json
import logging
import os
import resource
import shutil
import signal
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import orbax.checkpoint as ocp
import pytest

from ctxaug_jax import Checkpoints, CtxaugError
from ctxaug_jax.runs.folder import open_run
from ctxaug_jax.training.loop import EarlyStopping, train
from ctxaug_jax.training.step import Aux, create_state, make_step

OPTIMIZER = optax.adam(0.1)


def noisy_line(variables, batch, key):
    line = variables["params"]
    noise = 0.01 * jax.random.normal(key, batch["x"].shape)
    return jnp.mean((line["slope"] * batch["x"] + line["offset"] + noise - batch["y"]) ** 2), Aux(
        {}
    )


def batches_of(size=8, stop_at=None, nan_at=None):
    def batches(start):
        for step in range(start, 10_000):
            if step == stop_at:
                raise KeyboardInterrupt
            x = np.random.default_rng(step).normal(size=size).astype(np.float32)
            yield {"x": x, "y": 3 * x + (np.nan if step == nan_at else 1)}

    return batches


def fit(batches, steps, folder=None, **options):
    line = {"params": {"slope": np.float32(0), "offset": np.float32(0)}}
    arguments = make_step(noisy_line, OPTIMIZER), create_state(line, OPTIMIZER), batches
    if folder is None:
        return train(*arguments, steps=steps, **options)
    with open_run(folder, {}) as run:
        return train(*arguments, steps=steps, run=run, checkpoint_seconds=0.0, **options)


def as_bytes(state):
    return [np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(state)]


def logged(folder):
    return [json.loads(row) for row in (folder / "metrics.jsonl").read_text().splitlines()]


def test_it_finds_the_line_on_all_devices():
    state = fit(batches_of(), 200)
    assert float(state.params["slope"]) == pytest.approx(3, abs=0.02)
    assert float(state.params["offset"]) == pytest.approx(1, abs=0.02)
    assert len(state.params["slope"].devices()) == jax.device_count() == 2


def test_a_resumed_run_equals_an_unbroken_one(tmp_path, caplog):
    with pytest.raises(KeyboardInterrupt):
        fit(batches_of(stop_at=3), 5, tmp_path, log_every=1)
    with (tmp_path / "metrics.jsonl").open("a") as file:
        file.write('{"step": 4, "loss": 1}\n{"step": 5, "lo')
    with caplog.at_level(logging.INFO, "ctxaug_jax"):
        resumed = fit(batches_of(), 5, tmp_path, log_every=1)
    assert "Resumed from step 3 of 5" in caplog.text
    assert as_bytes(resumed) == as_bytes(fit(batches_of(), 5))
    assert [row["step"] for row in logged(tmp_path)] == [1, 2, 3, 4, 5]
    assert as_bytes(fit(batches_of(stop_at=5), 5, tmp_path)) == as_bytes(resumed)


def test_a_full_disk_is_named_and_the_run_goes_on_from_the_last_checkpoint(tmp_path):
    fit(batches_of(), 3, tmp_path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def filling(start):
        resource.setrlimit(resource.RLIMIT_FSIZE, (200, limits[1]))
        return batches_of()(start)

    try:
        with pytest.raises(OSError, match="Is the disk full"):
            fit(filling, 6, tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (tmp_path / "checkpoints" / "3").is_dir()
    assert as_bytes(fit(batches_of(), 6, tmp_path)) == as_bytes(fit(batches_of(), 6))


def test_brackets_in_the_path_do_not_keep_a_run_from_resuming(tmp_path):
    fit(batches_of(), 2, tmp_path / "run [1]")
    assert int(fit(batches_of(stop_at=0), 3, tmp_path / "run [1]").step) == 3


def test_a_half_written_checkpoint_is_passed_over_and_cleared(tmp_path):
    fit(batches_of(), 3, tmp_path)
    half = shutil.copytree(tmp_path / "checkpoints" / "2", tmp_path / "checkpoints" / "9")
    (half / "commit_success.txt").unlink()
    assert as_bytes(fit(batches_of(), 6, tmp_path)) == as_bytes(fit(batches_of(), 6))
    assert not half.exists()


def test_a_damaged_checkpoint_gives_way_to_the_one_before(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        fit(batches_of(stop_at=2), 3, tmp_path)
    for path in (tmp_path / "checkpoints/2").rglob("*"):
        if path.is_file() and "METADATA" not in path.name:
            path.write_bytes(path.read_bytes()[:9])
    assert as_bytes(fit(batches_of(), 3, tmp_path)) == as_bytes(fit(batches_of(), 3))


@pytest.mark.parametrize("fault", [OSError("Stale file handle"), MemoryError()])
def test_a_read_that_fails_deletes_nothing(tmp_path, monkeypatch, fault):
    like, restore = {"w": np.zeros(2)}, ocp.CheckpointManager.restore
    with Checkpoints(tmp_path) as checkpoints:
        for step in (1, 2):
            checkpoints.save(step, {"w": np.full(2, float(step))})

    def failing(manager, step, **options):
        if step == 2:
            raise fault
        return restore(manager, step, **options)

    with monkeypatch.context() as patch, Checkpoints(tmp_path) as checkpoints:
        patch.setattr(ocp.CheckpointManager, "restore", failing)
        if isinstance(fault, MemoryError):
            with pytest.raises(MemoryError):
                checkpoints.restore(like)
        else:
            assert checkpoints.restore(like)[0] == 1
    with Checkpoints(tmp_path) as checkpoints:
        step, tree = checkpoints.restore(like)
    assert (step, tree["w"].tolist()) == (2, [2, 2])


def test_arrays_are_restored_by_name_and_not_by_place(tmp_path):
    with Checkpoints(tmp_path) as checkpoints:
        checkpoints.save(1, {"mean": np.zeros(2), "var": np.ones(2)})
    with Checkpoints(tmp_path) as checkpoints, pytest.raises(CtxaugError, match="Nothing was"):
        checkpoints.restore({"bias": np.zeros(2), "mean": np.ones(2)})


def test_a_run_resumes_where_folders_cannot_be_renamed_or_files_locked(tmp_path, monkeypatch):
    def files_only(move):
        def moved(source, target, **options):
            if Path(source).is_dir():
                raise OSError(errno.EMFILE, "Too many open files")  # as gcsfuse says it
            move(source, target, **options)

        return moved

    def no_flock(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    for name in ("rename", "replace"):
        monkeypatch.setattr(os, name, files_only(getattr(os, name)))
    monkeypatch.setattr("fcntl.flock", no_flock)
    fit(batches_of(), 2, tmp_path)
    (tmp_path / ".lock").write_text("1\nanother-host\n")  # what a killed job leaves
    assert int(fit(batches_of(stop_at=0), 3, tmp_path).step) == 3


def test_sigterm_saves_the_step_that_it_came_in_and_exits(tmp_path):
    line = {"params": {"slope": np.float32(0), "offset": np.float32(0)}}
    arguments = make_step(noisy_line, OPTIMIZER), create_state(line, OPTIMIZER), batches_of()
    preempt = {3: lambda *_: signal.raise_signal(signal.SIGTERM)}
    before = signal.getsignal(signal.SIGTERM)
    with open_run(tmp_path, {}) as run, pytest.raises(SystemExit, match="143"):
        train(*arguments, steps=5, run=run, callbacks=preempt)
    assert signal.getsignal(signal.SIGTERM) == before
    assert [path.name for path in (tmp_path / "checkpoints").iterdir()] == ["3"]
    assert as_bytes(fit(batches_of(stop_at=2), 5, tmp_path)) == as_bytes(fit(batches_of(), 5))


def test_a_non_finite_loss_stops_the_run_and_keeps_the_last_good_checkpoint(tmp_path):
    with pytest.raises(CtxaugError, match="not finite at step 3"):
        fit(batches_of(nan_at=2), 4, tmp_path)
    assert max(path.name for path in (tmp_path / "checkpoints").iterdir()) == "2"
    assert as_bytes(fit(batches_of(), 4, tmp_path)) == as_bytes(fit(batches_of(), 4))


def test_early_stopping_returns_the_best_state_also_across_a_resume(tmp_path):
    stopping = EarlyStopping(lambda state: abs(int(state.step) - 4.0), every=2, patience=2)
    with pytest.raises(KeyboardInterrupt):
        fit(batches_of(stop_at=7), 100, tmp_path, early_stopping=stopping)
    best = fit(batches_of(), 100, tmp_path, early_stopping=stopping)
    assert as_bytes(best) == as_bytes(fit(batches_of(), 4))
    losses = {row["step"]: row["held_out_loss"] for row in logged(tmp_path) if "loss" not in row}
    assert losses == {2: 2, 4: 0, 6: 2, 8: 4}


def test_a_batch_that_the_devices_cannot_share_is_explained():
    with pytest.raises(CtxaugError, match="batch of 3 can't be split among 2 devices"):
        fit(batches_of(size=3), 1)


def test_the_wait_for_a_slow_loader_is_logged(tmp_path):
    def slow(start):
        for batch in batches_of()(start):
            time.sleep(0.2)
            yield batch

    fit(slow, 2, tmp_path, log_every=2)
    [row] = logged(tmp_path)
    assert row["data_wait"] * 2 * row["seconds_per_step"] > 0.19
    assert row["data_wait"] <= 1
