import contextlib
import io
import json
from dataclasses import replace

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from ctxaug_jax.cli.main import main
from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.core.sample import Sample
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.datasets.images.files import encode
from ctxaug_jax.evaluation.coco_results import read_results, write_results
from ctxaug_jax.evaluation.detections import Detections

ROW = {"image_id": 1, "category_id": 2, "bbox": [1, 2, 3, 4], "score": 0.5}


def voc_like(*stems):
    blank = {"image": np.zeros((8, 8, 3), np.uint8), "boxes": np.zeros(0), "labels": np.zeros(0)}
    records = [encode(Sample(id=stem, **blank), f"{stem}.png") for stem in stems]
    return Dataset(records=records, classes=("cat", "dog"), format="voc")


def counts(tmp_path, rows, data):
    (tmp_path / "r.json").write_text(json.dumps(rows))
    return [len(found.scores) for found in read_results(tmp_path / "r.json", data)]


def test_results_find_their_image_and_class_in_data_that_is_ordered_otherwise(tmp_path):
    found = Detections(np.array([[1.0, 2, 4, 6]]), np.array([0.5]), np.array([1]))
    write_results(tmp_path / "r.json", voc_like("b"), [found])
    assert json.loads((tmp_path / "r.json").read_text())[0].items() >= ROW.items()
    other = replace(voc_like("a", "b"), classes=("dog", "cat"))
    first, second = read_results(tmp_path / "r.json", other)
    assert not len(first.scores)
    assert (second.boxes.tolist(), second.labels.tolist()) == ([[1, 2, 4, 6]], [0])
    with pytest.raises(CtxaugError, match=r"images that the data doesn't have: .*b"):
        read_results(tmp_path / "r.json", voc_like("a"))


@pytest.mark.parametrize("image_id", [2, 17, "000017"])
def test_other_tools_may_name_an_image_by_place_number_or_stem(tmp_path, image_id):
    rows = [ROW | {"image_id": image_id}]
    assert counts(tmp_path, rows, voc_like("000005", "000017")) == [0, 1]


def test_an_id_that_could_mean_two_images_is_refused(tmp_path):
    with pytest.raises(CtxaugError, match="could be file names or places"):
        counts(tmp_path, [ROW], voc_like("0", "1"))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"annotations": []}, "at the top level"),
        ([ROW, {"image_id": 1}], r"at \[1\]\['category_id'\]"),
        ([ROW | {"score": float("nan")}], "finite"),
        ([ROW | {"bbox": [5, 5, -1, 1]}], "bbox"),
        ([ROW | {"category_id": 0}], "classes that the data doesn't have"),
    ],
)
def test_bad_rows_are_named(tmp_path, rows, message):
    with pytest.raises(CtxaugError, match=message):
        counts(tmp_path, rows, voc_like("a"))


def test_no_rows_are_no_detections(tmp_path):
    assert counts(tmp_path, [], voc_like("a", "b")) == [0, 0]


def test_evaluate_agrees_with_pycocotools_and_needs_no_images(tmp_path, capsys):
    rng = np.random.default_rng(0)
    ids = rng.permutation(100)[:12].tolist()
    objects = [
        {
            "id": number + 1,
            "image_id": int(rng.choice(ids)),
            "category_id": int(rng.choice([3, 7])),
            "bbox": rng.uniform(10, 90, 4).round(2).tolist(),
            "area": 100,
            "iscrowd": int(number % 9 == 0),
        }
        for number in range(60)
    ]
    labels = {
        "images": [{"id": n, "file_name": f"{n}.jpg", "height": 200, "width": 200} for n in ids],
        "categories": [
            {"id": 3, "name": r"$\cat$"},
            {"id": 7, "name": "b"},
            {"id": 9, "name": "c"},
        ],
        "annotations": objects,
    }
    rows = [
        {key: one[key] for key in ("image_id", "category_id")}
        | {"bbox": (one["bbox"] + rng.uniform(-4, 4, 4)).round(2).tolist()}
        | {"score": round(rng.random(), 1)}  # with ties
        for one in objects * 2
    ]
    files = [str(tmp_path / "labels.json"), str(tmp_path / "results.json")]
    (tmp_path / "labels.json").write_text(json.dumps(labels))
    (tmp_path / "results.json").write_text(json.dumps(rows))
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(files[0])
        oracle = COCOeval(truth, truth.loadRes(files[1]), "bbox")
        oracle.evaluate(), oracle.accumulate(), oracle.summarize()

    plot = tmp_path / "curves.png"
    assert main(["evaluate", *files, "--metric", "coco", "--json", "--plot", str(plot)]) == 0
    scores = json.loads(capsys.readouterr().out)
    assert [scores[key] for key in ("map", "map50", "map75")] == pytest.approx(oracle.stats[:3])
    assert list(scores["classes"]) == [r"$\cat$", "b"]
    assert plot.read_bytes().startswith(b"\x89PNG")
