"""Noticing data that was split after it was augmented, whichever of its splits is loaded."""

import logging
from collections import defaultdict

from ctxaug_jax.core.errors import listed
from ctxaug_jax.core.sample import Record
from ctxaug_jax.datasets.assembly import readable_records
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.datasets.formats.raw import RawDataset
from ctxaug_jax.datasets.splits.names import held_out_names, is_held_out, training_name
from ctxaug_jax.datasets.splits.versions import sharing_objects

logger = logging.getLogger(__name__)

_ADVICE = "Split before augmenting, as `augment --val-share` does."


def warn_of_late_split(data: Dataset, parsed: RawDataset) -> None:
    """Name the held-out splits that have augmented images, or whose objects are in training."""
    if not any(raw.source or "_aug" in raw.name for raw in parsed.raw_images):
        return
    members = defaultdict(set)
    for raw in parsed.raw_images:
        for name in raw.splits:
            members[name].add(raw.name)
    training = training_name(list(members))
    for name in (name for name in data.splits if is_held_out(name) and name != training):
        held_out = _records(data, parsed, name)
        if copies := sum(record.source is not None for record in held_out):
            logger.warning("The split %r has %d augmented images. %s", name, copies, _ADVICE)
        if training is None or name not in held_out_names(training, members):
            continue
        if shared := sorted(sharing_objects(_records(data, parsed, training), held_out, set())):
            logger.warning(
                "%d images of %r share objects with %r through pastes (%s). %s",
                *(len(shared), training, name, listed(shared, 3), _ADVICE),
            )


def _records(data: Dataset, parsed: RawDataset, split: str) -> list[Record]:
    if split not in data.splits:
        return readable_records(parsed, split, need_images=False)
    ids = set(data.splits[split])
    return [record for record in data.records if record.id in ids]
