import json

import pytest

from ctxaug_jax.cli.main import main
from tests.datasets.builders import coco, lay_out

NAME = "[red]owl\x1b[2J"


@pytest.fixture
def data(tmp_path):
    found = [{"segmentation": [[5, 8, 25, 8, 25, 18]]}, {"iscrowd": 1}, {"bbox": [1, 1, 0, 0]}]
    files = {
        "train/a.json": coco({"a.jpg": found, "b.jpg": []}, {3: NAME}),
        "test/a.json": coco({"copy.jpg": [{}]}, {3: NAME}),
    }
    return str(lay_out(tmp_path, files | {"train/a.jpg": 1, "train/b.jpg": 2, "test/copy.jpg": 2}))


def test_json(data, capsys):
    assert main(["inspect", data, "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert [facts[key] for key in ("images", "objects", "masks", "crowd")] == [3, 3, 1, 1]
    assert facts["splits"]["train"] == {"images": 2, "objects": 2, "masks": 1}
    assert facts["classes"] == [{"name": NAME, "id": 3, "images": 2, "objects": 3, "masks": 1}]
    assert facts["shared_images"] == [{"splits": ["test", "train"], "images": ["copy"]}]
    assert (facts["training_split"], facts["leaked_images"]) == ("train", ["b"])
    assert [entry["reason"] for entry in facts["skipped"]] == ["its box has no area"]


def test_text_shows_names_as_text(data, capsys):
    assert main(["inspect", data]) == 0
    text = capsys.readouterr().out
    assert "\x1b" not in text
    assert all(part in text for part in ("[red]owl\\x1b[2J", "left out of training", "no area"))
