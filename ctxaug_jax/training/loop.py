"""The training loop, for any model that has a pure step function."""

import logging
import math
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, nullcontext
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils
from jaxtyping import Array, Bool

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.runs.folder import Run
from ctxaug_jax.runtime.progress import progress_bar
from ctxaug_jax.training.distributed import wait_for_hosts
from ctxaug_jax.training.mesh import jit_step, make_mesh, replicate, shard
from ctxaug_jax.training.preemption import deferred_sigterm
from ctxaug_jax.training.step import Batch, Metrics

log = logging.getLogger(__name__)

type Step[State] = Callable[[State, Batch, Array], tuple[State, Metrics]]

# Hosts must agree on when to save, and asking each other at every step would slow them.
_STEPS_BETWEEN_HOST_SYNCS = 10


@dataclass(frozen=True)
class EarlyStopping:
    """Keep the state with the lowest held-out loss, and stop once that no longer falls.

    Attributes:
        loss: The held-out loss of a state. It must be the same on every host.
        every: Steps between measurements. The last step is always measured.
        patience: Stop after this many measurements in a row bring no new best.
    """

    loss: Callable[[Any], float]
    every: int
    patience: int

    def update(
        self, best: dict[str, Any], state: Any, step: int, run: Run | None
    ) -> dict[str, Any]:
        """The record of the best state, after measuring this one."""
        loss = self.loss(state)
        if run:
            run.log({"step": step, "held_out_loss": loss})
        if np.float32(loss) < float(best["loss"]):
            return _best(state, loss, step)
        return best

    def is_over(self, best: dict[str, Any], step: int) -> bool:
        return step - int(best["step"]) >= self.every * self.patience


def _best(state: Any, loss: float, step: int) -> dict[str, Any]:
    """A copy, since the next step takes over the buffers of `state`."""
    best = {"state": state, "loss": np.float32(loss), "step": np.int32(step)}
    return replicate(best, make_mesh())


class _MetricsAverager:
    """Checks each step's metrics and logs their means, one step late so the devices stay busy."""

    def __init__(self, run: Run | None, every: int) -> None:
        self._run, self._every = run, every
        self._pending: tuple[int, Metrics] | None = None
        self._window: list[dict[str, float]] = []
        self._opened, self._data_wait = time.monotonic(), 0.0
        self.loss = math.nan

    def fetch(self, stream: Iterator[Batch]) -> Batch:
        """The next batch. The whole wait counts if the devices ran out of work during it."""
        started, batch = time.monotonic(), next(stream)
        last: Any = self._pending and self._pending[1]["loss"]
        if last is None or last.is_ready():
            self._data_wait += time.monotonic() - started
        return batch

    def add(self, step: int, metrics: Metrics) -> None:
        self.drain()
        self._pending = step, metrics

    def drain(self, flush: bool = False) -> None:
        if self._pending is None:
            return
        (step, metrics), self._pending = self._pending, None
        row = {name: float(value) for name, value in metrics.items()}
        self.loss = row["loss"]
        _check_finite(math.isfinite(self.loss), step, self._run)
        self._window.append(row)
        if flush or step % self._every == 0:
            means = {name: float(np.mean([seen[name] for seen in self._window])) for name in row}
            seconds = time.monotonic() - self._opened
            means["seconds_per_step"] = round(seconds / len(self._window), 4)
            means["data_wait"] = round(self._data_wait / max(seconds, 1e-9), 4)
            if self._run:
                self._run.log({"step": step, **means})
            self._window, self._opened, self._data_wait = [], time.monotonic(), 0.0


def _check_finite(finite: bool, step: int, run: Run | None) -> None:
    if not finite:
        kept = f" The last good checkpoint, if any, is kept in {run.folder}." if run else ""
        raise CtxaugError(
            f"Training diverged: the loss or the weights are not finite at step {step}. "
            f"Try a lower learning rate.{kept}"
        )


@jax.jit
def _all_finite(tree: Any) -> Bool[Array, ""]:
    return jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)]).all()


def _sync_flags(deadline: float, preempted: threading.Event, step: int) -> tuple[bool, bool]:
    """Whether a checkpoint is due and whether to stop, alike on all hosts. One host is enough."""
    flags = np.array([time.monotonic() >= deadline, preempted.is_set()])
    if jax.process_count() > 1:
        if step % _STEPS_BETWEEN_HOST_SYNCS:
            return False, False
        flags = multihost_utils.process_allgather(flags).any(axis=0)
    due, stop = flags.tolist()
    if stop:
        preempted.set()
    return due, stop


