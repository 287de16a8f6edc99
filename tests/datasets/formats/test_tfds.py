import io
import json
import pickle
import sys

import numpy as np
import pytest
import tensorflow_datasets as tfds

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.datasets.load import load_dataset
from ctxaug_jax.datasets.write import save_dataset
from tests.datasets.builders import HEIGHT, WIDTH, objects, picture, png

F = tfds.features
BOX = F.BBox(ymin=8 / HEIGHT, xmin=6 / WIDTH, ymax=20 / HEIGHT, xmax=45 / WIDTH)
MASK = np.zeros((HEIGHT, WIDTH), np.uint8)
MASK[8:20, 6:30] = 255


def prepare(folder, name, config, features, splits):
    """Prepare a data set as `tfds build --file_format=array_record` does."""

    class Builder(tfds.core.GeneratorBasedBuilder, skip_registration=True):
        VERSION = tfds.core.Version("1.0.0")
        BUILDER_CONFIGS = [tfds.core.BuilderConfig(name=config)] if config else []

        def _info(self):
            return tfds.core.DatasetInfo(builder=self, features=F.FeaturesDict(features))

        def _split_generators(self, _):
            return {split: self._generate_examples(rows) for split, rows in splits.items()}

        def _generate_examples(self, rows):
            for key, row in enumerate(rows):
                yield key, {**row, "image": io.BytesIO(picture(row["image"]))}

    Builder.name = name
    Builder(data_dir=folder, file_format="array_record").download_and_prepare(
        download_config=tfds.download.DownloadConfig(try_download_gcs=False)
    )


def prepare_voc(folder):
    names = F.ClassLabel(names=["bird", "boat"])
    features = {
        "image": F.Image(),
        "image/filename": F.Text(),
        "objects": F.Sequence(
            {
                "label": names,
                "bbox": F.BBoxFeature(),
                "pose": F.ClassLabel(names=["frontal", "rear"]),
                "is_truncated": np.bool_,
                "is_difficult": np.bool_,
            }
        ),
        "labels": F.Sequence(names),
        "labels_no_difficult": F.Sequence(names),
    }
    boat = {"label": 1, "bbox": BOX, "pose": 0, "is_truncated": True, "is_difficult": False}

    def row(seed, found):
        lists = {"labels": [1], "labels_no_difficult": [1]}
        return {"image": seed, "image/filename": f"00{seed}.jpg", "objects": found, **lists}

    splits = {"train": [row(1, [boat])], "validation": [row(2, [boat])], "test": [row(3, [])]}
    prepare(folder, "voc", "2007", features, splits)


def prepare_coco(folder):
    entry = {"id": np.int64, "area": np.int64, "bbox": F.BBoxFeature(), "is_crowd": np.bool_}
    features = {
        "image": F.Image(encoding_format="jpeg"),
        "image/filename": F.Text(),
        "image/id": np.int64,
        "objects": F.Sequence({**entry, "label": F.ClassLabel(names=[f"c{n}" for n in range(80)])}),
    }
    found = [{"id": 1, "area": 99, "bbox": BOX, "label": 79, "is_crowd": True}]
    row = {"image": 1, "image/filename": "street.jpg", "image/id": 724, "objects": found}
    prepare(folder, "coco", "2017", features, {"train": [row]})


def prepare_lvis(folder):
    names = F.ClassLabel(names=["acorn", "apron"])
    entry = {"id": np.int64, "area": np.int64, "bbox": F.BBoxFeature(), "label": names}
    features = {
        "image": F.Image(encoding_format="jpeg"),
        "image/id": np.int64,
        "neg_category_ids": F.Sequence(names),
        "not_exhaustive_category_ids": F.Sequence(names),
        "objects": F.Sequence({**entry, "segmentation": F.Image(shape=(None, None, 1))}),
    }
    found = [
        {"id": 1, "area": 288, "bbox": BOX, "label": label, "segmentation": png(mask)}
        for label, mask in enumerate([MASK, np.roll(MASK, 15, axis=1)])
    ]
    lists = {"neg_category_ids": [], "not_exhaustive_category_ids": []}
    one, two = ({"image": key, "image/id": key, "objects": found, **lists} for key in (5, 6))
    prepare(folder, "lvis", None, features, {"train": [one], "validation": [two], "minival": [two]})


@pytest.fixture(scope="module", autouse=True)
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tfds")
    for step in (prepare_voc, prepare_coco, prepare_lvis):
        step(folder)
    prepare(folder, "photos", None, {"image": F.Image()}, {"train": [{"image": 1}]})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TFDS_DATA_DIR", str(folder))
        yield


def test_voc_boxes_equal_those_of_its_xml():
    data = load_dataset("tfds:voc/2007")
    boat = [("boat", 5, 7, 45, 20)]
    assert objects(data) == {"001": boat, "002": boat, "003": []}
    assert [record.id for record in data.training_split().records] == ["001"]
    sample = load_dataset("tfds:voc/2007", "val")[0]
    assert (sample.id, sample.truncated.tolist(), sample.masks) == ("002", [True], (None,))


def test_coco_keeps_its_own_ids_and_its_bytes(tmp_path):
    save_dataset(load_dataset("tfds:coco/2017"), tmp_path / "out")
    [entry] = json.loads((tmp_path / "out/annotations.json").read_text())["annotations"]
    assert (entry["image_id"], entry["category_id"], entry["iscrowd"]) == (724, 90, 1)
    assert (entry["bbox"], entry["area"]) == ([6, 8, 39, 12], 99)
    assert (tmp_path / "out/images/street.jpg").read_bytes() == picture(1)


def test_lvis_has_masks_and_survives_pickling():
    data = pickle.loads(pickle.dumps(load_dataset("tfds:lvis")))
    assert len(data) == 2
    assert data.splits["minival"] == data.splits["validation"] == ("000000000006",)
    first, second = (mask.decode() for mask in data[0].masks)
    assert np.array_equal(first.to_array(), MASK > 0)
    assert second.box.tolist() == [21, 8, 45, 20]
    assert "tensorflow" not in sys.modules


@pytest.mark.parametrize(
    ("name", "message"),
    [("voc/2012", "tfds build voc/2012"), ("a b", "Found no"), ("photos", "not a detection")],
)
def test_what_cannot_be_read_is_explained(name, message):
    with pytest.raises(CtxaugError, match=message):
        load_dataset(f"tfds:{name}")
