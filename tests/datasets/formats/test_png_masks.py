import io

import numpy as np
import PIL.Image
import pytest

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.datasets.load import load_dataset
from tests.datasets.builders import lay_out, objects

LEFT, BESIDE, RIGHT = (4, 4, 20, 20), (20, 4, 30, 20), (40, 16, 56, 32)


def mask(values, kind="PNG", dtype=np.uint8, palette=None):
    array = np.zeros((40, 60, *np.shape(next(iter(values.values())))), dtype)
    for (left, top, right, bottom), value in values.items():
        array[top:bottom, left:right] = value
    image, content = PIL.Image.fromarray(array), io.BytesIO()
    if palette:
        image.putpalette(palette)
    image.save(content, kind)
    return content.getvalue()


def read(root, files):
    return objects(load_dataset(lay_out(root, {"images/a.jpg": 1, **files})))["a"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("masks/a.png", mask({LEFT: 255, RIGHT: 255})),
        ("images/a_mask.png", mask({LEFT: 1, RIGHT: 1})),
        ("ground_truth/a.png", mask({LEFT: True, RIGHT: True}, dtype=bool)),
        ("masks/a.png", mask({LEFT: (255, 255, 255), RIGHT: (255, 255, 255)})),
        ("masks/a.jpg", mask({LEFT: 255, RIGHT: 255}, "JPEG")),
    ],
    ids=["grey", "ones", "one bit", "rgb", "jpeg"],
)
def test_each_blob_of_a_binary_mask_is_an_object(tmp_path, name, content):
    assert read(tmp_path, {name: content}) == [("object", *LEFT), ("object", *RIGHT)]


@pytest.mark.parametrize(("dtype", "second"), [(np.uint8, 2), (np.uint16, 300)])
def test_instances_may_touch_or_be_in_parts(tmp_path, dtype, second):
    content = mask({LEFT: 1, BESIDE: second, RIGHT: second}, dtype=dtype)
    found = read(tmp_path, {"PedMasks/a_mask.png": content, "classes.txt": "person"})
    assert found == [("person", *LEFT), ("person", 20, 4, 56, 32)]
    assert load_dataset(tmp_path)[0].mask_array().sum((1, 2)).tolist() == [256, 160 + 256]


INDICES = {LEFT: 1, RIGHT: 1, BESIDE: 2}
COLOURS = {LEFT: (9, 200, 9), RIGHT: (9, 200, 9), BESIDE: (250, 9, 9)}
LABEL_MAP = "# label:color_rgb:parts:actions\nbackground:0,0,0::\nowl:9,200,9::\nbat:250,9,9::\n"


@pytest.mark.parametrize(
    "files",
    [
        {"masks/a.png": mask(INDICES), "classes.txt": "background\nowl\nbat"},
        {"masks/a.png": mask(INDICES | {(0, 0, 60, 2): 255}), "classes.txt": "owl\nbat"},
        {"masks/a.png": mask(INDICES), "_classes.csv": "Value,Class\n0,background\n1,owl\n2,bat"},
        {"masks/a.png": mask(INDICES, palette=[*range(9)]), "data.yaml": "names: {1: owl, 2: bat}"},
        {"masks/a.png": mask(INDICES), "classes.csv": "background;0.0\r\nowl;1.0\r\nbat;2.0"},
        {"masks/a.png": mask(INDICES), "classes.txt": "owl\nbat", "labels.csv": "a.jpg,1"},
        {"masks/a.png": mask(COLOURS), "labelmap.txt": LABEL_MAP},
    ],
)
def test_a_class_list_names_the_values(tmp_path, files):
    assert sorted(read(tmp_path, files)) == [("bat", *BESIDE), ("owl", *LEFT), ("owl", *RIGHT)]


def test_with_no_list_values_that_skip_are_classes(tmp_path, caplog):
    masks = {"masks/a.png": mask({LEFT: 3, RIGHT: 7}), "masks/b.png": mask({LEFT: 7})}
    assert read(tmp_path, masks | {"images/b.jpg": 2}) == [("3", *LEFT), ("7", *RIGHT)]
    assert "no class list" in caplog.text


def test_instance_masks_take_their_classes_from_class_masks(tmp_path):
    files = {
        "SegmentationClass/a.png": mask({LEFT: 2, BESIDE: 2}),
        "SegmentationObject/a.png": mask({LEFT: 1, BESIDE: 2}),
        "classes.txt": "background\nowl\nbat",
    }
    assert read(tmp_path, files) == [("bat", *LEFT), ("bat", *BESIDE)]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"masks/a.png": mask({LEFT: 5}), "classes.txt": "bg\nowl\nbat"}, "has the value 5"),
        ({"masks/a.png": mask({LEFT: 1}), "classes.txt": "owl\nbat"}, "0 is 'owl' or the back"),
        ({"masks/a.jpg": mask({LEFT: 100, RIGHT: 255}, "JPEG")}, "not black and white"),
        ({"masks/a.png": mask({LEFT: 1}), "gt/a.png": mask({LEFT: 1})}, "several masks"),
        ({"masks/a.png": mask({LEFT: 1}), "classes.csv": "owl\nbat"}, "its index or its colour"),
    ],
)
def test_unclear_masks_are_refused(tmp_path, files, message):
    with pytest.raises(CtxaugError, match=message):
        read(tmp_path, files)
