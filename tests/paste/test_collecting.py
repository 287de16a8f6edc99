"""Which objects reach the bank when a class has few good ones."""

import numpy as np
import pytest

from ctxaug_jax import CopyPaste, CtxaugError, PasteSettings
from tests.paste.builders import dataset_of, disc, rectangle, sample_of, save_cutout

CLASSES = ("block", "ball")
BALL, BLOCK = disc(100, 100, 40), rectangle(20, 20, 80, 80)


def bitten(name, depth):
    biter = rectangle(140 - depth, 70, 190, 160)
    return sample_of(biter, BALL & ~biter, id=name, labels=[0, 1])


def fit(*samples, **options):
    data = dataset_of(sample_of(BLOCK, id="block"), *samples, classes=CLASSES)
    return CopyPaste.fit(data, settings=PasteSettings(**options))


def balls(paste):
    rows = zip(paste.bank.sources, paste.bank.entries, strict=True)
    return {source.name: entry["fallback"] for source, entry in rows if entry["label"]}


def test_a_class_with_no_clean_object_falls_back_on_its_least_occluded():
    samples = bitten("deep", 35), bitten("slight", 8), bitten("middling", 20)
    paste = fit(*samples)
    assert balls(paste) == {"slight#2": True}
    assert paste.shortages()["Only one occluded or truncated cut-out"] == ["ball"]
    assert balls(fit(*samples, exclude=("slight#2",))) == {"middling#2": True}
    assert balls(fit(*samples, sample_of(BALL, id="clean", labels=[1]))) == {"clean#1": False}


def test_a_truncated_fallback_keeps_its_cut_sides_on_the_edge():
    paste = fit(sample_of(disc(180, 15, 40), labels=[1]), classes=("ball",), max_pastes=1)
    after = paste(sample_of(), np.random.default_rng(0))
    assert (after.boxes[0, [1, 2]].tolist(), after.truncated.tolist()) == ([0, 200], [True])


@pytest.mark.parametrize(
    ("sample", "why"),
    [
        (sample_of(BALL, labels=[1], crowd=[True]), "a crowd"),
        (sample_of(BALL, labels=[1], masks=[None]), "no usable mask"),
        (sample_of(BALL, disc(100, 100, 6), labels=[1, 0]), "holding another object"),
    ],
)
def test_what_would_give_a_wrong_label_is_no_fallback_and_asking_for_it_is_an_error(sample, why):
    assert not balls(fit(sample))
    for options in ({"classes": CLASSES}, {"class_weights": {"ball": 2}}):
        with pytest.raises(CtxaugError, match=f"Can't paste 'ball'.*{why}"):
            fit(sample, **options)


@pytest.mark.parametrize("shape", [disc(150, 150, 5), np.eye(200, dtype=bool) & BALL])
def test_a_tiny_or_thin_class_is_pasted_beside_a_large_one(shape):
    paste = fit(sample_of(shape, labels=[1]))
    labels = [paste(sample_of(), np.random.default_rng(n)).labels for n in range(20)]
    assert np.concatenate(labels).mean() > 0.25


def test_own_cutouts_are_excluded_by_their_path_and_a_wrong_name_is_refused(tmp_path):
    for name in "ab":
        save_cutout(tmp_path / "ball" / f"{name}.png", BALL)
    data, settings = dataset_of(sample_of()), PasteSettings(exclude=("ball/a.png",))
    [source] = CopyPaste.fit(data, settings=settings, cutouts=tmp_path).bank.sources
    assert source.name == "ball/b.png"
    with pytest.raises(CtxaugError, match="no cut-out 'block#2'"):
        fit(exclude=("block#2",))
