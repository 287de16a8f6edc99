"""Labels that look like plain boxes or polygons, and are something else."""

import numpy as np
import pytest

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.datasets.load import load_dataset
from ctxaug_jax.datasets.write import save_dataset
from tests.datasets.builders import coco, lay_out, objects, png, voc, yolo_images

BOX, TRIANGLE = "0 0.5 0.5 0.5 0.5", "0 0.25 0.25 0.75 0.25 0.25 0.75"
OWL = ("owl", 15, 10, 45, 30)


def load_rows(tmp_path, rows, config=""):
    files = yolo_images({"a": 1}, row=rows) | {"data.yaml": f"names: [owl]\n{config}"}
    return load_dataset(lay_out(tmp_path, files))


@pytest.mark.parametrize("shape", [BOX, TRIANGLE])
@pytest.mark.parametrize(
    ("ending", "kept"),
    [
        ("0.8", {"score": 0.8}),
        ("7", {"track_id": 7}),
        ("0.8 7", {"score": 0.8, "track_id": 7}),
        ("7 0.8", {"score": 0.8, "track_id": 7}),
        ("0.8 1", {"score": 0.8, "track_id": 1}),
    ],
)
def test_a_confidence_or_a_track_id_is_not_a_coordinate(tmp_path, shape, ending, kept):
    data = load_rows(tmp_path, f"{shape} {ending}")
    assert objects(data) == {"a": [OWL]}
    assert (data.records[0].masks[0] is None) == (shape == BOX)
    assert data.records[0].extras.objects == (kept,)


def test_a_polygon_may_end_on_the_images_edge(tmp_path):
    assert objects(load_rows(tmp_path, "0 0.5 0.5 0 1 1 1")) == {"a": [("owl", 0, 20, 60, 40)]}


@pytest.mark.parametrize(
    ("rows", "config", "message"),
    [
        (f"{BOX} 0.4 0.4 2 0.6 0.6 1", "", "kpt_shape"),
        ("0 0.7 0.7 0.2 0.2 0.65 0.68 0.75 0.72", "", "kpt_shape"),
        (f"{BOX} 0.4 0.4 2", "kpt_shape: [2, 3]", "make 10"),
        (f"{BOX} -0.6", "", "angle"),
    ],
)
def test_rows_that_would_be_misread_are_refused(tmp_path, rows, config, message):
    with pytest.raises(CtxaugError, match=rf"a\.txt, line 1.*{message}"):
        load_rows(tmp_path, rows, config)


def test_pose_rows_are_a_box_and_keypoints(tmp_path):
    data = load_rows(tmp_path, f"{BOX} 0.4 0.5 2 0 0 0", "kpt_shape: [2, 3]")
    assert objects(data) == {"a": [OWL]}
    assert data.records[0].keypoints[0].tolist() == [[24, 20, 2], [0, 0, 0]]


ROTATION = "<attributes><attribute><name>rotation</name><value>90</value></attribute></attributes>"


@pytest.mark.parametrize(
    "labels",
    [
        {"a.json": coco({"a.jpg": [{"bbox": [20, 15, 20, 10], "attributes": {"rotation": 90}}]})},
        {"a.xml": voc(("owl", 21, 16, 40, 25, ROTATION))},
    ],
)
def test_cvats_rotation_is_applied_once(tmp_path, labels):
    data = load_dataset(lay_out(tmp_path / "in", labels | {"a.jpg": 1}))
    save_dataset(data, tmp_path / "out")
    assert objects(data) == objects(load_dataset(tmp_path / "out"))
    assert objects(data) == {"a": [("owl", 25, 10, 35, 30)]}


@pytest.mark.parametrize(
    "labels",
    [
        {"a.json": coco({"a.jpg": [{"bbox": [0.25, 0.25, 0.5, 0.5]}]})},
        {"a.json": coco({"a.jpg": [{"segmentation": [[0.1, 0.2, 0.4, 0.2, 0.1, 0.4]]}]})},
        {"a.xml": voc(("owl", 0.25, 0.25, 0.75, 0.75))},
    ],
)
def test_fractions_are_not_taken_for_pixels(tmp_path, labels):
    with pytest.raises(CtxaugError, match=r"a\.jpg.*normalised"):
        load_dataset(lay_out(tmp_path, labels | {"a.jpg": 1}))


def test_a_percent_encoded_name_finds_its_image(tmp_path):
    files = {"images/été 1.jpg": 1, "labels/%C3%A9t%C3%A9%201.txt": BOX, "classes.txt": "owl"}
    assert objects(load_dataset(lay_out(tmp_path, files))) == {"été 1": [OWL]}


@pytest.mark.parametrize("mask", ["masks/a.png", "images/a_mask.png", "images/a.png"])
def test_a_mask_is_not_a_training_image(tmp_path, mask):
    files = yolo_images({"a": 1}) | {mask: png(np.zeros((40, 60), np.uint8)), "classes.txt": "owl"}
    assert objects(load_dataset(lay_out(tmp_path, files))) == {"a": [OWL]}


def test_photos_of_face_masks_are_training_images(tmp_path):
    files = yolo_images({"mask/a": 1, "bare/a": 2, "b_mask": 3, "b": 4}) | {"classes.txt": "face"}
    assert len(load_dataset(lay_out(tmp_path, files))) == 4


@pytest.mark.parametrize(
    "points",
    [
        "<x1>16</x1><y1>11</y1><x2>46</x2><y2>11</y2><x3>16</x3><y3>31</y3>",
        "<pt><x>16</x><y>11</y></pt><pt><x>46</x><y>11</y></pt><pt><x>16</x><y>31</y></pt>",
    ],
)
def test_a_polygon_in_voc_is_the_mask(tmp_path, points):
    files = {"a.xml": voc(("owl", 16, 11, 45, 30, f"<polygon>{points}</polygon>")), "a.jpg": 1}
    save_dataset(load_dataset(lay_out(tmp_path / "in", files)), tmp_path / "out")
    for folder in ("in", "out"):
        [mask] = load_dataset(tmp_path / folder).records[0].masks
        assert mask.rings[0].tolist() == [[15, 10], [45, 10], [15, 30]]
