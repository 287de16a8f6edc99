"""Joining the processes of several hosts into one JAX program."""

import itertools

import jax
from pydantic import NonNegativeInt, PositiveInt

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.core.settings import settings
from ctxaug_jax.runtime.process import COMPILATION_CACHE

_WAIT_HOURS = 12
_meetings = itertools.count()


@settings
class Hosts:
    """How this process finds the others. By default it trains alone."""

    auto: bool = False
    """Ask the cluster: a Cloud TPU pod, SLURM, Open MPI or Kubernetes."""
    coordinator: str | None = None
    """Without a cluster: HOST:PORT of process 0."""
    count: PositiveInt | None = None
    """Without a cluster: the number of processes."""
    index: NonNegativeInt | None = None
    """Without a cluster: which of them this is, from 0."""

    def __post_init__(self) -> None:
        if self.coordinator is None and self.count is None and self.index is None:
            return
        if self.auto or self.coordinator is None or self.count is None or self.index is None:
            raise ValueError("hosts: give either auto, or all of coordinator, count and index")
        if self.index >= self.count:
            raise ValueError(f"hosts: of {self.count} processes none has the index {self.index}")
        if not self.coordinator.rpartition(":")[2].isdecimal() or ":" not in self.coordinator:
            raise ValueError(f"hosts: the coordinator must be HOST:PORT, not {self.coordinator!r}")


def join_hosts(hosts: Hosts) -> None:
    """Wait for the other processes. Call it before JAX computes anything."""
    if not (hosts.auto or hosts.coordinator):
        return
    # That service would take SIGTERM for itself, also while nothing is training.
    jax.config.update("jax_enable_preemption_service", False)
    # Only the first host fills a cache. On a disk of its own, it would then skip compilations in
    # which the others wait for it to autotune.
    if jax.config.values["jax_compilation_cache_dir"] == COMPILATION_CACHE:
        jax.config.update("jax_enable_compilation_cache", False)
    try:
        if hosts.auto:
            jax.distributed.initialize()
        elif address := hosts.coordinator:
            # JAX would listen on every interface, even for processes that share a machine.
            local = address.startswith(("localhost:", "127.", "[::1]:"))
            jax.distributed.initialize(
                address,
                hosts.count,
                hosts.index,
                cluster_detection_method="deactivate",
                coordinator_bind_address=address if local else None,
            )
    except (ValueError, RuntimeError) as error:
        raise CtxaugError(f"Can't join the other hosts: {error}") from error


def wait_for_hosts() -> None:
    """Let slower hosts finish downloading and preparing. A collective would give up in minutes."""
    if jax.process_count() > 1:
        from orbax.checkpoint.multihost import get_barrier_sync_fn  # Orbax is slow to import.

        get_barrier_sync_fn()(key=f"ready{next(_meetings)}", timeout_ms=_WAIT_HOURS * 3_600_000)
