"""What the timing scripts share."""

import subprocess
import sys
from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import ctxaug_jax as ca
from ctxaug_jax.datasets.images.files import EncodedImage

# A process starts with its parent's peak memory, so a small one stands between.
_METER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


class Cost(NamedTuple):
    """Wall time, CPU time, and the peak memory of the largest process."""

    seconds: float
    cpu_seconds: float
    gigabytes: float


def measure(arguments: Sequence[str], folder: Path) -> Cost:
    """Run `ctxaug` in a folder."""
    command = [sys.executable, "-c", _METER, sys.executable, "-m", "ctxaug_jax", *arguments]
    seconds, cpu_seconds, peak = map(float, subprocess.check_output(command, cwd=folder).split())
    return Cost(seconds, cpu_seconds, peak / (1e9 if sys.platform == "darwin" else 1e9 / 1024))


def repeated(data: ca.Dataset, count: int) -> ca.Dataset:
    """That many images: the data's first ones, and after its last the same again."""
    files = [(one, one.file.read_bytes()) for one in data.records[:count]]
    records = [
        replace(one, id=str(n), file=EncodedImage(content, f"{n}_{one.file.name}"))
        for n, (one, content) in zip(range(count), cycle(files))
    ]
    return ca.Dataset(records=records, classes=data.classes)
