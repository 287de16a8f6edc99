from dataclasses import replace

import numpy as np
import pytest

import ctxaug_jax as ca
from ctxaug_jax.cli.main import main
from ctxaug_jax.masks import estimate
from tests.paste.builders import dataset_of, disc, sample_of, save_cutout


def photo(number, label=0, id=None):
    sample = sample_of(disc(100, 100, 30), id=id or f"p{number}", labels=[label])
    blocks = np.random.default_rng(number).integers(256, size=(8, 8, 3), dtype=np.uint8)
    return replace(sample, image=blocks.repeat(25, 0).repeat(25, 1))


def names(paste):
    return sorted(source.image.removeprefix("cutouts-") for source in paste.bank.sources)


def test_held_out_images_of_either_set_give_no_cutouts():
    data = dataset_of(photo(0), photo(1), splits={"train": ("p0",), "test": ("p1",)})
    splits = {"train": ("p2", "renamed"), "val": ("p3",)}
    donors = dataset_of(photo(2), photo(1, id="renamed"), photo(3), splits=splits)
    assert names(ca.CopyPaste.fit(data, cutouts=donors)) == ["p2"]
    with pytest.raises(ca.CtxaugError, match="'val' is held out"):
        ca.CopyPaste.fit(data, cutouts=donors.split("val"))


def test_classes_are_matched_by_name_and_others_come_only_if_asked_for_or_alone():
    data = dataset_of(photo(0), classes=("cat", "dog"))
    donors = dataset_of(photo(1, 0), photo(2, 1), classes=("truck", "Dog"))
    paste = ca.CopyPaste.fit(data, cutouts=donors)
    assert (paste.classes, names(paste)) == (("cat", "dog"), ["p2"])
    assert paste.bank.entries["label"].tolist() == [1]
    asked = ca.CopyPaste.fit(data, settings=ca.PasteSettings(classes=("truck",)), cutouts=donors)
    for paste in (asked, ca.CopyPaste.fit(data, cutouts=donors.subset([0]))):
        assert (paste.classes, names(paste)) == (("cat", "dog", "truck"), ["p1"])
    with pytest.raises(ca.CtxaugError, match=r"'trukc'.*the cut-outs have 'truck', 'dog'"):
        ca.CopyPaste.fit(data, settings=ca.PasteSettings(classes=("trukc",)), cutouts=donors)


def test_confirmed_generated_objects_get_masks_and_are_pasted(tmp_path, monkeypatch):
    mask = ca.Bitmap.from_window(disc(100, 100, 30), 0, 0, (200, 200), estimated=True)
    monkeypatch.setattr(estimate, "_load_segmenter", lambda *_: lambda _, rows: [mask] * len(rows))
    drawn = [replace(photo(n, id=id), masks=()) for n, id in enumerate(["made", "unconfirmed_1"])]
    ca.save_dataset(dataset_of(*drawn), tmp_path / "generated")
    ca.save_dataset(dataset_of(sample_of(disc(30, 30, 25))), tmp_path / "data")
    flags = "--cutouts", tmp_path / "generated", "--copies", 3, "--out", tmp_path / "out"
    assert main(["augment", *map(str, (tmp_path / "data", *flags))]) == 0
    written = ca.load_dataset(tmp_path / "out").records
    assert {donor for record in written for donor in record.donors} == {"cutouts-made"}


def test_a_data_set_whose_images_have_transparency_is_not_taken_for_cutouts(tmp_path):
    ca.save_dataset(dataset_of(photo(1)), tmp_path / "donors")
    save_cutout(tmp_path / "donors/images/p1.png", disc(100, 100, 90))
    paste = ca.CopyPaste.fit(dataset_of(photo(0)), cutouts=tmp_path / "donors")
    assert (paste.classes, names(paste)) == (("thing",), ["p1"])


def test_a_donor_with_the_name_of_a_held_out_image_costs_no_copy(tmp_path):
    data = dataset_of(photo(0), photo(1), splits={"train": ("p0",), "val": ("p1",)})
    ca.save_dataset(dataset_of(photo(2, id="p1")), tmp_path / "donors")
    ca.augment(data, tmp_path / "out", ca.AugmentSettings(cutouts=tmp_path / "donors", copies=3))
    written = ca.load_dataset(tmp_path / "out")
    assert len(written.training_split()) == len(written.splits["train"]) > 1


def test_a_class_called_masks_does_not_make_a_folder_of_cutouts_a_data_set(tmp_path):
    for name in ("masks", "images"):
        save_cutout(tmp_path / name / "a.png", disc(100, 100, 60))
    paste = ca.CopyPaste.fit(dataset_of(photo(0)), cutouts=tmp_path)
    assert names(paste) == ["images/a.png", "masks/a.png"]
