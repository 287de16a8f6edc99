"""Noticing data that was split after it was augmented, whichever of its splits is loaded."""

import logging
from collections import defaultdict

from ctxaug_jax.datasets.assembly import readable_records
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.datasets.drafts import Listing
from ctxaug_jax.datasets.splits import held_out_names, is_held_out, listed, training_name
from ctxaug_jax.datasets.versions import sharing_objects
from ctxaug_jax.sample import Record

logger = logging.getLogger(__name__)

_ADVICE = "Split before augmenting, as `augment --val-share` does."


def warn_of_late_split(data: Dataset, listing: Listing) -> None:
    """Name the held-out splits that have augmented images, or whose objects are in training."""
    if not any(draft.source or "_aug" in draft.name for draft in listing.drafts):
        return
    members = defaultdict(set)
    for draft in listing.drafts:
        for name in draft.splits:
            members[name].add(draft.name)
    training = training_name(list(members))
    for name in (name for name in data.splits if is_held_out(name) and name != training):
        held_out = _records(data, listing, name)
        if copies := sum(record.source is not None for record in held_out):
            logger.warning("The split %r has %d augmented images. %s", name, copies, _ADVICE)
        if training is None or name not in held_out_names(training, members):
            continue
        if shared := sorted(sharing_objects(_records(data, listing, training), held_out, set())):
            logger.warning(
                "%d images of %r share objects with %r through pastes (%s). %s",
                *(len(shared), training, name, listed(shared, 3), _ADVICE),
            )


def _records(data: Dataset, listing: Listing, split: str) -> list[Record]:
    if split not in data.splits:
        return readable_records(listing, split, need_images=False)
    ids = set(data.splits[split])
    return [record for record in data.records if record.id in ids]
