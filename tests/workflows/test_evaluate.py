"""Which images `evaluate` scores."""

import json

import pytest

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.workflows.evaluate import evaluate_results
from tests.datasets.builders import lay_out, voc


def score(root, lists, hit, split=None, named="abc"):
    """The mAP of a box in each of the images `named`, which is right only in those `hit`."""
    files = {f"Annotations/{key}.xml": voc(("owl", 6, 9, 25, 18)) for key in "abc"}
    files |= {f"ImageSets/Main/{name}.txt": "\n".join(keys) for name, keys in lists.items()}
    rows = [
        {
            "image_id": key,
            "category_id": 1,
            "bbox": [5 if key in hit else 35, 8, 20, 10],
            "score": 1,
        }
        for key in named
    ]
    (root / "results.json").write_text(json.dumps(rows))
    return evaluate_results(lay_out(root / "data", files), root / "results.json", split=split).map


@pytest.mark.parametrize(
    ("lists", "split", "scored"),
    [
        ({"train": "a", "val": "b", "test": "c"}, None, "b"),
        ({"train": "a", "val": "b", "test": "c"}, "test", "c"),
        ({"train": "ab", "test": "c"}, None, "c"),
        ({"trainval": "ab", "val": "b", "test": "c"}, None, "c"),
        ({}, None, "abc"),
    ],
)
def test_only_the_held_out_split_counts(tmp_path, lists, split, scored):
    assert score(tmp_path, lists, scored, split) == 1
    assert score(tmp_path, lists, set("abc") - set(scored), split) == 0


def test_results_for_the_test_split_alone_are_scored_on_it(tmp_path):
    assert score(tmp_path, {"train": "a", "val": "b", "test": "c"}, "c", named="c") == 1


def test_an_image_of_no_split_is_still_an_error(tmp_path):
    with pytest.raises(CtxaugError, match="images that the data doesn't have: 'z'"):
        score(tmp_path, {"train": "a", "val": "b"}, "b", named="bz")
