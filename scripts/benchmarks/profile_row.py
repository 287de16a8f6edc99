"""Show where our side of a benchmark row spends its time.

    taskset -c 0 python -m scripts.benchmarks.profile_row ROW COCO_FOLDER

Run it on one core: the times of operations that overlap would be counted twice.
"""

import cProfile
import importlib
import pstats
import re
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import jax
import tyro

from scripts.benchmark import ROWS

# XLA's names for what it hands to its libraries. These include the sums of normalisation layers.
PRODUCTS = re.compile("ynn_fusion|dot|convolution")


def profile_xla(turn: Callable[[], int]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder):
            items = turn()
        trace = jax.profiler.ProfileData.from_file(str(next(Path(folder).rglob("*.xplane.pb"))))
    times: Counter[str] = Counter()
    for event in (one for plane in trace.planes for line in plane.lines for one in line.events):
        if "hlo_op" in dict(event.stats) and not event.name.startswith("while"):
            kind = "products" if PRODUCTS.match(event.name) else event.name.partition(".")[0]
            times[kind] += event.duration_ns / 1e6 / items
    for kind, time in times.most_common(8):
        print(f"{time:9.1f} ms {time / times.total():5.0%}  {kind}")


def main(row: str, inputs: Path, /) -> None:
    """Profile one turn of a row, after one to warm up.

    Args:
        row: As for the benchmark.
        inputs: A COCO folder with masks, as `ctxaug convert --format coco` writes it.
    """
    module, function = ROWS[row].ours.split(":")
    note, turn = getattr(importlib.import_module(f"scripts.benchmarks.{module}"), function)(inputs)
    turn()
    if note.startswith("JAX"):
        profile_xla(turn)
    else:
        with cProfile.Profile() as profile:
            turn()
        pstats.Stats(profile).strip_dirs().sort_stats("tottime").print_stats(20)


if __name__ == "__main__":
    tyro.cli(main)
