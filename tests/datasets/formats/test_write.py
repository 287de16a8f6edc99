import json
import shutil
import weakref
from dataclasses import replace

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools.coco import COCO

from ctxaug_jax.core.bitmaps import Bitmap
from ctxaug_jax.core.sample import FLAGS, Record
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.datasets.images.files import EncodedImage
from ctxaug_jax.datasets.load import load_dataset
from ctxaug_jax.datasets.write import save_dataset, write_dataset
from tests.datasets.builders import HEIGHT, WIDTH, coco, contents, lay_out, objects, picture

FORMATS = ["coco", "voc", "yolo"]
CLASSES = ("no", "<b>&amp;: #1", "unused", "梟 'x'")
each_format = pytest.mark.parametrize("format", FORMATS)


def record(key, seed=0, name=None, boxes=((1, 2, 30, 20),), **fields):
    file = EncodedImage(picture(seed), name or f"{key}.jpg")
    fields.setdefault("labels", np.zeros(len(boxes), int))
    return Record(id=key, file=file, boxes=np.array(boxes), **fields)


def dataset(*records, **fields):
    return Dataset(records=records, classes=CLASSES, category_ids=(0, 7, 8, 90), **fields)


def through(data, folder, format):
    save_dataset(data, folder, format)
    return load_dataset(folder)


def mixed():
    """A ring with a part beside it, an object with only a box, and a guessed square."""
    ring, square = np.zeros((2, HEIGHT, WIDTH), bool)
    ring[2:20, 2:20] = ring[5:9, 24:28] = square[25:35, 40:50] = True
    ring[6:14, 6:14] = False
    return record(
        "a.b",
        boxes=[(1, 1, 30, 22), (35, 2, 55, 12), (40, 25, 50, 35)],
        labels=np.array([3, 0, 1]),
        masks=(Bitmap.from_array(ring), None, replace(Bitmap.from_array(square), estimated=True)),
        source="a",
    )


def pixels_of(masks):
    return [mask and mask.decode().to_array().tolist() for mask in masks]


@st.composite
def spans(draw, length):
    start = draw(st.floats(0, length - 0.125))
    return start, draw(st.floats(min(start + 0.125, length), length))


@settings(max_examples=40)
@given(
    st.lists(st.tuples(spans(WIDTH), spans(HEIGHT), st.integers(0, 3), st.booleans()), max_size=4),
    st.permutations(FORMATS),
)
def test_boxes_stay_within_half_a_pixel_through_every_format(tmp_path_factory, found, formats):
    if found:  # Boxes that all lie in the first two pixels are taken for fractions.
        found = [*found, ((5, 9), (5, 9), 0, False)]
    boxes = np.array([(x0, y0, x1, y1) for (x0, x1), (y0, y1), *_ in found]).reshape(-1, 4)
    masks = [
        Bitmap(np.ones((1, 1), bool), int(x[0]), int(y[0]), (HEIGHT, WIDTH)) if masked else None
        for x, y, _, masked in found
    ]
    labels = np.array([entry[2] for entry in found])
    data = dataset(record("a", boxes=boxes, labels=labels, masks=tuple(masks)))
    folder = tmp_path_factory.mktemp("trip")
    for format in formats:
        data = through(data, folder / format, format)
    assert np.abs(data.records[0].boxes - boxes).max(initial=0) <= 0.502
    assert data.records[0].labels.tolist() == labels.tolist()
    assert (data.classes, data.category_ids) == (CLASSES, (0, 7, 8, 90))
    assert data.records[0].file.read_bytes() == picture(0)


@each_format
def test_masks_and_boxes_both_survive_where_only_some_have_masks(tmp_path, format):
    data = dataset(mixed())
    again = through(data, tmp_path / "out", format)
    assert objects(again) == objects(data)
    assert pixels_of(again.records[0].masks) == pixels_of(data.records[0].masks)


