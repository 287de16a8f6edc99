"""Labels in one place and images in another, and what is said when either is lacking."""

import pytest

from ctxaug_jax.cli.main import main
from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.datasets.load import load_dataset
from tests.datasets.builders import coco, lay_out, objects, voc

ROW, OWL = "0 0.5 0.5 0.5 0.5", [("owl", 15, 10, 45, 30)]
LABELS = {
    "coco": {"export.json": coco({"a.jpg": [{"bbox": [15, 10, 30, 20]}]})},
    "voc": {"a.xml": voc(("owl", 16, 11, 45, 30))},
    "yolo": {"a.txt": ROW, "classes.txt": "owl"},
}


@pytest.mark.parametrize("format", LABELS)
def test_the_refusal_names_the_flag_that_opens_the_data(tmp_path, format, capsys):
    labels = lay_out(tmp_path / "export", LABELS[format])
    photos = lay_out(tmp_path / "photos", {"a.jpg": 1})
    command = ["convert", str(labels), "--out", str(tmp_path / "out")]
    assert main(command) == 1
    assert "--images DIR" in capsys.readouterr().err
    assert main([*command, "--images", str(photos)]) == 0
    assert objects(load_dataset(tmp_path / "out")) == {"a": OWL}


def test_split_folders_keep_namesakes_apart(tmp_path):
    labels = lay_out(tmp_path / "export", {"train/1.txt": ROW, "val/1.txt": "", "x.names": "owl"})
    photos = lay_out(tmp_path / "photos", {"train/1.jpg": 1, "val/1.jpg": 2})
    found = [objects(load_dataset(labels, name, images=photos)) for name in ("train", "val")]
    assert [list(one.values()) for one in found] == [[OWL], [[]]]


@pytest.mark.parametrize("format", LABELS)
def test_the_wrong_folder_is_described(tmp_path, format):
    labels = lay_out(tmp_path / "export", LABELS[format])
    with pytest.raises(CtxaugError, match="has 1 images, such as 'z'"):
        load_dataset(labels, images=lay_out(tmp_path / "photos", {"z.jpg": 1}))


def test_a_folder_with_no_labels_is_described(tmp_path):
    with pytest.raises(CtxaugError, match=r"holds 2 \.jpg files, 1 \.csv file\. If the labels or"):
        load_dataset(lay_out(tmp_path, {"a.jpg": 1, "b.jpg": 2, "boxes.csv": "a,1,2,3,4"}))
