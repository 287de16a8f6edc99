"""Pastes and repeats go where the data is short of objects."""

from dataclasses import replace

import numpy as np
import pytest

import ctxaug_jax as ca
from ctxaug_jax.loaders.batches import ExampleIndex
from ctxaug_jax.paste.balance import class_repeat_factors, is_rare
from tests.paste.builders import dataset_of, disc, long_tail, sample_of

rng = np.random.default_rng
DATA = long_tail(common=22, rare=2)


def rare_share(paste):
    plans = [paste.plan(record, rng([n, 1])) for n, record in enumerate(DATA.records * 8)]
    return paste.bank.entries["label"][[p.cutout for plan in plans for p in plan.pastes]].mean()


def fit(**options):
    return ca.CopyPaste.fit(DATA, settings=ca.PasteSettings(max_pastes=1, **options))


@pytest.mark.parametrize(
    ("counts", "factors", "rare"),
    [((22, 2), [1, 4.5], True), ((12, 9), [1, 1], False), ((6, 2), [1, 1.5], True)],
)
def test_the_repeat_threshold_is_three_quarters_of_the_average_class(counts, factors, rare):
    found = class_repeat_factors(replace(long_tail(*counts), classes=("a", "b", "unused")))
    assert found.tolist() == [*factors, 1]
    assert is_rare(found).tolist() == [False, rare, False]


@pytest.mark.parametrize(
    ("options", "share"),
    [
        ({}, 99 / 101),
        ({"balance": False}, 0.5),
        ({"class_weights": {"common": 3}}, 0.25),
        ({"classes": ("common",)}, 0),
    ],
)
def test_a_class_is_pasted_by_its_need_unless_the_user_decides(options, share):
    assert fit().profile.weights == pytest.approx([1 / 22, 4.5 / 2])
    assert rare_share(fit(**options)) == pytest.approx(share, abs=0.07)


@pytest.mark.parametrize(
    ("options", "factor"),
    [({}, 4.5), ({"repeat_rare": False}, 1), ({"class_weights": {"rare": 0}}, 1)],
)
def test_the_loader_shows_each_image_in_proportion_to_its_repeat_factor(options, factor):
    paste = fit(**options)
    assert paste.repeat_factors(DATA).tolist() == [1] * 22 + [factor] * 2
    examples = ca.DetectionExamples(DATA, 32, paste=paste, paste_schedule=(0,))
    repeats = [examples._repeated(ExampleIndex(n % 24, 0, n, 0)) for n in range(7200)]
    shown = np.bincount([n % 24 if index is None else index for n, index in enumerate(repeats)])
    assert shown[22:].mean() / shown[:22].mean() == pytest.approx(factor, rel=0.08)


def test_a_repeat_teaches_only_the_rare_objects_of_its_image():
    both = sample_of(disc(60, 60, 20), disc(200, 150, 20), id="both", labels=[0, 1])
    data = dataset_of(*list(DATA)[:22], both, classes=DATA.classes)
    whole = ca.ClassicalSettings(zoom_out=1, min_crop=1)
    examples = ca.DetectionExamples(data, 32, whole, ca.CopyPaste.fit(data), paste_schedule=(0,))

    def seen(index):
        batches = (examples(ExampleIndex(index, 0, n, 0)) for n in range(30))
        return {(tuple(one.labels[one.valid]), tuple(one.labels[one.ignored])) for one in batches}

    assert seen(0) == {((0,), ()), ((1,), (0,))}
    assert seen(22) == {((0, 1), ()), ((1,), (0,))}


def test_a_rare_object_is_an_images_last_paste_unless_the_user_asks_for_the_class():
    def labels(**options):
        paste = ca.CopyPaste.fit(DATA, settings=ca.PasteSettings(**options))
        plans = (paste.plan(record, rng([n, 1])) for n, record in enumerate(DATA.records * 4))
        pasted = paste.bank.entries["label"]
        return {tuple(pasted[[one.cutout for one in plan.pastes]]) for plan in plans}

    assert {(1,), (0, 1)} <= labels() <= {(1,), (0, 1), (0, 0), (0,)}
    assert (1, 1) in labels(classes=("rare",))


class Prior:
    """A context model as sure of each class as its share allows. The rare one belongs on top."""

    classes = DATA.classes

    def score(self, image, boxes):
        up = 1 - boxes[:, 1:2] / 400
        return np.hstack([0.6 - 0.1 * up, 0.08 * up**4, 0 * up])


def test_context_placement_follows_the_same_needs():
    settings = ca.PasteSettings(max_pastes=1, candidates=150)
    paste = ca.CopyPaste.fit(DATA, Prior(), settings)
    assert rare_share(paste) == pytest.approx(99 / 101, abs=0.07)
    only = ca.CopyPaste.fit(
        DATA, settings=replace(settings, classes=("rare",)), placements=paste.placements
    )
    assert all(only.plan(record, rng(0)).pastes for record in DATA.records)
    mixed = ca.CopyPaste.fit(
        DATA, settings=replace(settings, random_share=0.5), placements=paste.placements
    )
    scores = [mixed.plan(DATA.records[0], rng(n)).pastes[0].score for n in range(200)]
    assert scores.count(None) == pytest.approx(100, abs=20)
