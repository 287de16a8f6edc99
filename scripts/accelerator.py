"""Check and measure a GPU or TPU: the tests that depend on it, the benchmark, the paper's detector.

    python scripts/accelerator.py DATA --split SPLIT --out DIR --peer-python PYTHON

It uses no network. Each result is saved as it comes, and the same command goes on after a stop.
"""

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import tyro
from benchmark import QUIET, ROWS

from ctxaug_jax.storage.output import write_atomically

ROOT = Path(__file__).resolve().parents[1]
CTXAUG = sys.executable, "-m", "ctxaug_jax"
OFFLINE = {"HF_HUB_OFFLINE": "1", "CTXAUG_TEST_ANY_DEVICE": "1", **QUIET}


def run_stage(name: str, command: list[object], out: Path) -> bool:
    """Run a command unless it has succeeded before, keeping its output and how it ended."""
    record, log = out / f"{name}.json", out / f"{name}.log"
    words = list(map(str, command))
    before = json.loads(record.read_bytes()) if record.exists() else {}
    if before.get("status") == 0 and before["command"] == words:
        return True
    print(f"{name}: running; see {log}", flush=True)
    started = time.monotonic()
    with log.open("wb") as file:
        env = os.environ | OFFLINE
        status = subprocess.call(words, stdout=file, stderr=subprocess.STDOUT, env=env)
    ending = {"command": words, "status": status, "seconds": round(time.monotonic() - started)}
    write_atomically(record, json.dumps(ending, indent=2).encode())
    print(f"{name}: {'FAILED' if status else 'done'} after {ending['seconds']} s", flush=True)
    return not status


def show_pace(out: Path) -> None:
    for path in sorted(out.glob("detectors/runs/*/*/*/*/detector/metrics.jsonl")):
        rows = [json.loads(row) for row in path.read_bytes().splitlines()]
        pace = statistics.median(row["seconds_per_step"] for row in rows)
        wait = statistics.mean(row["data_wait"] for row in rows[1:] or rows)
        print(f"{path.parents[2].name}: {pace:.3f} s a step, at most {wait:.1%} waiting for data")


def main(
    data: str,
    /,
    *,
    out: Path,
    peer_python: Path,
    split: str | None = None,
    test_split: str | None = None,
    rows: tuple[str, ...] = tuple(ROWS),
    config: Path = ROOT / "configs" / "detector_paper.yaml",
    steps: int | None = None,
    seeds: tuple[int, ...] = (0,),
) -> None:
    """Run every stage, whether or not an earlier one fails.

    Args:
        data: A data set with masks.
        out: Where the logs and the results go.
        peer_python: An interpreter that has `baselines/requirements.txt`.
        split: The split to learn from.
        test_split: The split to score on.
        rows: The benchmark's rows.
        config: The detector's recipe.
        steps: A shorter run of it, for a rehearsal.
        seeds: The seeds of its runs.
    """
    out.mkdir(parents=True, exist_ok=True)
    source = ["--split", split] if split else []
    bench = [sys.executable, ROOT / "scripts" / "benchmark.py", "--data", data, *source, "--json"]
    compare = [*CTXAUG, "compare", data, *source, "--config", config, "--seeds", *seeds]
    compare += ["--test-split", test_split] if test_split else []
    compare += ["--steps", steps] if steps else []
    stages = {
        "devices": [sys.executable, "-c", "import jax; jax.print_environment_info()"],
        "tests": [sys.executable, "-m", "pytest", "-n0", "-m", "device", ROOT / "tests"],
        **{row: [*bench, "--peer-python", peer_python, "--rows", row] for row in rows},
        "detectors": [*compare, "--out", out / "detectors"],
    }
    failed = [name for name, command in stages.items() if not run_stage(name, command, out)]
    show_pace(out)
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}.")


if __name__ == "__main__":
    tyro.cli(main)
