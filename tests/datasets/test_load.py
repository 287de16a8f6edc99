import json
import shutil
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.datasets.load import NoAnnotationsError, load_dataset, load_images
from ctxaug_jax.datasets.write import save_dataset
from tests.datasets.builders import coco, lay_out, voc

SEGMENTATIONS = [[[1, 1, 9, 1, 9, 9]], {"size": [40, 60], "counts": [5, 5, 2390]}]
SHAPE = {"label": "owl", "shape_type": "polygon", "points": [[1, 1], [9, 1], [9, 9]]}
FILES = {
    "a.json": coco({"a.jpg": [{"segmentation": one, "area": 4} for one in SEGMENTATIONS]}),
    "b.json": {"shapes": [SHAPE], "imagePath": "a.jpg", "imageHeight": 40, "imageWidth": 60},
    "a.xml": voc(("owl", 1, 1, 9, 9), head="<filename>a.jpg</filename>"),
    "a.txt": "0 0.5 0.5 0.2 0.2\n1 0.1 0.1 0.9 0.1 0.5 0.5\n",
    "data.yaml": "path: .\ntrain: .\nnc: 2\nnames: [bat, owl]\n",
    "cvat.xml": '<annotations><image name="a.jpg" width="60" height="40">'
    '<box label="owl" xtl="1" ytl="1" xbr="9" ybr="9" rotation="30"/>'
    '<ellipse label="owl" cx="9" cy="9" rx="4" ry="3"/><polygon label="owl" points="1,1;9,1;9,9"/>'
    '<mask label="owl" rle="1, 4, 1" left="7" top="9" width="3" height="2"/></image></annotations>',
    "metadata.jsonl": {"file_name": "a.jpg", "objects": {"bbox": [[1, 1, 8, 8]], "category": [0]}},
}
NOISE = ["", "-", "1e999", "nan", "9" * 30, "\0", "\n", '"', "[", "<", ":", "é", "../", " "]
VALUES = [None, True, -1, 0, 1e300, 10**400, float("nan"), "", "x", "\ud800", [], [[]], [None], {}]


def ends_well(folder, files):
    shutil.rmtree(folder, ignore_errors=True)
    try:
        data = load_dataset(lay_out(folder / "in", files | {"a.jpg": 1}))
        save_dataset(data, folder / "out", "coco")
    except CtxaugError:
        return
    for sample in load_dataset(folder / "out"):
        assert (sample.boxes[:, 2:] > sample.boxes[:, :2]).all()
        assert ((sample.boxes >= 0) & (sample.boxes <= (60, 40, 60, 40))).all()


@settings(max_examples=200)
@given(st.sampled_from(list(FILES)), st.data())
def test_damaged_text_gives_a_result_or_a_clear_error(tmp_path_factory, name, data):
    text = FILES[name] if isinstance(FILES[name], str) else json.dumps(FILES[name])
    start, length = data.draw(st.integers(0, len(text))), data.draw(st.integers(0, 4))
    text = text[:start] + data.draw(st.sampled_from(NOISE)) + text[start + length :]
    labels = {"a.txt": FILES["a.txt"]} if name == "data.yaml" else {}
    ends_well(tmp_path_factory.getbasetemp() / "damaged", labels | {name: text})


def slots(node):
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from slots(node[key])


@settings(max_examples=300)
@given(st.sampled_from(["a.json", "b.json", "metadata.jsonl"]), st.sampled_from(VALUES), st.data())
def test_any_json_value_anywhere_gives_a_result_or_a_clear_error(
    tmp_path_factory, name, value, data
):
    document = json.loads(json.dumps(FILES[name]))
    node, key = data.draw(st.sampled_from(list(slots(document))))
    node[key] = value
    ends_well(tmp_path_factory.getbasetemp() / "damaged", {name: document})


def test_plain_images_are_not_a_labelled_set(tmp_path):
    lay_out(tmp_path, {"x/1.jpg": 1, "y/1.jpg": 2, "z.jpg": 3, ".hidden/2.jpg": 4, "a.json": {}})
    (tmp_path / "x/loop").symlink_to(tmp_path)
    with pytest.raises(NoAnnotationsError):
        load_dataset(tmp_path)
    assert [one.id for one in load_images(tmp_path).records] == ["./x/1.jpg", "./y/1.jpg", "z"]
    assert load_images(tmp_path / "z.jpg")[0].boxes.shape == (0, 4)


@pytest.mark.parametrize(
    "files",
    [
        {"train.json": coco({}), "test.json": coco({"a.jpg": []})},
        {"a.xml": voc(), "ImageSets/Main/train.txt": "", "ImageSets/Main/test.txt": "a"},
        {"data.yaml": "names: [owl]\ntrain: gone\nval: ."},
    ],
)
def test_a_held_out_split_does_not_stand_in_for_an_empty_training_one(tmp_path, files):
    data = load_dataset(lay_out(tmp_path, files | {"a.jpg": 1}))
    assert len(data) == 1
    with pytest.raises(CtxaugError, match="'train' has no image"):
        data.training_split()


def test_a_named_file_is_read_whatever_lies_beside_it(tmp_path):
    lay_out(tmp_path, FILES | {"a.jpg": 1, "b.jpg": 2})
    formats = [load_dataset(tmp_path / name).format for name in FILES]
    assert formats == ["coco", "labelme", "voc", "yolo", "yolo", "cvat", "imagefolder"]


def test_a_file_of_no_known_kind_is_not_taken_for_its_neighbours(tmp_path):
    lay_out(tmp_path, {"a.jpg": 1, "a.txt": FILES["a.txt"], "results.json": []})
    with pytest.raises(NoAnnotationsError):
        load_dataset(tmp_path / "results.json")


def test_a_test_folder_beside_other_images_is_not_learned_from(tmp_path):
    lay_out(tmp_path, {"a.xml": voc(), "a.jpg": 1, "test/b.xml": voc(), "test/b.jpg": 2})
    with pytest.raises(CtxaugError, match=r"'test', 'unlisted'.*--split"):
        load_dataset(tmp_path).training_split()
    assert [one.id for one in load_dataset(tmp_path, "unlisted").training_split().records] == ["a"]


@pytest.mark.parametrize(
    "labels",
    [
        {"annotations.json": coco({"train/a.jpg": [], "b.jpg": []})},
        {"Annotations/a.xml": voc(), "Annotations/b.xml": voc()},
    ],
)
def test_image_folders_give_the_splits_where_the_labels_name_none(tmp_path, labels):
    lay_out(tmp_path, labels | {"images/train/a.jpg": 1, "images/val/b.jpg": 2})
    assert load_dataset(tmp_path).splits == {"train": ("a",), "val": ("b",)}


def test_without_tfds_the_message_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow_datasets", None)
    with pytest.raises(CtxaugError, match=r'pip install "\.\[tfds\]"'):
        load_dataset("tfds:voc/2007")
