"""Splitting before augmenting, and catching a split that was made after."""

import json

import pytest
import yaml

from ctxaug_jax import AugmentSettings, CtxaugError, augment, load_dataset
from ctxaug_jax.workflows.evaluate import evaluate_results
from tests.paste.builders import long_tail

OPTIONS = AugmentSettings(masks="none")


def test_val_share_splits_before_anything_is_cut_out(tmp_path):
    augment(long_tail(4, 0), tmp_path / "out", AugmentSettings(val_share=0.5), "yolo")
    config = yaml.safe_load((tmp_path / "out/data.yaml").read_text())
    assert (config["train"], config["val"]) == ("images/train", "images/val")
    data = load_dataset(tmp_path / "out")
    val, training = set(data.splits["val"]), data.training_split()
    donors = {donor for record in training.records for donor in record.donors}
    assert (len(val), len(training)) == (2, 4)
    assert donors
    assert donors <= {"00", "01", "02", "03"} - val


def hold_out(out, format, stems):
    """Split as a user's own script would."""
    if format == "coco":
        document = json.loads((out / "annotations.json").read_text())
        (out / "annotations.json").unlink()
        for name in ("train", "val"):
            images = document["images"]
            images = [i for i in images if (i["file_name"][:-4] in stems) == (name == "val")]
            ids = {image["id"] for image in images}
            own = [one for one in document["annotations"] if one["image_id"] in ids]
            part = document | {"images": images, "annotations": own}
            (out / f"{name}.json").write_text(json.dumps(part))
    elif format == "voc":
        others = {path.stem for path in out.glob("Annotations/*")} - stems
        (out / "ImageSets/Main").mkdir(parents=True)
        for name, members in (("train", others), ("val", stems)):
            (out / f"ImageSets/Main/{name}.txt").write_text("\n".join(members))
    else:
        for path in [path for path in out.glob("*/train/*") if path.stem in stems]:
            (path.parents[1] / "val").mkdir(exist_ok=True)
            path.rename(path.parents[1] / "val" / path.name)
        config = "train: images/train\nval: images/val\nnames: [common, rare]"
        (out / "data.yaml").write_text(config)


@pytest.mark.parametrize("format", ["coco", "voc", "yolo"])
def test_copies_with_objects_of_a_held_out_image_are_not_learned_from(tmp_path, format, caplog):
    outcome = augment(long_tail(5, 0), out := tmp_path / "out", OPTIONS, format)
    sources = outcome.paste.bank.sources
    donors = {
        f"{n:02}_aug1": {sources[paste.cutout].image for paste in plan.pastes}
        for n, [plan] in enumerate(outcome.plans)
    }
    held = next(one for key in donors for one in sorted(donors[key]) if one != key[:2])
    hold_out(out, format, {held})
    load_dataset(out, "val")
    assert "share objects with 'val' through pastes" in caplog.text
    kept = {record.id for record in load_dataset(out).training_split().records if record.source}
    assert kept == {key for key in donors if held not in {key[:2], *donors[key]}}


@pytest.mark.parametrize("format", ["coco", "voc", "yolo"])
def test_augmented_images_are_not_scored(tmp_path, format):
    augment(long_tail(3, 0), out := tmp_path / "out", OPTIONS, format)
    hold_out(out, format, {"00_aug1"})
    (tmp_path / "results.json").write_text("[]")
    with pytest.raises(CtxaugError, match="Every image to be scored is augmented"):
        evaluate_results(out, tmp_path / "results.json")
