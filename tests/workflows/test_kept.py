"""What is not interpreted comes out as it went in, and stays true in augmented copies."""

import json
from xml.etree import ElementTree

import numpy as np
import PIL.Image
import pytest
import yaml
from pycocotools.coco import COCO

from ctxaug_jax import AugmentSettings, PasteSettings, augment, load_dataset, save_dataset
from tests.datasets.builders import coco, lay_out, png, voc
from tests.paste.builders import FRAME, rectangle, sample_of

OPTIONS = AugmentSettings(masks="none", copies=2, paste=PasteSettings(blends=("none",)))
SQUARE = rectangle(40, 60, 100, 120)
IMAGES = {"a.png": png(sample_of(SQUARE).image), "b.png": png(sample_of().image)}


def augmented(tmp_path, files):
    augment(lay_out(tmp_path / "in", IMAGES | files), tmp_path / "out", OPTIONS)
    return tmp_path / "out"


@pytest.fixture
def document():
    entry = {
        "bbox": [40, 60, 60, 60],
        "segmentation": [[40, 60, 100, 60, 100, 120, 40, 120]],
        "keypoints": [70, 90, 2],
        "attributes": {"ringed": True},
    }
    document = coco({"a.png": [entry], "b.png": []}, size=FRAME)
    document["annotations"][0]["id"] = 500
    document["categories"][0] |= {"supercategory": "bird", "keypoints": ["beak"]}
    document["images"][1] |= {"license": 4, "neg_category_ids": [3, 8]}
    document["rejected"] = [{"category_id": 3, "segmentation": [[1, 1, 9, 1, 9, 9]]}]
    return document | {"info": {"year": 2020}, "licenses": [{"id": 4, "name": "CC0"}]}


def test_coco(tmp_path, document):
    out = COCO(augmented(tmp_path, {"annotations.json": document}) / "annotations.json")
    for key in ("info", "licenses", "categories", "rejected"):
        assert out.dataset[key] == document[key]
    assert out.anns[500].items() >= document["annotations"][0].items()
    assert out.imgs[12].items() >= document["images"][1].items()
    copies = {one["file_name"]: one for one in out.imgs.values()}
    assert out.imgToAnns[copies["a_aug1.png"]["id"]][0]["attributes"] == {"ringed": True}
    copy = copies["b_aug1.png"]
    assert (copy["license"], copy["neg_category_ids"], copy["donors"]) == (4, [8], ["a"])
    assert len(out.anns) == len(out.dataset["annotations"])
    shown = np.array(PIL.Image.open(tmp_path / "out/images/b_aug1.png"))[..., 1] == 0
    pastes = out.imgToAnns[copy["id"]]
    assert all(isinstance(one["segmentation"], list) for one in pastes)
    np.testing.assert_array_equal(np.any([out.annToMask(one) for one in pastes], 0), shown)
    for one in pastes:
        left, top, width, height = one["bbox"]
        assert one["keypoints"] == pytest.approx([left + width / 2, top + height / 2, 2], abs=1)


def test_pastes_are_rle_only_if_the_input_had_it(tmp_path, document):
    counts = [8060, *[60, 140] * 59, 60, 20080]
    document["annotations"][0]["segmentation"] = {"size": list(FRAME), "counts": counts}
    out = augmented(tmp_path, {"annotations.json": document}) / "annotations.json"
    assert {type(one["segmentation"]) for one in json.loads(out.read_text())["annotations"]} == {
        dict
    }


@pytest.mark.parametrize("format", ["voc", "yolo"])
def test_what_another_format_cannot_hold_is_named(tmp_path, document, format, caplog):
    data = load_dataset(lay_out(tmp_path / "in", IMAGES | {"annotations.json": document}))
    save_dataset(data, tmp_path / "out", format)
    for name in ("attributes", "keypoints", "licenses", "neg_category_ids", "supercategory"):
        assert repr(name) in caplog.text


def test_voc(tmp_path):
    part = "<part><name>head</name><bndbox><xmin>41</xmin><ymin>61</ymin></bndbox></part>"
    owner, classes = "<owner><name>Ann</name></owner>", SQUARE * np.uint8(15)
    files = {
        "Annotations/a.xml": voc(("owl", 41, 61, 100, 120, "<pose>Left</pose>", part), size=FRAME),
        "Annotations/b.xml": voc(head=owner, size=FRAME),
        "SegmentationObject/a.png": png(SQUARE.astype(np.uint8)),
        "SegmentationClass/a.png": png(classes),
        "SegmentationClass/b.png": png(0 * classes),
    }
    out = augmented(tmp_path, files)
    for stem in ("a", "a_aug1"):
        first = ElementTree.parse(out / f"Annotations/{stem}.xml").find("object")
        assert (first.findtext("pose"), first.findtext("part/bndbox/xmin")) == ("Left", "41")
    assert ElementTree.parse(out / "Annotations/b_aug1.xml").findtext("owner/name") == "Ann"
    assert (out / "SegmentationClass/a.png").read_bytes() == files["SegmentationClass/a.png"]
    image, painted = (
        np.array(PIL.Image.open(out / folder / "b_aug1.png"))
        for folder in ("JPEGImages", "SegmentationClass")
    )
    assert painted.any()
    np.testing.assert_array_equal(painted, 15 * (image[..., 1] == 0))


def test_four_corners_stay_four_corners(tmp_path):
    row = "0 0.350000 0.300000 0.500000 0.450000 0.350000 0.600000 0.200000 0.450000\n"
    out = augmented(tmp_path, {"a.txt": row, "data.yaml": "names: [ship]\nlicense: CC0"})
    assert (out / "labels/train/a.txt").read_text() == row
    assert np.loadtxt(out / "labels/train/a_aug1.txt").shape == (3, 9)
    assert yaml.safe_load((out / "data.yaml").read_text())["license"] == "CC0"


def test_pose_rows_stay_pose_rows(tmp_path):
    row = "0 0.350000 0.450000 0.300000 0.300000 0.300000 0.400000 1.000000\n"
    config = "names: [owl]\nkpt_shape: [1, 3]\nflip_idx: [0]"
    data = load_dataset(lay_out(tmp_path / "in", IMAGES | {"a.txt": row, "data.yaml": config}))
    save_dataset(data, tmp_path / "out")
    assert (tmp_path / "out/labels/train/a.txt").read_text() == row
    written = yaml.safe_load((tmp_path / "out/data.yaml").read_text())
    assert written.items() >= {"kpt_shape": [1, 3], "flip_idx": [0]}.items()
