"""Time this project and its peers side by side, on the same work.

    python scripts/benchmark.py [--data DATA] [--split SPLIT] [--rows placement ...] [--json]

Each side of a row runs in a process of its own. After a warm-up they take turns, so that a change
in the machine's speed hits both. Peers are installed into their own environment on first use.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import venv
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import platformdirs
import tyro

import ctxaug_jax as ca
from ctxaug_jax.scenes.landscapes import make_scenes

ROOT = Path(__file__).resolve().parents[1]
PEER_REQUIREMENTS = ROOT / "scripts" / "baselines" / "requirements.txt"

# Peers and the hub client would otherwise report their use, or look for updates.
QUIET = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "NO_ALBUMENTATIONS_UPDATE": "1",
    "ALBUMENTATIONS_NO_TELEMETRY": "1",
    "ALBUMENTATIONS_OFFLINE": "1",
}
# Or else JAX would take three quarters of a GPU's memory before its peer starts.
SHARING = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}


@dataclass(frozen=True)
class Row:
    """A kind of work, and who does it.

    Attributes:
        work: In words.
        ours: `module:function` in `benchmarks/`.
        peers: Likewise, in `baselines/`. A PyTorch one runs once in each mode that suits it.
    """

    work: str
    ours: str
    peers: tuple[str, ...]


ROWS = {
    "placement": Row(
        "Score 200 boxes in an image, default model against the paper's method",
        "context_ours:tiles",
        ("context_torch:crops",),
    ),
    "paste": Row(
        "Paste two objects into a decoded image and update its labels",
        "paste_ours:paste",
        ("paste_peers:albumentations_paste", "paste_peers:cap_paste"),
    ),
    "folder": Row(
        "Augment a COCO folder into another, with random placement",
        "paste_ours:folder",
        ("paste_peers:albumentations_folder",),
    ),
    "loader": Row(
        "From JPEG to a pasted, augmented training sample of 300 x 300, on one core",
        "loader_ours:loader",
        ("loader_peers:albumentations_loader",),
    ),
    "crop_scoring": Row(
        "Score 200 boxes in an image, the paper's method on both sides",
        "context_ours:crops",
        ("context_torch:crops",),
    ),
    "context_step": Row(
        "Train the paper's context model for a step: 4 crops on a CPU, 32 on an accelerator",
        "context_ours:step",
        ("context_torch:step",),
    ),
    "detector_step": Row(
        "Train the default detector for a step of 16 images",
        "detector_ours:step",
        ("detector_torch:step",),
    ),
    "detect": Row(
        "Run the default detector and NMS on an image, in batches of 8",
        "detector_ours:detect",
        ("detector_torch:detect",),
    ),
    "gan_step": Row(
        "Update the GAN's generator and its critic, on 16 images of 64 x 64",
        "gan_ours:step",
        ("gan_torch:step",),
    ),
}


class Worker:
    """A running `scripts.benchmarks.worker`."""

    def __init__(self, name: str, process: subprocess.Popen[str]) -> None:
        self.name, self._process = name, process
        self.warm_up = self._answer()
        self.turns: list[dict[str, float]] = []

    def _answer(self) -> dict[str, Any]:
        assert self._process.stdout
        if not (line := self._process.stdout.readline()):
            sys.exit(f"{self.name} failed; see above.")
        return json.loads(line)

    def take_turn(self) -> None:
        time.sleep(0.3)  # OpenMP's threads spin for a while after a turn.
        print(file=self._process.stdin, flush=True)
        self.turns.append(self._answer())

    def summary(self) -> dict[str, Any]:
        times = [1000 * turn["seconds"] for turn in self.turns]
        return {
            "side": self.name,
            "median_ms": statistics.median(times),
            "range_ms": [min(times), max(times)],
            "peak_mb": self.turns[-1]["peak_mb"],
            **self.warm_up,
        }


@contextmanager
def start(python: Path, name: str, inputs: Path) -> Iterator[Worker]:
    command = [python, "-m", "scripts.benchmarks.worker", name, inputs]
    pipe, env = subprocess.PIPE, os.environ | QUIET | SHARING
    with subprocess.Popen(
        command, cwd=ROOT, env=env, stdin=pipe, stdout=pipe, text=True
    ) as process:
        yield Worker(name, process)


@cache
def torch_modes(peer_python: Path) -> list[str]:
    question = "from scripts.baselines.torch_tools import modes_here; print(*modes_here())"
    return subprocess.check_output([peer_python, "-c", question], cwd=ROOT, text=True).split()


def measure(name: str, peer_python: Path, inputs: Path, turns: int) -> dict[str, Any]:
    row = ROWS[name]
    modes = torch_modes(peer_python) if "_torch:" in row.peers[0] else []
    names = [f"{peer}:{mode}" for peer in row.peers for mode in modes] or row.peers
    sides = [(Path(sys.executable), row.ours), *((peer_python, peer) for peer in names)]
    with ExitStack() as stack:
        workers = [stack.enter_context(start(*side, inputs)) for side in sides]
        for _ in range(turns):
            for worker in workers:
                worker.take_turn()
    ours, *peers = (worker.summary() for worker in workers)
    for peer in peers:
        peer["ratio"] = peer["median_ms"] / ours["median_ms"]
    ratio = min(peer["ratio"] for peer in peers)
    return {"name": name, "work": row.work, "ratio": ratio, "ours": ours, "peers": peers}


def show(result: dict[str, Any]) -> None:
    print(f"{result['name']}: {result['ratio']:.2f}x the fastest peer. {result['work']}.")
    for side in (result["ours"], *result["peers"]):
        low, high = side["range_ms"]
        ratio = f"{side['ratio']:.2f}x" if "ratio" in side else ""
        print(
            f"  {side['side']:<36}{ratio:>8}{side['median_ms']:>10.2f} ms "
            f"({low:.2f} to {high:.2f}), "
            f"warm-up {side['warm_up_seconds']:.1f} s, peak {side['peak_mb']:.0f} MB. "
            f"{side['note']}",
            flush=True,
        )


def install_peers() -> Path:
    """Some peers are AGPL, and PyTorch is large, so they never share the project's environment."""
    folder = platformdirs.user_cache_path("ctxaug") / "peers"
    if not folder.exists():
        venv.create(folder, with_pip=True)
    python = folder / "bin" / "python"
    install = [python, "-m", "pip", "install", "--quiet", "--requirement", PEER_REQUIREMENTS]
    subprocess.run(install, check=True, stdout=sys.stderr)
    return python


