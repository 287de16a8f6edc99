"""Runs that an earlier release started, which the same command still resumes."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from flax.traverse_util import flatten_dict, unflatten_dict

from ctxaug_jax.core.settings import from_plain, to_plain

logger = logging.getLogger(__name__)


_SEPARATOR = "\0"  # Class names, which may be keys, can have dots.
#: The keys that checkpoints have for these fields of a `TrainState`.
CHECKPOINT_KEYS = {"model_state": "others", "ema_params": "average"}
# What a stored identity may lack, and then can't be checked.
_UNRECORDED = "masks_digest", "backbone_digest", "distractors_digest", "precision"


class _Change(NamedTuple):
    """How a group of settings has changed since a release.

    Attributes:
        anchor: A setting that the group has always had.
        added: New settings, with the values that an earlier run amounts to.
        defaults: What a run got without asking, where that has changed.
        signs: The settings that are false or `None` in every earlier run.
    """

    anchor: str
    added: Mapping[str, Any]
    defaults: Mapping[str, Any] = {}
    signs: tuple[str, ...] = ()


_CHANGES = (
    _Change("train_batch_norm", {"batch_norm_groups": 1}),
    _Change("train_batch_norm", {"bfloat16_backbone": False}, signs=("bfloat16_backbone",)),
    _Change(
        "paste.max_pastes",
        added={
            "paste.balance": False,
            "paste.repeat_rare": False,
            "paste.exclude": [],
            "paste.random_share": 0.0,
        },
        defaults={
            "paste.blends": ["none", "gaussian", "linear", "motion"],
            "paste.area": [0.0, 0.4],
            "paste.max_hidden": 0.2,
            "paste.min_fill": 0.65,
            "placement": "context",
            "paste_schedule": [0.5, 0.5, 0.0],
        },
        signs=("paste.balance", "paste.repeat_rare"),
    ),
    _Change(
        "critic.gradient_penalty",
        added={
            "classes": [],
            "window": None,
            "critic.backbone": None,
            "critic.upsample": False,
            "critic.loss": "wgan-gp",
            "critic.augment": False,
            "position.strength": None,
            "detectors.steps": 0,
            "detectors.backbone": "timm/resnet18.a1_in1k",
            "detectors.confirming_backbone": "timm/resnet50.a1_in1k",
        },
        defaults={"steps": 2000},
        signs=("window", "critic.backbone", "detectors.steps"),
    ),
    _Change(
        "critic.gradient_penalty",
        added={"truncation": None},
        defaults={"steps": 4000, "critic.upsample": False},
        signs=("truncation",),
    ),
)


def with_added_settings(identity: Mapping[str, Any]) -> dict[str, Any]:
    """A stored identity, by dotted names, with the settings that came after it."""
    added = {
        key.removesuffix(change.anchor) + name: value
        for change in _CHANGES
        for key in identity
        if f".{key}".endswith(f".{change.anchor}")
        for name, value in change.added.items()
    }
    return {**added, **identity}


def with_added_digests(identity: Mapping[str, Any], now: Mapping[str, Any]) -> dict[str, Any]:
    """A stored identity, with the present value of what its release did not record."""
    return {**{name: now[name] for name in _UNRECORDED if name in now}, **identity}


def with_earlier_defaults[T](options: T, started: Mapping[str, Any] | None, prefix: str = "") -> T:
    """The settings, with an earlier default for each one that is unset and was that at the start.

    Args:
        options: Settings of pasting, a detector or a GAN, all of which have defaults.
        started: The identity of the run to resume, by dotted names.
        prefix: What comes before these settings' names in it.
    """
    if not started:
        return options
    given, usual = (
        flatten_dict(to_plain(one), keep_empty_nodes=True, sep=_SEPARATOR)
        for one in (options, type(options)())
    )
    kept = {}
    for change in _CHANGES:
        # A detector's own settings have no `paste`, but its schedule goes with that change.
        ours = prefix + change.anchor in started or "paste_schedule" in change.defaults
        if ours and change.signs and not any(started.get(prefix + sign) for sign in change.signs):
            for name, value in {**change.added, **change.defaults}.items():
                path = name.replace(".", _SEPARATOR)
                unset = path in given and given[path] == usual[path] != value
                if unset and started.get(prefix + name) == value:
                    given[path] = kept[name] = value
    if not kept:
        return options
    names = ", ".join(f"{name} {value}" for name, value in kept.items())
    logger.info("The run keeps the settings that it was started with: %s.", names)
    return from_plain(type(options), unflatten_dict(given, sep=_SEPARATOR), Path("run.json"))
