import json

import pytest

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.datasets.load import load_dataset
from tests.datasets.builders import lay_out, objects

CARD = """---
dataset_info:
  features:
  - name: objects
    sequence:
    - name: category
      dtype: {class_label: {names: {'0': owl, '1': bat}}}
---
"""


def folder(split, **images):
    lines = [json.dumps({"file_name": f"{k}.jpg", "objects": v}) for k, v in images.items()]
    files = {f"{split}/{stem}.jpg": ord(stem) for stem in images}
    return files | {f"{split}/metadata.jsonl": "\r\n".join(lines)}


@pytest.mark.parametrize(
    ("given", "others", "name"),
    [
        ({"bbox": [[5, 8, 20, 10]], "category": [1]}, {}, "1"),
        ({"bbox": [[5, 8, 20, 10]], "categories": [1]}, {"README.md": CARD}, "bat"),
        ({"bbox": [[5, 8, 20, 10]], "category": [1]}, {"classes.txt": "owl\nbat"}, "bat"),
        ([{"bbox": [5, 8, 20, 10], "label": "bat"}], {}, "bat"),
    ],
)
def test_boxes_classes_and_splits(tmp_path, given, others, name):
    files = folder("train", a=given) | folder("test", b={"bbox": [], "category": []}) | others
    data = load_dataset(lay_out(tmp_path, files))
    assert objects(data) == {"a": [(name, 5, 8, 25, 18)], "b": []}
    assert data.splits == {"test": ("b",), "train": ("a",)}


def test_boxes_that_only_fit_as_corners_are_read_so(tmp_path, caplog):
    files = folder("train", a={"bbox": [[40, 20, 58, 38]], "category": ["owl"]})
    assert objects(load_dataset(lay_out(tmp_path, files))) == {"a": [("owl", 40, 20, 58, 38)]}
    assert "only fit as corners" in caplog.text


@pytest.mark.parametrize("categories", [[0], []])
def test_lists_of_different_lengths_are_refused(tmp_path, categories):
    files = folder("train", a={"bbox": [[5, 8, 20, 10]] * 2, "category": categories})
    with pytest.raises(CtxaugError, match=r"metadata\.jsonl, line 1"):
        load_dataset(lay_out(tmp_path, files))
