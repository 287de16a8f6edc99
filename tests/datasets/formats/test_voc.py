import numpy as np
import pytest

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.datasets.load import load_dataset
from tests.datasets.builders import HEIGHT, WIDTH, lay_out, objects, picture, png, voc

OWL, BAT = ("owl", 1, 1, 10, 10), ("bat", 31, 11, 50, 30)


def instance_ids(**places):
    ids = np.zeros((HEIGHT, WIDTH), np.uint8)
    ids[:10, :10], ids[10:30, 30:50] = places.get("owl", 0), places.get("bat", 0)
    ids[10, 30:50] = 255
    return ids


def with_masks(root, ids):
    files = {"Annotations/a.xml": voc(OWL, BAT), "SegmentationObject/a.png": png(ids)}
    return load_dataset(lay_out(root, files | {"JPEGImages/a.jpg": 1}))


def areas(data):
    return [mask and mask.decode().area for mask in data.records[0].masks]


def test_corners_flags_and_parts(tmp_path):
    beak = (
        "<part><name>beak</name><bndbox><xmin>3</xmin></bndbox></part><Difficult>True</Difficult>"
    )
    text = voc((*OWL, beak), ("bat", 5.5, 7, 5.5, 99, "<truncated>1</truncated>"), ("", *BAT[1:]))
    data = load_dataset(lay_out(tmp_path, {"a.xml": "\n\n" + text, "a.jpg": 1, "todo.jpg": 2}))
    assert objects(data) == {"a": [("owl", 0, 0, 10, 10), ("bat", 4.5, 6, 5.5, HEIGHT)]}
    assert (data[0].difficult.tolist(), data[0].truncated.tolist()) == ([1, 0], [0, 1])
    assert [one.reason for one in data.skipped] == ["it has no annotation file", "it has no name"]


def test_instance_ids_follow_the_xml_and_void_is_nobodys(tmp_path):
    assert areas(with_masks(tmp_path, instance_ids(owl=1, bat=2))) == [100, 380]


def test_an_object_with_no_pixels_has_no_mask(tmp_path):
    assert areas(with_masks(tmp_path, instance_ids(bat=2))) == [None, 380]


def test_a_mask_saved_in_colour(tmp_path):
    colours = np.zeros((256, 3), np.uint8)
    colours[[1, 2, 255]] = (128, 0, 0), (0, 128, 0), (224, 224, 192)
    assert areas(with_masks(tmp_path, colours[instance_ids(owl=1, bat=2)])) == [100, 380]


def test_masks_in_another_order_are_not_used(tmp_path):
    data = with_masks(tmp_path, instance_ids(owl=2, bat=1))
    assert (areas(data), len(data.skipped)) == ([None, None], 2)


@pytest.mark.parametrize(
    ("ids", "message"), [(instance_ids(bat=15), "id 15"), (instance_ids()[::2], "size")]
)
def test_a_mask_that_does_not_fit_is_refused(tmp_path, ids, message):
    with pytest.raises(CtxaugError, match=message):
        with_masks(tmp_path, ids)


def test_lists_are_splits_and_classes_do_not_depend_on_them(tmp_path):
    files = {
        "Annotations/a 1.xml": voc(OWL),
        "Annotations/b.xml": voc(BAT),
        "JPEGImages/a 1.jpg": 1,
        "JPEGImages/b.jpg": 2,
        "ImageSets/Main/train.txt": "\ufeffa 1 \r\n\r\n",
        "ImageSets/Main/by_night.txt": "a 1",
        "ImageSets/Main/owl_train.txt": "a 1  1",
        "ImageSets/Main/owl_val.txt": "B.JPG -1",
        "ImageSets/Layout/train.txt": "b 2",
        "ImageSets/Segmentation/train.txt": "b",
    }
    data = load_dataset(lay_out(tmp_path, files))
    owl, bat = ("a 1",), ("b",)
    assert data.splits == {"train": owl, "by_night": owl, "val": bat, "Segmentation/train": bat}
    assert load_dataset(tmp_path, "train").classes == data.classes == ("bat", "owl")
    assert load_dataset(tmp_path, "val").image_ids["b"] == data.image_ids["b"] == 2
    assert objects(load_dataset(tmp_path / "Annotations/b.xml")).keys() == {"b"}


def test_the_stem_outranks_a_stale_file_name(tmp_path):
    files = {
        "a.xml": voc(OWL, head="<filename>b.jpg</filename>"),
        "b.xml": voc(head="<filename>a.jpg</filename>"),
        "label7.xml": voc(BAT, head="<filename>../../c.jpg</filename>"),
    }
    data = load_dataset(lay_out(tmp_path, files | {"a.jpg": 1, "b.jpg": 2, "c.jpg": 3}))
    assert {key: len(found) for key, found in objects(data).items()} == {"a": 1, "b": 0, "c": 1}
    assert data.records[0].file.read_bytes() == picture(1)
    (tmp_path / "a.jpg").unlink()
    with pytest.raises(CtxaugError, match=r"'a\.jpg' is missing"):
        load_dataset(tmp_path)


@pytest.mark.parametrize(
    "text", ["", voc(OWL)[:-20], '<!DOCTYPE a [<!ENTITY x "y">]><annotation>&x;</annotation>']
)
def test_broken_xml_is_named(tmp_path, text):
    with pytest.raises(CtxaugError, match=r"a\.xml is not valid XML"):
        load_dataset(lay_out(tmp_path, {"a.xml": text, "a.jpg": 1}))
