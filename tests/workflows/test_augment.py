import json
import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from pycocotools.coco import COCO

from ctxaug_jax import AugmentSettings, CtxaugError, PasteSettings, augment, load_dataset
from ctxaug_jax.cli.main import main
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.datasets.images.files import encode
from ctxaug_jax.datasets.write import save_dataset
from ctxaug_jax.scenes.landscapes import make_scenes
from ctxaug_jax.workflows import paste_sources as pasting
from tests.paste.builders import Oracle, dataset_of, disc, rectangle, sample_of, save_cutout

RANDOM = AugmentSettings(placement="random")
AT_RANDOM = ("--placement", "random")


@pytest.fixture(scope="module")
def scenes():
    return make_scenes(6, seed=2)


@pytest.fixture(scope="module")
def folder(scenes, tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "scenes"
    save_dataset(scenes, path)
    return path


def run(*arguments):
    return main(["augment", *map(str, arguments)])


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_the_output_is_the_originals_and_copies_with_true_labels(folder, tmp_path, capsys):
    assert run(folder, "--out", tmp_path / "out", *AT_RANDOM, "--copies", 2) == 0
    coco = COCO(tmp_path / "out" / "annotations.json")
    assert contents(folder / "images").items() < contents(tmp_path / "out" / "images").items()
    by_stem = {image["file_name"][:-4]: image for image in coco.imgs.values()}
    copies = [image for image in coco.imgs.values() if "source" in image]
    assert (len(by_stem), len(copies)) == (18, 12)
    for image in copies:
        objects, old = (coco.imgToAnns[one["id"]] for one in (image, by_stem[image["source"]]))
        assert [one.get("pasted", False) for one in objects] == [False] * len(old) + [True] * 2
        for one in objects:
            rows, columns = np.nonzero(coco.annToMask(one))
            assert one["bbox"] == [columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1]
    assert "Pasted 24 objects" in capsys.readouterr().out


def test_the_same_seed_gives_the_same_bytes_and_random_placement_needs_no_jax(folder, tmp_path):
    script = (
        "import sys; from ctxaug_jax.cli.main import main; sys.exit(main() or 'jax' in sys.modules)"
    )
    command = [sys.executable, "-c", script, "augment", folder, *AT_RANDOM]
    subprocess.run([*command, "--out", tmp_path / "first"], check=True)
    augment(folder, tmp_path / "again", RANDOM)
    augment(folder, tmp_path / "other", replace(RANDOM, seed=1))
    assert contents(tmp_path / "first") == contents(tmp_path / "again")
    assert contents(tmp_path / "first") != contents(tmp_path / "other")


@pytest.mark.parametrize("format", ["coco", "voc", "yolo"])
def test_only_the_training_split_changes(scenes, tmp_path, format):
    ids = tuple(record.id for record in scenes.records)
    data = replace(scenes, splits={"val": ids[:2], "train": ids[2:]})
    augment(data, tmp_path / "out", replace(RANDOM, copies=1), format)
    val, train = (load_dataset(tmp_path / "out", split) for split in ("val", "train"))
    for written, given in zip(val.records, scenes.records[:2], strict=True):
        assert written.file.read_bytes() == given.file.read_bytes()
        np.testing.assert_allclose(written.boxes, given.boxes, atol=0.5)
    assert {record.id for record in train.records} == {*ids[2:], *(f"{i}_aug1" for i in ids[2:])}


def test_augmenting_an_output_again_overwrites_no_image(folder, tmp_path):
    augment(folder, tmp_path / "once", RANDOM)
    augment(tmp_path / "once", tmp_path / "twice", RANDOM)
    once, twice = (contents(tmp_path / name / "images") for name in ("once", "twice"))
    assert len(twice) == 24
    assert once.items() < twice.items()


@pytest.mark.parametrize(
    ("given", "placement"),
    [
        ({}, "random"),
        ({"paste": {"max_pastes": 4, "min_size": 20}}, "random"),
        ({"context": "model"}, "context"),
        ({"placements": "table"}, "context"),
        ({"context_model": {"model": "crop"}}, "context"),
        ({"paste": {"min_score": 0.5}}, "context"),
        ({"paste": {"top_share": None}}, "context"),
        ({"paste": {"min_score": 0.5}, "placement": "random"}, "random"),
    ],
)
def test_placement_is_random_unless_a_setting_is_for_context(given, placement):
    assert AugmentSettings(**given).chosen_placement == placement


def test_a_saved_table_repeats_the_run_without_a_model(scenes, folder, tmp_path, monkeypatch):
    monkeypatch.setattr(pasting, "_fit_model", lambda *_: Oracle(scenes))
    assert run(folder, "--out", tmp_path / "first", "--paste.candidates", 30) == 0
    monkeypatch.delattr(pasting, "_fit_model")
    table = tmp_path / "first" / "placements.safetensors"
    assert run(folder, "--out", tmp_path / "again", "--placements", table) == 0
    assert contents(tmp_path / "first") == contents(tmp_path / "again")
    assert b"Where objects belong" in (tmp_path / "again" / "report.html").read_bytes()


def test_a_copy_with_no_paste_is_not_written_and_no_paste_at_all_is_an_error(tmp_path):
    full = sample_of(rectangle(0, 0, 200, 200), disc(100, 100, 30), id="full")
    options = replace(RANDOM, paste=PasteSettings(max_hidden=0))
    outcome = augment(dataset_of(full, sample_of(id="empty")), tmp_path / "some", options)
    assert set(contents(tmp_path / "some" / "images")) == {
        "full.png",
        "empty.png",
        "empty_aug1.png",
    }
    assert outcome.failures()[0][1] == 1
    with pytest.raises(CtxaugError, match="Nothing could be pasted: it would have"):
        augment(dataset_of(full), tmp_path / "none", options)
    assert [path.name for path in tmp_path.iterdir()] == ["some"]


@pytest.fixture
def own(tmp_path):
    save_cutout(tmp_path / "cutouts" / "ball" / "a.png", disc(100, 100, 60))
    (tmp_path / "plain").mkdir()
    PIL.Image.new("RGB", (300, 200), "white").save(tmp_path / "plain" / "wall.jpg")
    return tmp_path / "cutouts", tmp_path / "plain"


def test_own_cutouts_on_plain_backgrounds_need_no_labels(own, tmp_path):
    cutouts, plain = own
    assert run(plain, "--cutouts", cutouts, "--out", tmp_path / "out") == 0
    written = load_dataset(tmp_path / "out")
    assert written.classes == ("ball",)
    assert [record.labels.tolist() for record in written.records] == [[], [0, 0]]


def test_backgrounds_join_the_training_split_unless_they_are_held_out(scenes, own, tmp_path):
    ids = tuple(record.id for record in scenes.records)
    data, (_, plain) = replace(scenes, splits={"val": ids[:2], "train": ids[2:]}), own
    (plain / "leak.jpg").write_bytes(scenes.records[0].file.read_bytes())
    augment(data, tmp_path / "out", replace(RANDOM, backgrounds=plain))
    names = contents(tmp_path / "out" / "train" / "images")
    assert {name for name in names if "scene" not in name} == {"wall.jpg", "wall_aug1.jpg"}


def test_estimated_masks_make_cutouts_and_are_marked(scenes, tmp_path, monkeypatch):
    def guess(data, method, weights):
        assert (method, weights) == ("sam", "mine")
        return data.with_records(
            replace(record, masks=tuple(replace(mask, estimated=True) for mask in record.masks))
            for record in scenes.records
        )

    monkeypatch.setattr(pasting, "fill_masks", guess)
    boxes_only = scenes.with_records(replace(record, masks=()) for record in scenes.records)
    augment(boxes_only, tmp_path / "out", replace(RANDOM, masks="sam", mask_weights="mine"))
    objects = json.loads((tmp_path / "out" / "annotations.json").read_bytes())["annotations"]
    for one in objects:
        assert ("pasted" in one) == ("estimated_mask" in one) == bool(one["segmentation"])
    page = (tmp_path / "out" / "report.html").read_text("utf-8")
    assert page.count('class="box guess"') == sum("pasted" in one for one in objects) > 6
    with pytest.raises(CtxaugError, match="--masks auto"):
        augment(boxes_only, tmp_path / "none", replace(RANDOM, masks="none"))


def test_the_report_holds_its_pictures_and_keeps_names_as_text(tmp_path):
    name = '<script src="x">{{ 猫 }}'
    data = dataset_of(sample_of(disc(100, 100, 30), id="<b>"), classes=(name,))
    augment(data, tmp_path / "out", RANDOM)
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed((tmp_path / "out" / "report.html").read_text("utf-8"))
    sources = [attributes["src"] for _, attributes in tags if "src" in attributes]
    assert len(sources) == 4
    assert all(source.startswith("data:image/") for source in sources)
    assert name in texts
    assert any(text.startswith("<b>") for text in texts)


@pytest.mark.parametrize(
    ("arguments", "fault"),
    [
        (("--placement", "none"), "pastes nothing"),
        ((*AT_RANDOM, "--context", "model"), "no use for"),
        (("--copies", 0), "copies"),
        (("--paste.scale", 2, 1), "scale: the least"),
        (("--paste.classes", "bus"), "no class 'bus'"),
        (("--placements", "absent"), "no placement table"),
        (("--cutouts", "absent"), "does not exist"),
    ],
)
def test_mistakes_get_a_message_and_no_output(folder, tmp_path, capsys, arguments, fault):
    assert run(folder, "--out", tmp_path / "out", *arguments) == 1
    assert fault in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_the_output_is_never_inside_an_input(folder, own):
    for out in (folder / "out", own[0] / "out", own[1] / "out"):
        with pytest.raises(CtxaugError, match="overlaps the input"):
            augment(folder, out, replace(RANDOM, cutouts=own[0], backgrounds=own[1]))


def test_the_papers_recipe_keeps_only_sure_places_among_200(scenes, folder, tmp_path, monkeypatch):
    class Sure(Oracle):
        def score(self, image, boxes):
            return super().score(image, boxes) * 1.6  # only planes pass 0.8

    def fit(data, options, folder):
        assert options.model == "crop"
        return model

    model = Sure(scenes)
    monkeypatch.setattr(pasting, "_fit_model", fit)
    recipe = Path(__file__).parents[2] / "configs" / "augment_paper.yaml"
    assert run(folder, "--out", tmp_path / "out", "--config", recipe, "--copies", 2) == 0
    records = load_dataset(tmp_path / "out").records
    assert model.calls == [200] * 6
    assert {label for one in records for label in one.labels[one.pasted].tolist()} == {2}
    assert len(records) > 12


def test_a_val_that_is_the_training_split_does_not_hold_out_the_originals(scenes, own, tmp_path):
    ids = tuple(record.id for record in scenes.records)
    data = replace(scenes, splits={"train": ids, "val": ids})
    augment(data, tmp_path / "out", replace(RANDOM, backgrounds=own[1]), "yolo")
    assert len(load_dataset(tmp_path / "out").training_split()) == 14


def test_a_background_that_the_data_has_labelled_is_not_added_as_empty(folder, tmp_path):
    outcome = augment(folder, tmp_path / "out", replace(RANDOM, backgrounds=folder / "images"))
    assert [len(record.labels) > 0 for record in outcome.training.records] == [True] * 6


def test_source_names_the_original_when_stems_clash(tmp_path):
    samples = [sample_of(disc(x, 100, 30), id=str(x)) for x in (50, 150)]
    data = Dataset(records=[encode(one, "1.png") for one in samples], classes=("ball",))
    augment(data, tmp_path / "out", RANDOM)
    written = {one.id: one for one in load_dataset(tmp_path / "out").records}
    assert {key: (one.source, one.boxes[0, 0] > 100) for key, one in written.items()} == {
        "1": (None, False),
        "1_2": (None, True),
        "1_aug1": ("1", False),
        "1_2_aug1": ("1_2", True),
    }


class Leftmost:
    """A context model for which the last class belongs at the left, and nothing else anywhere."""

    def __init__(self, data, *_):
        self.classes = data.classes

    def score(self, image, boxes):
        scores = np.zeros((len(boxes), len(self.classes) + 1))
        scores[:, -2] = boxes[:, 2] < 100
        return scores


def test_roboflows_unused_namesake_of_a_class_is_never_pasted(own, tmp_path, monkeypatch):
    monkeypatch.setattr(pasting, "_fit_model", Leftmost)
    data = dataset_of(sample_of(disc(150, 100, 30), labels=[1]), classes=("ball", "ball"))
    context = AugmentSettings(placement="context", copies=4)
    for options in (context, replace(RANDOM, copies=4, cutouts=own[0])):
        assert augment(data, tmp_path / "out", options).per_class.tolist() == [0, 8]


@pytest.mark.parametrize("classes", [("cup",), ("ball", "cup")])
def test_only_a_class_with_no_labelled_object_goes_at_random(own, tmp_path, monkeypatch, classes):
    monkeypatch.setattr(pasting, "_fit_model", Leftmost)
    save_cutout(own[0] / "cup" / "a.png", disc(100, 100, 40))
    data = dataset_of(sample_of(disc(150, 40, 30), labels=[len(classes) - 1]), classes=classes)
    options = AugmentSettings(cutouts=own[0], copies=12, paste=PasteSettings(candidates=100))
    outcome = augment(data, tmp_path / "out", options)
    rights = {"ball": [], "cup": []}
    for _, label, paste in outcome.pastes:
        rights[outcome.paste.classes[label]].append(paste.box[2])
    assert max(rights["cup"]) <= 100 < max(rights["ball"])
