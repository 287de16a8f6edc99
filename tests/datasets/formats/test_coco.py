import json

import numpy as np
import pytest

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.datasets.load import load_dataset
from tests.datasets.builders import HEIGHT, WIDTH, coco, lay_out, objects, picture

OWL = ("owl", 5, 8, 25, 18)
SQUARE = [10, 10, 20, 10, 20, 20, 10, 20]


def load(root, document, **options):
    return load_dataset(lay_out(root, {"a.json": document, "images/a.jpg": 1}), **options)


def test_unusable_objects_are_skipped_and_named(tmp_path, caplog):
    boxes = [[-5, 30, 90, 90], [70, 5, 9, 9], [9, 9, -4, 4], [1, float("nan"), 2, 2], [1, 2], None]
    entries = [*({"bbox": box} for box in boxes), {"image_id": 99}]
    data = load(tmp_path, coco({"a.jpg": entries}))
    assert objects(data) == {"a": [("owl", 0, 30, WIDTH, HEIGHT)]}
    assert [entry.reason for entry in data.skipped] == [
        "no image has the id 99",
        "its box is outside the image",
        "its box has no area",
        *["its box is not four numbers"] * 2,
        "it has no box and no mask",
    ]
    assert "'owl' in a.jpg" in caplog.text


@pytest.mark.parametrize(
    ("segmentation", "area"),
    [
        ([SQUARE], 100),
        (SQUARE, 100),
        ([[], [1, 1, 2, 2], SQUARE], 100),
        ([[1, 2, 3], SQUARE], 100),
        ({"size": [HEIGHT, WIDTH], "counts": [41, 7, HEIGHT * WIDTH - 48]}, 7),
        ({"size": [HEIGHT, WIDTH], "counts": [41, 7]}, None),
        ([[1, 2, 3, 4, 5, 6, 7]], None),
        ([[0, 0, 1e12, 0, 5, 5]], None),
        ([[]], None),
    ],
)
def test_segmentations(tmp_path, segmentation, area):
    data = load(tmp_path, coco({"a.jpg": [{"segmentation": segmentation}]}))
    [mask] = data.records[0].masks
    assert (mask and mask.decode().area) == area
    assert objects(data) == {"a": [OWL]}


def test_a_missing_box_comes_from_the_mask(tmp_path):
    data = load(tmp_path, coco({"a.jpg": [{"bbox": [], "segmentation": [SQUARE]}]}))
    assert objects(data) == {"a": [("owl", 10, 10, 20, 20)]}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_numbers_as_text_and_windows_habits(tmp_path, encoding):
    entry = {"image_id": "11", "category_id": 3.0, "bbox": ["5", "8", "20", "10"], "iscrowd": "0"}
    document = coco({"C:\\Bilder\\A.JPG": [entry]}, {3: " 梟 "})
    data = load(tmp_path, json.dumps(document, ensure_ascii=False).encode(encoding))
    assert objects(data) == {"a": [("梟", *OWL[1:])]}
    assert not data.records[0].crowd.any()


def with_two_images_of_one_id():
    document = coco({"a.jpg": [], "b.jpg": []})
    document["images"][1]["id"] = 11
    return document


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (coco({"a.jpg": [{"category_id": 4}]}), "category id 4"),
        (coco({"a.jpg": [{}]}, size=(80, 120)), "120 x 80, but the image is 60 x 40"),
        (coco({"gone.jpg": []}), "'gone.jpg' is missing"),
        (coco({"a.jpg": [{"segmentation": {"size": [9, 9], "counts": "a1"}}]}), "RLE"),
        (with_two_images_of_one_id(), "duplicate"),
        (json.dumps(coco({"a.jpg": [{}]}))[:-9], "not valid JSON"),
        ({"images": [1], "annotations": []}, "`images` is not a valid list"),
    ],
)
def test_what_would_be_silently_wrong_is_refused(tmp_path, document, message):
    with pytest.raises(CtxaugError, match=message):
        load(tmp_path, document)


def test_labels_alone_keep_ids_and_areas(tmp_path):
    lay_out(tmp_path, {"truth.json": coco({"a.jpg": [{"area": 55.5}]})})
    data = load_dataset(tmp_path / "truth.json", need_images=False)
    assert (data.image_ids, data.category_ids, data.areas["a"]) == ({"a": 11}, (3,), [55.5])
    with pytest.raises(CtxaugError, match="missing"):
        data[0]


