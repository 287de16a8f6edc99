"""Runs one side of a row: a timed turn for each line of input, answered with a line of JSON."""

import importlib
import json
import resource
import sys
import time
from pathlib import Path


def main(name: str, inputs: str) -> None:
    answers, sys.stdout = sys.stdout, sys.stderr
    module, function, *mode = name.split(":")
    folder = "benchmarks" if module.endswith("_ours") else "baselines"
    set_up = getattr(importlib.import_module(f"scripts.{folder}.{module}"), function)
    note, turn = set_up(Path(inputs), *mode)

    def timed() -> tuple[float, int]:
        started = time.perf_counter()
        items = turn()
        return time.perf_counter() - started, items

    print(json.dumps({"note": note, "warm_up_seconds": timed()[0]}), file=answers, flush=True)
    for _ in sys.stdin:
        seconds, items = timed()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        peak_mb = peak / (2**20 if sys.platform == "darwin" else 2**10)
        print(
            json.dumps({"seconds": seconds / items, "peak_mb": peak_mb}), file=answers, flush=True
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
