"""Keeping pseudo-labels apart from the labels that came with the data.

A pseudo-label has a score. One that is also a crowd is a doubtful box, which training ignores.
"""

from ctxaug_jax.core.sample import Record
from ctxaug_jax.datasets.dataset import Dataset


def split_pseudo(data: Dataset) -> tuple[Dataset, Dataset]:
    """The images with no pseudo-label, and those with any."""
    pseudo = {record.id: record for record in data.records if record.has_pseudo_labels}
    labelled = (record for record in data.records if record.id not in pseudo)
    rest = Dataset(records=[*pseudo.values()], classes=data.classes)
    return data.with_records(labelled) if pseudo else data, rest


def without_doubtful(record: Record) -> Record:
    """For output, since many trainers would take an ignored box for an object."""
    return record.select(~(record.pseudo & record.crowd)) if record.has_pseudo_labels else record