def test_classes_are_matched_by_name_whichever_split_is_loaded(tmp_path):
    files = {
        "train/_annotations.coco.json": coco({"1.jpg": [{}]}, {3: "owl", 4: "bat"}),
        "valid/_annotations.coco.json": coco({"1.jpg": [{}]}, {3: "moth", 5: "owl"}),
    }
    lay_out(tmp_path, files | {"train/1.jpg": 1, "valid/1.jpg": 2})
    whole, part = load_dataset(tmp_path), load_dataset(tmp_path, "val")
    assert whole.classes == part.classes == ("owl", "bat", "moth")
    assert objects(part) == objects(whole.split("valid")) == {"./valid/1.jpg": [("moth", *OWL[1:])]}
    assert part.records[0].file.read_bytes() == picture(2)
    assert (list(whole.image_ids.values()), list(part.image_ids.values())) == ([1, 2], [11])


def test_an_image_of_another_split_does_not_stand_in_for_a_missing_one(tmp_path):
    files = {"annotations/val.json": coco({"1.jpg": [], "2.jpg": []}), "val/1.jpg": 1}
    with pytest.raises(CtxaugError, match=r"'2\.jpg' is missing"):
        load_dataset(lay_out(tmp_path, files | {"train/1.jpg": 2, "train/2.jpg": 3}))


def test_two_images_that_fit_a_name_equally_are_refused(tmp_path):
    with pytest.raises(CtxaugError, match="ambiguous"):
        load_dataset(lay_out(tmp_path, {"a.json": coco({"1.jpg": []}), "x/1.jpg": 1, "y/1.jpg": 2}))


def test_one_split_loads_without_the_images_of_the_others(tmp_path):
    files = {
        "annotations/instances_train2017.json": coco({"gone.jpg": []}),
        "annotations/instances_val2017.json": coco({"a.jpg": [{}]}),
        "annotations/captions_val2017.json": {"images": [], "annotations": [{"caption": "Owl."}]},
        "val2017/a.jpg": 1,
    }
    lay_out(tmp_path, files)
    by_file = load_dataset(tmp_path / "annotations/instances_val2017.json")
    assert objects(load_dataset(tmp_path, "val2017")) == objects(by_file) == {"a": [OWL]}


def test_an_image_with_two_sets_of_labels_needs_a_choice(tmp_path):
    lay_out(
        tmp_path, {"v1.json": coco({"a.jpg": []}), "v2.json": coco({"a.jpg": [{}]}), "a.jpg": 1}
    )
    with pytest.raises(CtxaugError, match="different labels"):
        load_dataset(tmp_path)
    assert objects(load_dataset(tmp_path, "v2")) == {"a": [OWL]}


def test_a_files_own_split_outranks_the_ones_stored_in_it(tmp_path):
    document = coco({"a.jpg": []})
    document["images"][0]["splits"] = ["train"]
    assert load_dataset(lay_out(tmp_path, {"val.json": document, "a.jpg": 1})).splits == {
        "val": ("a",)
    }


@pytest.mark.parametrize(
    ("size", "quarter", "half"),
    [
        ((HEIGHT, WIDTH), [22, 5, 32, 25], [35, 22, 55, 32]),
        ((WIDTH, HEIGHT), [5, 8, 25, 18], [5, 8, 25, 18]),
    ],
)
def test_the_declared_size_tells_the_frame_even_of_half_turns(tmp_path, size, quarter, half):
    entry = {"segmentation": [[5, 8, 25, 8, 25, 18, 5, 18]]}
    document = coco({"quarter.jpg": [entry], "half.jpg": [entry]})
    document["images"][0].update(height=size[0], width=size[1])
    photos = {"quarter.jpg": picture(orientation=6), "half.jpg": picture(orientation=3)}
    data = load_dataset(lay_out(tmp_path, photos | {"a.json": document}))
    for sample, box in zip(data, (quarter, half), strict=True):
        mask = sample.masks[0].decode()
        assert np.array_equal(sample.boxes, [box])
        assert (mask.box.tolist(), mask.frame) == (box, sample.size)
