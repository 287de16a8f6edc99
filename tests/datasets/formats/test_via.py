import numpy as np
import pytest

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.datasets.load import load_dataset
from tests.datasets.builders import lay_out, objects

TRIANGLE = {"name": "polygon", "all_points_x": [10, 30, 10], "all_points_y": [5, 5, 25]}
RECTANGLE = {"name": "rect", "x": 40, "y": 10, "width": 15, "height": 20}


def region(shape, **attributes):
    return {"shape_attributes": shape, "region_attributes": attributes}


def export(name, regions):
    return {f"{name}123": {"filename": name, "size": 123, "regions": regions}}


def test_version_1_in_split_folders_with_no_class(tmp_path):
    files = {
        "train/via_region_data.json": export("a.jpg", {"0": region(TRIANGLE)}),
        "val/via_region_data.json": export("b.jpg", {}),
        "train/a.jpg": 1,
        "val/b.jpg": 2,
    }
    data = load_dataset(lay_out(tmp_path, files))
    assert data.splits == {"train": ("a",), "val": ("b",)}
    assert objects(data) == {"a": [("object", 10, 5, 30, 25)], "b": []}
    assert data[0].masks[0].decode().area == pytest.approx(200, abs=12)


def test_every_shape_of_a_version_2_project(tmp_path):
    oval = {"name": "ellipse", "cx": 30, "cy": 20, "rx": 12, "ry": 4, "theta": np.pi / 2}
    line = {"name": "polyline", "all_points_x": [0, 10, 20], "all_points_y": [0, 2, 0]}
    regions = [
        region(RECTANGLE, type="crate", quality={"blurred": True}),
        region({"name": "circle", "cx": 20, "cy": 20, "r": 10}, type="drum"),
        region(oval, type="drum"),
        region(line, type="drum"),
        region({"name": "point", "cx": 3, "cy": 3}, type="drum"),
        region(TRIANGLE, type=""),
    ]
    project = {"_via_settings": {}, "_via_img_metadata": export("a.jpg", regions)}
    data = load_dataset(lay_out(tmp_path, {"yard_val.json": project, "photos/a.jpg": 1}))
    assert objects(data)["a"] == [
        ("crate", 40, 10, 55, 30),
        ("drum", 10, 10, 30, 30),
        ("drum", 26, 8, 34, 32),
    ]
    assert (list(data.splits), len(data.skipped)) == (["val"], 3)


def test_a_version_3_project(tmp_path):
    project = {
        "project": {"vid_list": ["1"]},
        "attribute": {"4": {"aname": "animal", "options": {"0": "owl", "1": "fox"}}},
        "file": {"7": {"fname": "a.jpg"}},
        "view": {"1": {"fid_list": ["7"]}},
        "metadata": {
            "x": {"vid": "1", "xy": [2, 40, 10, 15, 20], "av": {"4": "1"}},
            "y": {"vid": "1", "xy": [7, 10, 5, 30, 5, 10, 25], "av": {"4": "0"}},
        },
    }
    data = load_dataset(lay_out(tmp_path, {"project.json": project, "a.jpg": 1}))
    assert objects(data)["a"] == [("fox", 40, 10, 55, 30), ("owl", 10, 5, 30, 25)]


def test_two_attributes_that_could_be_the_class_are_refused(tmp_path):
    document = export("a.jpg", [region(RECTANGLE, fruit="pear", colour="green")])
    with pytest.raises(CtxaugError, match="'colour', 'fruit' is the class"):
        load_dataset(lay_out(tmp_path, {"via.json": document, "a.jpg": 1}))
