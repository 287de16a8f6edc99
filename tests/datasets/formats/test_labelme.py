import base64

import numpy as np
import pytest

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.datasets.load import load_dataset
from tests.datasets.builders import lay_out, objects, picture, png


def shape(label, kind, *points, **more):
    return {"label": label, "shape_type": kind, "points": points, **more}


def test_shapes_and_groups(tmp_path):
    painted = base64.b64encode(png(np.eye(4, dtype=np.uint8))).decode()
    shapes = [
        shape("box", "rectangle", (30, 20), (10, 5)),
        shape("pair", "polygon", (0, 0), (4, 0), (4, 4), (0, 4), group_id=0),
        shape("tip", "point", (3, 3), group_id=0),
        shape("disc", "circle", (40, 20), (46, 28)),
        shape("pair", "polygon", (10, 0), (14, 0), (14, 4), (10, 4), group_id=0),
        shape("ink", "mask", (20, 30), (23, 33), mask=painted),
    ]
    data = load_dataset(lay_out(tmp_path, {"a.json": {"shapes": shapes}, "a.jpg": 1}))
    assert data.classes == ("box", "disc", "ink", "pair")
    assert objects(data)["a"] == [
        ("box", 10, 5, 30, 20),
        ("pair", 0, 0, 14, 4),
        ("disc", 30, 10, 50, 30),
        ("ink", 20, 30, 24, 34),
    ]
    areas = [mask and mask.decode().area for mask in data[0].masks]
    assert areas == [None, 32, pytest.approx(np.pi * 100, rel=0.02), 4]
    assert ["'tip'" in entry.what for entry in data.skipped] == [True]


def test_the_image_is_a_file_or_else_embedded(tmp_path):
    files = {
        "json/a.json": {"shapes": [], "imagePath": "..\\photos\\a.jpg"},
        "json/b.json": {"shapes": [], "imageData": base64.b64encode(picture(2)).decode()},
    }
    data = load_dataset(lay_out(tmp_path, files | {"photos/a.jpg": 1}))
    assert [record.file.read_bytes() for record in data.records] == [picture(1), picture(2)]
    (tmp_path / "photos/a.jpg").unlink()
    with pytest.raises(CtxaugError, match=r"'a\.jpg' is missing"):
        load_dataset(tmp_path)