@pytest.mark.parametrize("format", ["coco", "voc"])
def test_flags_source_and_guesses_survive(tmp_path, format):
    values = np.array([[1, 0, 0], [1, 1, 0], [0, 0, 1], [0, 1, 1]], bool)
    data = dataset(replace(mixed(), **dict(zip(FLAGS, values, strict=True))))
    [again] = through(data, tmp_path / "out", format).records
    assert np.array_equal([getattr(again, name) for name in FLAGS], values)
    assert [mask and mask.estimated for mask in again.masks] == [False, None, True]
    assert again.source == "a"


def test_coco_comes_back_as_it_was(tmp_path):
    segmentations = [
        [[5.25, 8, 25, 8.01, 25, 18], [1, 1, 3, 1, 3, 3]],
        {"size": [HEIGHT, WIDTH], "counts": [41, 7, HEIGHT * WIDTH - 48]},
        {"size": [HEIGHT, WIDTH], "counts": "Y17`Y2"},
    ]
    entries = [{"segmentation": one, "area": 7.5, "iscrowd": 1} for one in segmentations]
    document = coco({"a.jpg": entries})
    save_dataset(
        load_dataset(lay_out(tmp_path / "in", {"a.json": document, "a.jpg": 1})), tmp_path / "out"
    )
    written = json.loads((tmp_path / "out/annotations.json").read_text())
    assert {section: written[section] for section in document} == document


def test_pycocotools_reads_the_output(tmp_path):
    save_dataset(dataset(mixed()), tmp_path / "out", "coco")
    index = COCO(tmp_path / "out/annotations.json")
    assert [entry["area"] for entry in index.anns.values()] == [18 * 18 - 64 + 16, 200, 100]
    assert index.annToMask(index.anns[1]).tolist() == pixels_of(mixed().masks)[0]


def test_yolo_never_mixes_rows_and_leaves_crowds_out(tmp_path, caplog):
    crowded = record("b", boxes=[(0, 0, 30, 20), (0, 0, 9, 9)], crowd=np.array([False, True]))
    save_dataset(dataset(mixed(), crowded), tmp_path / "out", "yolo")
    files = contents(tmp_path / "out")
    assert all(len(row.split()) > 6 for row in files["labels/train/a.b.txt"].splitlines())
    assert files["labels/train/b.txt"] == b"0 0.250000 0.250000 0.500000 0.500000\n"
    assert "left out: 1." in caplog.text
    config = yaml.safe_load(files["data.yaml"])
    assert (config["train"], "val" in config) == ("images/train", False)
    assert config["names"] == dict(enumerate(CLASSES))


def test_augmented_boxes_stay_boxes_in_yolo(tmp_path):
    write_dataset(tmp_path, {None: [mixed()]}, like=dataset(record("a")), format="yolo")
    assert load_dataset(tmp_path).records[0].masks == (None,) * 3


def test_voc_holds_more_objects_than_a_palette_has_colours(tmp_path):
    places = [divmod(index, WIDTH)[::-1] for index in range(300)]
    masks = tuple(Bitmap(np.ones((1, 1), bool), x, y, (HEIGHT, WIDTH)) for x, y in places)
    data = dataset(record("a", boxes=[mask.box for mask in masks], masks=masks))
    [again] = through(data, tmp_path / "out", "voc").records
    assert [(mask.decode().left, mask.decode().top) for mask in again.masks] == places


SPLITS = {"Segmentation/train": ("a",), "test": ("c",), "train": ("a", "b"), "val": ("b", "d")}


def stems_by_split(data):
    names = {one.id: one.file.name[0] for one in data.records}
    return {name: tuple(sorted(names[key] for key in ids)) for name, ids in data.splits.items()}


