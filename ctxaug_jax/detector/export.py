"""A detector as one StableHLO program with its weights, which runs without this package."""

import json
from functools import partial
from pathlib import Path

import jax
import numpy as np

from ctxaug_jax.detector.model import Detector, find_objects
from ctxaug_jax.networks.backend import precision, target_platform
from ctxaug_jax.storage.output import staged_folder

PROGRAM, ABOUT = "detector.jax", "detector.json"
_PLATFORMS = ("cpu", "cuda", "rocm", "tpu")


def export_detector(detector: Detector, out: str | Path, *inputs: str | Path) -> None:
    """Write the network and NMS in float32 for `jax.export.deserialize`, and a JSON of the classes.

    The program maps any number of square uint8 RGB images to `boxes` in fractions, `scores` and
    `labels`.

    Args:
        detector: What to export.
        out: A new or empty folder, or an earlier output.
        inputs: Folders that the output must keep out of.
    """
    size = detector.network.settings.input_size
    images = jax.ShapeDtypeStruct((*jax.export.symbolic_shape("batch"), size, size, 3), np.uint8)
    detect = partial(find_objects, detector.network, detector.variables)
    with staged_folder(out, inputs) as folder:
        # Plain convolutions, which every runtime knows, and not the CPU's Winograd products.
        with target_platform("cuda"), precision("float32"):
            program = jax.jit(lambda batch: detect(batch)._asdict())
            exported = jax.export.export(program, platforms=_PLATFORMS)(images)
        (folder / PROGRAM).write_bytes(exported.serialize())
        about = {"classes": detector.classes, "category_ids": detector.category_ids, "size": size}
        if detector.pixel_range:
            about["pixel_range"] = json.loads(detector.pixel_range.to_json())
        (folder / ABOUT).write_bytes(json.dumps(about, indent=2, ensure_ascii=False).encode())
