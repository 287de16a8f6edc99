"""A run's identity: all that decides its result, as plain JSON. A run resumes only if it matches.

Files count by their content, so they may be moved. JAX is imported only for networks.
"""

import hashlib
from collections.abc import Mapping
from typing import Any

from ctxaug_jax.core.settings import to_plain
from ctxaug_jax.datasets.digests import describe_files, digest_of
from ctxaug_jax.datasets.unlabelled import list_photos
from ctxaug_jax.paste.cutout_sources import describe_cutouts
from ctxaug_jax.runtime.parallel import thread_map

#: Raise this with any change to the work that `augment` keeps for resuming.
AUGMENT_VERSION = 1
# These change no result, so they may change when a run resumes.
_FREE = {"workers", "checkpoint_seconds", "sheets", "validations", "validation_images"}


def describe_settings(options: Any) -> dict[str, Any]:
    """Those that decide a result, with a digest in the place of each path."""
    identity = {name: value for name, value in to_plain(options).items() if name not in _FREE}
    for name in ("context", "placements", "cutouts"):
        if identity.get(name):
            describe = describe_cutouts if name == "cutouts" else describe_files
            identity[name] = describe(getattr(options, name))
    if identity.get("unlabelled"):
        digests = list(thread_map(describe_files, list_photos(options.unlabelled).values()))
        identity["unlabelled"] = f"{len(digests)} photos with digest {digest_of(digests)}"
    else:
        identity.pop("teacher", None)
    return identity


def run_identity(options: Any, backbone: str | None, inputs: Mapping[str, Any]) -> dict[str, Any]:
    """Of a training run: its settings, its precision, its backbone and its other `inputs`."""
    from ctxaug_jax.networks.backend import describe_precision

    weights = {"backbone_digest": describe_backbone(backbone)} if backbone else {}
    return {**describe_settings(options), "precision": describe_precision(), **weights, **inputs}


def describe_backbone(source: str) -> str:
    from ctxaug_jax.networks.pretrained import read_tensors

    return describe_weights(read_tensors(source)).removeprefix("weights with digest ")


def describe_weights(variables: Any) -> str:
    import jax

    digest = hashlib.sha256()
    for leaf in jax.device_get(jax.tree.leaves(variables)):
        digest.update(leaf.tobytes())
    return f"weights with digest {digest.hexdigest()[:16]}"