def _open_checkpoints(run: Run | None, stack: ExitStack) -> tuple[Any, threading.Event]:
    """The run's `Checkpoints`, if it keeps any, and an event that SIGTERM then sets."""
    if not (run and run.checkpoints):
        return None, threading.Event()
    from ctxaug_jax.runs.checkpoints import Checkpoints  # Orbax is slow to import.

    preempted = stack.enter_context(deferred_sigterm())
    return stack.enter_context(Checkpoints(run.folder / "checkpoints")), preempted


def _on_devices(batches: Iterable[Batch]) -> Generator[Batch]:
    mesh = make_mesh()
    yield from (shard(batch, mesh) for batch in batches)


def train[State](
    step: Step[State] | Mapping[int, Step[State]],
    state: State,
    batches: Callable[[int], Iterable[Batch]],
    *,
    steps: int,
    seed: int = 0,
    run: Run | None = None,
    early_stopping: EarlyStopping | None = None,
    callbacks: Mapping[int, Callable[[State, int], None]] | None = None,
    checkpoint_seconds: float = 45.0,
    log_every: int = 10,
    description: str = "Training",
) -> State:
    """Train on all devices of all hosts, and return the last state, or with stopping the best.

    On a CPU, a resumed run ends with the same bytes as an unbroken one. If the run has checkpoints,
    SIGTERM on any host saves one and raises `SystemExit` on all.

    Args:
        step: `step(state, batch, key) -> (state, metrics)`, where the metrics include `loss`.
            For a run in phases, each phase's function by the number of steps before it.
        state: Any pytree of arrays, the same on every host. It is copied, not consumed.
        batches: Given the number of steps already done, this host's part of each later batch.
        steps: The length of the whole run.
        seed: The seed of the key that `step` gets.
        run: Where to save checkpoints and metrics, and resume from. `None` saves nothing.
        early_stopping: When to stop before `steps`.
        callbacks: By a number of steps, what to call with the state and that number once they are
            done. It must not keep the state, whose buffers the next step takes over.
        checkpoint_seconds: The time between checkpoints.
        log_every: The number of steps that each row of metrics averages.
        description: The label of the progress bar.
    """
    wait_for_hosts()
    mesh = make_mesh()
    phases = {
        start: jit_step(function, mesh)
        for start, function in (step if isinstance(step, Mapping) else {0: step}).items()
    }
    callbacks = callbacks or {}
    state, key = replicate(state, mesh), jax.random.key(seed)
    best = _best(state, math.inf, 0) if early_stopping else {}
    done, meter = 0, _MetricsAverager(run, log_every)
    with ExitStack() as stack:
        checkpoints, preempted = _open_checkpoints(run, stack)
        if run and checkpoints:
            done, (state, best) = checkpoints.restore((state, best))
            if done:
                log.info("Resumed from step %d of %d in %s.", done, steps, run.folder)
        stack.enter_context(run.logging_after(done) if run else nullcontext())

        def is_over() -> bool:
            return done >= steps or bool(early_stopping and early_stopping.is_over(best, done))

        bar = stack.enter_context(progress_bar())
        task = bar.add_task(description, total=steps, completed=done)
        stream = stack.enter_context(closing(_on_devices(() if is_over() else batches(done))))
        deadline, stop = time.monotonic() + checkpoint_seconds, False
        while not (is_over() or stop):
            compiled = phases[max(start for start in phases if start <= done)]
            # Dispatch doesn't wait, so the next batch reaches the devices while this one runs.
            state, metrics = compiled(state, meter.fetch(stream), key)
            done += 1
            meter.add(done, metrics)
            if done in phases or done in callbacks:
                meter.drain(flush=True)
            if done in callbacks:
                callbacks[done](state, done)
            if early_stopping and (done % early_stopping.every == 0 or done == steps):
                meter.drain(flush=True)
                best = early_stopping.update(best, state, done, run)
            due, stop = _sync_flags(deadline, preempted, done) if run else (False, False)
            if is_over() or stop or due:
                deadline = time.monotonic() + checkpoint_seconds
                meter.drain(flush=is_over() or stop)
                _check_finite(bool(_all_finite(state)), done, run)
                if run and checkpoints:
                    run.flush()
                    checkpoints.save(done, (state, best))
            bar.update(task, completed=done, description=f"{description}, loss {meter.loss:.3f}")
    return best["state"] if early_stopping else state
