"""Runs that an earlier release started, which the same command still resumes."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from flax.traverse_util import flatten_dict, unflatten_dict

from ctxaug_jax.settings import from_plain, to_plain

logger = logging.getLogger(__name__)

T = TypeVar("T")

# Paste settings that a stored identity may lack, with the values that it amounts to.
_ADDED = {"balance": False, "repeat_rare": False, "exclude": [], "random_share": 0.0}
# What a stored identity may lack, and then can't be checked.
_UNRECORDED = "masks_digest", "backbone_digest", "distractors_digest", "precision"
# What runs got without asking, before the default changed.
_EARLIER_DEFAULTS: dict[tuple[str, ...], Any] = {
    ("paste", "balance"): False,
    ("paste", "repeat_rare"): False,
    ("paste", "blends"): ["none", "gaussian", "linear", "motion"],
    ("paste", "area"): [0.0, 0.4],
    ("paste", "max_hidden"): 0.2,
    ("paste", "min_fill"): 0.65,
    ("placement",): "context",
    ("paste_schedule",): [0.5, 0.5, 0.0],
}


def with_added_settings(identity: Mapping[str, Any]) -> dict[str, Any]:
    """A stored identity, by dotted names, with the settings that came after it."""
    pastes = [name.removesuffix("max_pastes") for name in identity if name.endswith(".max_pastes")]
    added = {paste + name: value for paste in pastes for name, value in _ADDED.items()}
    norms = [key.removesuffix("train_batch_norm") for key in identity if "train_batch_norm" in key]
    return {**added, **{norm + "batch_norm_groups": 1 for norm in norms}, **identity}


def with_added_digests(identity: Mapping[str, Any], now: Mapping[str, Any]) -> dict[str, Any]:
    """A stored identity, with the present value of what its release did not record."""
    return {**{name: now[name] for name in _UNRECORDED if name in now}, **identity}


def with_earlier_defaults(options: T, started: Mapping[str, Any] | None, prefix: str = "") -> T:
    """The settings, with an earlier default for each one that is unset and was that at the start.

    Args:
        options: Settings of pasting or of a detector, all of which have defaults.
        started: The identity of the run to resume, by dotted names.
        prefix: What comes before these settings' names in it.
    """
    # No earlier release had either of these.
    if not started or any(started.get(f"{prefix}paste.{n}") for n in ("balance", "repeat_rare")):
        return options
    given, usual = (
        flatten_dict(to_plain(one), keep_empty_nodes=True) for one in (options, type(options)())
    )
    kept = {
        path: value
        for path, value in _EARLIER_DEFAULTS.items()
        if started.get(prefix + ".".join(path)) == value and given[path] == usual[path]
    }
    if not kept:
        return options
    names = ", ".join(f"{'.'.join(path)} {value}" for path, value in kept.items())
    logger.info("The run keeps the settings that it was started with: %s.", names)
    return from_plain(type(options), unflatten_dict(given | kept), Path("run.json"))