@each_format
@pytest.mark.parametrize("streamed", [False, True])
def test_splits_come_back_and_still_do_not_leak(tmp_path, format, streamed):
    data = dataset(*(record(key, seed) for seed, key in enumerate("abcd")), splits=SPLITS)
    if streamed:
        parts = {name: iter(data.split(name).records) for name in SPLITS}
        write_dataset(tmp_path / "out", parts, like=data, format=format)
    else:
        save_dataset(data, tmp_path / "out", format)
    again = load_dataset(tmp_path / "out")
    assert stems_by_split(again) == SPLITS
    assert stems_by_split(again.training_split()) == {"train": ("a",)}
    assert (tmp_path / "out/Segmentation_train/images").exists() == (streamed and format == "coco")


@each_format
def test_names_cannot_escape_or_collide(tmp_path, format):
    names = ["../../up.jpg", "..\\UP.jpeg", "up.png", ".jpg", "a\nb\udcff.jpg", "x" * 300 + ".jpg"]
    records = [record(str(seed), seed, name) for seed, name in enumerate(names)]
    parts = {"../../../x": records[:2], "/": records[2:4], "images": records[4:]}
    write_dataset(tmp_path / "deep/er/out", parts, like=dataset(), format=format)
    assert all(path.startswith("deep/er/out/") for path in contents(tmp_path))
    again = load_dataset(tmp_path / "deep/er/out")
    assert {one.file.read_bytes() for one in again.records} == {picture(n) for n in range(6)}
    assert [len(ids) for ids in again.splits.values()] == [2, 2, 2]


@each_format
def test_the_same_input_gives_the_same_bytes_wherever_it_is(tmp_path, format):
    data = dataset(mixed(), *(record(str(n), n, "same.jpg") for n in range(9)))
    save_dataset(data, tmp_path / "first", "voc")
    shutil.copytree(tmp_path / "first", tmp_path / "second")
    for name in ("first", "second"):
        save_dataset(load_dataset(tmp_path / name), tmp_path / f"{name}_out", format)
    assert contents(tmp_path / "first_out") == contents(tmp_path / "second_out")


def test_new_images_get_new_ids_and_are_not_kept_in_memory(tmp_path):
    data = dataset(record("a"), image_ids={"a": 40})
    alive = weakref.WeakSet()

    def stream():
        for number in range(60):
            alive.add((new := record(f"new{number}")).file)
            assert len(alive) < 30
            yield new
        yield data.records[0]

    write_dataset(tmp_path, {None: stream()}, like=data, format="coco")
    assert list(load_dataset(tmp_path).image_ids.values()) == [*range(41, 101), 40]


def test_a_turned_photo_is_written_upright(tmp_path):
    photo = replace(record("a"), file=EncodedImage(picture(orientation=8), "a.JPG"))
    [again] = through(dataset(photo), tmp_path / "out", "coco").records
    assert (again.file.name, again.file.header.size) == ("a.JPG", (WIDTH, HEIGHT))
    assert np.abs(again.file.decode() - photo.file.decode().astype(int)).mean() < 3


def test_yolo_splits_that_are_each_numbered_from_one_keep_their_stems(tmp_path):
    splits = {"train": ("a",), "val": ("b",), "trainval": ("a", "b")}
    data = dataset(record("a", 1, "1.jpg"), record("b", 2, "1.jpg"), splits=splits)
    again = through(data, tmp_path / "out", "yolo")
    train, val = "./images/train/1.jpg", "./images/val/1.jpg"
    assert again.splits == {"train": (train,), "val": (val,), "trainval": (train, val)}


def test_voc_keeps_masks_that_overlap(tmp_path):
    masks = tuple(Bitmap(np.ones((n, n), bool), 3, 4, (HEIGHT, WIDTH)) for n in (20, 19, 19))
    data = dataset(record("a", boxes=[mask.box for mask in masks], masks=masks))
    [again] = through(data, tmp_path / "out", "voc").records
    assert pixels_of(again.masks) == pixels_of(masks)
    assert contents(tmp_path / "out")["Annotations/a.xml"].count(b"<whole_mask") == 2
