from dataclasses import replace

import numpy as np
import pytest

from ctxaug_jax.core.sample import Sample
from ctxaug_jax.datasets.dataset import Dataset
from ctxaug_jax.datasets.images.files import encode
from ctxaug_jax.loaders.batches import ExampleIndex, load_batches
from ctxaug_jax.loaders.classical import ClassicalSettings
from ctxaug_jax.loaders.detection import DetectionExamples
from ctxaug_jax.paste.copy_paste import CopyPaste
from ctxaug_jax.paste.settings import PasteSettings
from ctxaug_jax.scenes.landscapes import make_scenes

WHOLE = ClassicalSettings(zoom_out=1, min_crop=1, flip=False)


@pytest.fixture(scope="module")
def scenes():
    return make_scenes(12)


@pytest.fixture(scope="module")
def paste(scenes):
    return CopyPaste.fit(scenes, settings=PasteSettings(blends=("none",)))


def run(examples, steps=4):
    return list(load_batches(examples, len(examples.data), batch_size=12, steps=steps))


def one_image(boxes, **flags):
    image = np.zeros((100, 100, 3), np.uint8)
    sample = Sample(
        id="a", image=image, boxes=np.array(boxes), labels=np.zeros(len(boxes)), **flags
    )
    return Dataset(records=[encode(sample, "a.png")], classes=("thing",))


def test_runs_with_and_without_pasting_are_paired_and_follow_the_schedule(scenes, paste):
    plain = DetectionExamples(scenes, 64, steps=4)
    pasting = replace(plain, paste=paste, paste_schedule=(1.0, 0.0))
    for step, (before, after) in enumerate(zip(run(plain), run(pasting), strict=True)):
        real = before.valid
        np.testing.assert_array_equal(after.boxes[:, : plain.slots][real], before.boxes[real])
        same = (before.images == after.images).mean()
        if step < 2:
            assert 0.7 < same < 1
            assert after.valid.sum() > real.sum()
        else:
            assert same == 1


def test_each_epoch_is_augmented_afresh(scenes):
    images = np.concatenate([batch.images for batch in run(DetectionExamples(scenes, 32))])
    assert len(np.unique(images, axis=0)) == 48


def test_the_most_crowded_image_keeps_every_object():
    boxes = [[n % 90, n // 90, n % 90 + 5, n // 90 + 5] for n in range(700)]
    example = DetectionExamples(one_image(boxes), 32, WHOLE)(ExampleIndex(0, 0, 0, 0))
    assert example.valid.sum() == 700
    np.testing.assert_allclose(example.boxes * 100, boxes, atol=1e-4)


def test_crowds_and_scraps_are_ignored_and_never_background():
    boxes = [[0, 0, 30, 30], [20, 20, 100, 100], [0, 0, 100, 100]]
    data = one_image(boxes, crowd=np.array([False, False, True]))
    examples = DetectionExamples(data, 32, ClassicalSettings(zoom_out=1))
    (batch,) = load_batches(examples, 1, batch_size=60, steps=1)
    in_view = (batch.boxes[..., 2:] > batch.boxes[..., :2]).all(axis=-1)
    np.testing.assert_array_equal(batch.valid ^ batch.ignored, in_view)
    assert batch.ignored[:, 2].all()
    assert batch.ignored[:, 1].any()
    assert batch.valid.any(axis=1).all()


def test_the_crop_keeps_every_paste(scenes, paste):
    examples = DetectionExamples(scenes, 64, ClassicalSettings(zoom_out=4), paste, (1.0,))
    pasted = 0
    for position in range(60):
        example, own = (
            examples(ExampleIndex(position % 12, 0, position, 0)),
            scenes.records[position % 12],
        )
        used = example.boxes.any(axis=1) | example.labels.astype(bool)
        np.testing.assert_array_equal(*(one[len(own.labels) :] for one in (example.valid, used)))
        pasted += example.valid[len(own.labels) :].sum()
    assert pasted > 90
