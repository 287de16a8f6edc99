"""The paths in `data.yaml`."""

import pytest

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.datasets.load import load_dataset
from tests.datasets.builders import lay_out, objects, yolo_images

SPLITS = "train: images/train\nval: images/val\nnames: [owl]\n"
V1 = yolo_images({"train/a": 1, "val/b": 2}, "v1/")
V2 = yolo_images({"train/c": 3, "val/d": 4}, "v2/")


@pytest.mark.parametrize("path", ["v2", "./v2/", "{root}/v2", "/content/v2", "D:\\data\\v2"])
def test_path_picks_the_version(tmp_path, path):
    config = f"path: '{path.format(root=tmp_path)}'\n{SPLITS}"
    data = load_dataset(lay_out(tmp_path, V1 | V2 | {"data.yaml": config}))
    assert (data.splits, len(data)) == ({"train": ("c",), "val": ("d",)}, 2)


def test_a_version_that_is_gone_is_not_replaced_by_another(tmp_path):
    with pytest.raises(CtxaugError, match=r"in 'v2', but could be 'v1/images/train/'"):
        load_dataset(lay_out(tmp_path, V1 | {"data.yaml": f"path: v2\n{SPLITS}"}))


def test_the_data_may_lie_outside_the_configs_folder(tmp_path):
    lay_out(tmp_path, V1 | V2 | {"configs/owls.yaml": f"path: ../v2\n{SPLITS}"})
    assert load_dataset(tmp_path / "configs/owls.yaml").splits == {"train": ("c",), "val": ("d",)}


def test_folders_and_listed_images_outside_are_read_with_their_labels(tmp_path):
    config = "train: [../v1/images/train, images/train]\nval: val.txt\nnames: [owl]"
    files = {"v2/data.yaml": config, "v2/val.txt": f"{tmp_path}/v1/images/val/b.jpg\n"}
    data = load_dataset(lay_out(tmp_path, V1 | V2 | files) / "v2")
    assert data.splits == {"train": ("a", "c"), "val": ("b",)}
    assert all(objects(data)[key] == [("owl", 15, 10, 45, 30)] for key in "abc")


def test_a_folder_that_is_gone_is_reported_and_not_taken_for_its_namesake(tmp_path):
    config = "train: images\nval: /mnt/other/images\nnames: [owl]"
    data = load_dataset(lay_out(tmp_path, yolo_images({"a": 1}) | {"data.yaml": config}))
    assert data.splits == {"train": ("a",)}
    assert [one.what for one in data.skipped] == ["'/mnt/other/images'"]
