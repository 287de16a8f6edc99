"""Running `ctxaug` in processes of its own."""

import json
import os
import socket
import subprocess
import sys

PROGRAM = sys.executable, "-m", "ctxaug_jax"


def spawn(*command, devices=1):
    return subprocess.Popen(
        [*PROGRAM, *map(str, command)],
        env=os.environ | {"JAX_NUM_CPU_DEVICES": str(devices)},
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process):
    _, errors = process.communicate(timeout=600)
    assert process.returncode == 0, errors
    return errors


def two_hosts():
    """The flags of two processes that find each other on loopback."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    flags = "--hosts.coordinator", address, "--hosts.count", "2", "--hosts.index"
    return [(*flags, index) for index in "01"]


def logged(out, name="loss"):
    rows = map(json.loads, (out / "metrics.jsonl").read_text().splitlines())
    return [row[name] for row in rows if name in row]
