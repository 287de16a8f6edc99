import pytest

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.datasets.load import load_dataset
from tests.datasets.builders import lay_out, objects, picture

ROW, BOX = "1 0.5 0.25 0.2 0.1", (24, 8, 36, 12)
NAMES = "names: [bat, owl]\n"


def load(root, rows, config=NAMES):
    files = {"data.yaml": config, "images/a.jpg": 1, "labels/a.txt": rows}
    return load_dataset(lay_out(root, files))


@pytest.mark.parametrize(
    "rows",
    [
        ROW,
        f"\ufeff\r\n  {ROW} \r\n\r\n",
        "1.0\t5e-1\t.25\t0.2\t0.1",
        "1,0.5,0.25,0.2,0.1",
        "1 0,5 0,25 0,2 0,1",
        f"{ROW} 0.93",
        "1 0.4 0.2 0.6 0.2 0.6 0.3",
    ],
)
def test_ways_to_write_one_object(tmp_path, rows):
    assert objects(load(tmp_path, rows)) == {"a": [("owl", *BOX)]}


def test_keypoints_are_not_polygons(tmp_path):
    data = load(tmp_path, f"{ROW} 0.1 0.1 2 0.9 0.9 2", f"{NAMES}kpt_shape: [2, 3]")
    assert (objects(data), data[0].masks) == ({"a": [("owl", *BOX)]}, (None,))


def test_names_stay_text(tmp_path):
    data = load(tmp_path, ROW, "\ufeffnames:\r\n  2: 1e3\r\n  0: no\r\n  1: 010\r\n")
    assert data.classes == ("no", "010", "1e3")


@pytest.mark.parametrize(
    ("rows", "config", "message"),
    [
        (f"{ROW}\n0 30 20 12 4", NAMES, "line 2.*not pixels"),
        ("-1 0.5 0.5 0.1 0.1", NAMES, "class index -1"),
        ("owl 0.5 0.5 0.1 0.1", NAMES, "not a valid YOLO row"),
        ("1 0.5 0.5", NAMES, "incomplete"),
        (ROW.encode("utf-16"), NAMES, "UTF-8"),
        (ROW, f"{NAMES}nc: 3", "`nc` is 3"),
        (ROW, "names: [bat, owl", "not valid YAML"),
        (ROW, "names: {bat: 0}", "`names` must"),
    ],
)
def test_what_would_be_silently_wrong_is_refused(tmp_path, rows, config, message):
    with pytest.raises(CtxaugError, match=message):
        load(tmp_path, rows, config)


@pytest.mark.parametrize(
    "extra",
    [
        {"data.yaml": f"{NAMES}path: /content/set\ntrain: images/day\nval: [images/night]"},
        {"data.yaml": f"{NAMES}train: D:\\set\\Images\\day\nval: ../images/night/\ntest: null"},
        {
            "set.yml": f"{NAMES}train: a.txt\nval: lists/b.txt\ntest: ../test/images",
            "a.txt": "./images/day/1.jpg",
            "lists/b.txt": "/elsewhere/images/night/1.jpg",
        },
        {"obj.names": "bat\nowl", "train.txt": "data/day/1.jpg", "val.txt": "data/night/1.jpg"},
    ],
)
def test_splits_are_found_from_paths_written_elsewhere(tmp_path, extra):
    files = {"images/day/1.jpg": 1, "images/night/1.jpg": 2, "labels/night/1.txt": ROW}
    data = load_dataset(lay_out(tmp_path, files | extra | {"results.jpg": 3}))
    assert data.splits == {"train": ("./images/day/1.jpg",), "val": ("./images/night/1.jpg",)}
    assert list(objects(data).values()) == [[], [("owl", *BOX)]]


def test_a_config_that_is_apart_from_its_data(tmp_path):
    files = {
        "configs/set.yaml": f"{NAMES}path: ../sets/owls\ntrain: images/train",
        "sets/owls/images/train/a.jpg": 1,
        "sets/owls/labels/train/a.txt": ROW,
    }
    data = load_dataset(lay_out(tmp_path, files) / "configs/set.yaml")
    assert objects(data) == {"a": [("owl", *BOX)]}


def test_each_folder_has_its_own_list_of_classes(tmp_path):
    files = {"train/classes.txt": "bat\nowl", "val/classes.txt": "owl\nmoth"}
    files |= {"train/a.jpg": 1, "train/a.txt": ROW, "val/b.jpg": 2, "val/b.txt": ROW}
    data = load_dataset(lay_out(tmp_path, files))
    assert objects(data) == {"a": [("owl", *BOX)], "b": [("moth", *BOX)]}


def test_without_names_classes_are_numbers_and_strays_are_reported(tmp_path):
    files = {"images/a.jpg": 1, "images/empty.jpg": 2, "labels/a.txt": ROW, "labels/gone.txt": ROW}
    data = load_dataset(lay_out(tmp_path, files | {"labels/._a.txt": b"\0\5", "README.txt": "Hi"}))
    assert objects(data) == {"a": [("1", *BOX)], "empty": []}
    assert [entry.file for entry in data.skipped] == [str(tmp_path / "labels/gone.txt")]


def test_labels_of_a_turned_photo_are_upright(tmp_path):
    files = {"data.yaml": NAMES, "photos/a.jpg": picture(orientation=6), "boxes/a.txt": ROW}
    assert objects(load_dataset(lay_out(tmp_path, files))) == {"a": [("owl", 16, 12, 24, 18)]}


def test_one_label_file_for_two_images_is_refused(tmp_path):
    with pytest.raises(CtxaugError, match="ambiguous"):
        load_dataset(lay_out(tmp_path, {"a.jpg": 1, "a.jpeg": 2, "a.txt": ROW}))
