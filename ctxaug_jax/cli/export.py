"""`ctxaug export`."""

from pathlib import Path

from ctxaug_jax.detector.export import ABOUT, PROGRAM, export_detector
from ctxaug_jax.detector.model import load_detector
from ctxaug_jax.storage.buckets import ModelFolder


def run(model: ModelFolder, /, *, out: Path) -> None:
    """Write a detector as a StableHLO program, which needs JAX alone to run.

    Args:
        model: A folder from train-detector.
        out: A new or empty folder, or an earlier output.
    """
    export_detector(load_detector(model), out, model)
    print(f"Wrote {out / PROGRAM}. Its classes and input size are in {out / ABOUT}.")
