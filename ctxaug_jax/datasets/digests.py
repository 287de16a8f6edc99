"""Hashes of a job's inputs, which tell whether stored work is for the same job.

Files count by their content, so they may be moved.
"""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np

from ctxaug_jax.core.sample import FLAGS, Record
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.datasets.images.files import fingerprint
from ctxaug_jax.runtime.parallel import thread_map
from ctxaug_jax.storage.buckets import any_path


def digest_of(*values: Any) -> str:
    """A hash of arrays, and of what JSON can hold."""
    text = json.dumps(values, default=lambda array: hashlib.sha256(array.tobytes()).hexdigest())
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def describe_data(data: Dataset) -> dict[str, Any]:
    """A data set's part of a run's identity."""
    labels = hashlib.sha256()
    for record in data.records:
        labels.update(record.boxes.tobytes() + record.labels.tobytes() + record.crowd.tobytes())
    images = "".join(thread_map(fingerprint, [record.file for record in data.records]))
    return {
        "images": len(data),
        "classes": data.classes,
        "labels_digest": labels.hexdigest()[:16],
        "pixels_digest": hashlib.sha256(images.encode()).hexdigest()[:16],
    }


def describe_masks(data: Dataset) -> str:
    """The part of a run's identity that matters only to pasting."""

    def digest(record: Record) -> bytes:
        masks = b"|".join(mask.content() if mask else b"" for mask in record.masks)
        flags = np.stack([getattr(record, name) for name in FLAGS])
        return hashlib.sha256(masks + flags.tobytes()).digest()

    return hashlib.sha256(b"".join(thread_map(digest, data.records))).hexdigest()[:16]


def describe_files(path: str | Path) -> str:
    """A file's or a folder's part of a run's identity."""
    digest, path = hashlib.sha256(), any_path(path)
    for file in sorted([path, *path.glob("[!.]*"), *path.glob("[!.]*/[!.]*")]):
        if file.exists() and not file.is_dir():
            digest.update(file.read_bytes())
    return f"files with digest {digest.hexdigest()[:16]}"
