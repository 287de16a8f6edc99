"""A run's metrics, as `metrics.jsonl` and as TensorBoard's events."""

import json
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ctxaug_jax.storage.buckets import AnyPath, in_bucket
from ctxaug_jax.storage.output import write_atomically

_ROWS, _EVENTS = "metrics.jsonl", "tensorboard"
# An object in a bucket can't be appended to, nor written more than once a second.
_UPLOAD_SECONDS = 30

Row = Mapping[str, float]


class MetricsLog:
    """Rows of numbers, each with its `step`."""

    def __init__(self, folder: AnyPath) -> None:
        self._folder, self._path = folder, folder / _ROWS
        self._writer: Any = None
        self._first_step: int | None = None
        self._unwritten, self._written_at = "", time.monotonic()

    def add(self, row: Row) -> None:
        self._unwritten += json.dumps(row) + "\n"
        if not in_bucket(self._path) or time.monotonic() - self._written_at > _UPLOAD_SECONDS:
            self.flush()
        if self._writer is None:
            from tensorboardX import SummaryWriter  # slow to import

            events = str(self._folder / _EVENTS)
            self._writer = SummaryWriter(events, purge_step=self._first_step, flush_secs=30)
        for name in row.keys() - {"step"}:
            self._writer.add_scalar(name, row[name], row["step"])

    def rows(self) -> list[dict[str, float]]:
        *whole, _ = (self._stored() + self._unwritten).split("\n")
        return list(map(json.loads, whole))

    def forget_after(self, step: int) -> None:
        """Drop the rows of steps that are about to be run again, and any half-written one."""
        if self._path.exists():
            kept = "".join(json.dumps(row) + "\n" for row in self.rows() if row["step"] <= step)
            write_atomically(self._path, kept.encode())
            self._first_step = step + 1

    def flush(self) -> None:
        if self._unwritten and in_bucket(self._path):
            write_atomically(self._path, (self._stored() + self._unwritten).encode())
        elif self._unwritten:
            with self._path.open("a", encoding="utf-8") as file:
                file.write(self._unwritten)
        self._unwritten, self._written_at = "", time.monotonic()

    def close(self) -> None:
        self.flush()
        if self._writer:
            self._writer.close()
            self._writer = None

    def _stored(self) -> str:
        with suppress(FileNotFoundError):
            return self._path.read_bytes().decode()
        return ""