def main(
    data: str | None = None,
    split: str | None = None,
    rows: tuple[str, ...] = tuple(ROWS),
    images: int = 100,
    turns: int = 5,
    peer_python: Path | None = None,
    as_json: Annotated[bool, tyro.conf.arg(name="json")] = False,
) -> None:
    """Time this project and its peers side by side.

    Args:
        data: A data set with masks. The default is procedural scenes.
        split: Its split.
        rows: Which rows to run.
        images: How many of the images to use.
        turns: Timed turns for each side.
        peer_python: An interpreter that already has the peers.
        as_json: End with one line of JSON.
    """
    if unknown := set(rows) - set(ROWS):
        sys.exit(f"No row {', '.join(unknown)}. There are {', '.join(ROWS)}.")
    source = ca.load_dataset(data, split).training_split() if data else make_scenes(images)
    peer_python = (peer_python or install_peers()).absolute()
    results = []
    with tempfile.TemporaryDirectory() as folder:
        inputs = Path(folder) / "inputs"
        ca.save_dataset(source.subset(range(min(images, len(source)))), inputs, "coco")
        for name in rows:
            results.append(measure(name, peer_python, inputs, turns))
            show(results[-1])
    if as_json:
        print(json.dumps(results))


if __name__ == "__main__":
    tyro.cli(main)
