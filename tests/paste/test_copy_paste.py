import pickle
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxaug_jax import CopyPaste, CtxaugError, PasteSettings
from ctxaug_jax.core.bitmaps import Bitmap
from ctxaug_jax.paste.plan import Paste, Plan
from tests.paste.builders import dataset_of, disc, rectangle, sample_of

rng = np.random.default_rng


def blue(sample):
    return replace(sample, image=np.full_like(sample.image, (0, 0, 255)))


@pytest.fixture(scope="module")
def data():
    return dataset_of(
        blue(sample_of(disc(100, 100, 30), id="ball")),
        blue(sample_of(disc(100, 100, 40) & ~disc(100, 100, 20), id="ring", labels=[1])),
        classes=("ball", "ring"),
    )


@pytest.fixture(scope="module")
def paste(data):
    options = PasteSettings(max_pastes=4, blends=("gaussian", "none"), max_hidden=0.2)
    return CopyPaste.fit(data, settings=options)


discs = st.tuples(st.integers(0, 200), st.integers(0, 200), st.integers(4, 70))


@settings(max_examples=60)
@given(st.lists(discs, max_size=5), st.integers(0, 2**32))
def test_labels_say_what_the_pixels_show(paste, circles, seed):
    shapes = []
    for circle in circles:
        shapes = [*(shape & ~disc(*circle) for shape in shapes), disc(*circle)]
    before = sample_of(*(shape for shape in shapes if shape.any()))
    image, boxes, count = before.image.copy(), before.boxes.copy(), len(before.labels)

    after = paste(before, rng(seed))

    np.testing.assert_array_equal(before.image, image)
    np.testing.assert_array_equal(before.boxes, boxes)
    assert after.pasted.tolist() == [index >= count for index in range(len(after.labels))]
    masks = np.array([mask.to_array() for mask in after.masks])
    assert masks.sum(0).max() == 1
    assert [Bitmap.from_array(mask).box.tolist() for mask in masks] == after.boxes.tolist()
    # How far each pixel has gone from its old blue to that of the pastes.
    opacity = (after.image[..., 2] - image[..., 2]) / (255 - image[..., 2])
    pasted = masks[count:].any(0)
    assert (opacity[pasted] > 0.49).all()
    assert (opacity[~pasted] <= (0.51 if after.pasted.sum() == 1 else 0.88)).all()  # soft edges add
    assert not opacity[cv2.dilate(pasted.view(np.uint8), np.ones((9, 9))) == 0].any()
    for old, new in zip(before.masks, masks, strict=False):
        np.testing.assert_array_equal(new, old.to_array() & ~pasted)
        assert new.sum() >= 0.8 * old.area


@pytest.mark.parametrize("blend", ["none", "gaussian", "linear", "motion", "poisson"])
def test_a_call_is_a_plan_and_its_drawing_also_after_pickling(data, blend):
    paste = CopyPaste.fit(data, settings=PasteSettings(blends=(blend,)))
    called = paste(data[0], rng(1))
    plan = paste.plan(data.records[0], rng(1))
    pickled = pickle.dumps(paste)
    drawn = pickle.loads(pickled).draw(data[0], pickle.loads(pickle.dumps(plan)))
    assert (plan.blend, len(plan.pastes)) == (blend, 2)
    np.testing.assert_array_equal(called.image, drawn.image)
    np.testing.assert_array_equal(called.boxes, drawn.boxes)
    assert len(pickled) < paste.bank.path.stat().st_size / 10


@pytest.mark.parametrize(
    ("box", "fault"), [((180, 0, 240, 60), "not in"), ((70, 72, 130, 132), "hidden")]
)
def test_a_plan_that_does_not_suit_the_sample_is_refused(data, paste, box, fault):
    with pytest.raises(CtxaugError, match=fault):
        paste.draw(data[0], Plan((Paste(0, box),)))


def test_masks_may_have_the_frame_from_before_a_resize(paste):
    small = sample_of(rectangle(20, 20, 80, 80, (100, 100)), frame=(100, 100))
    resized = replace(sample_of(rectangle(40, 40, 160, 160)), masks=small.masks)
    after = paste.draw(resized, Plan((Paste(0, (130, 130, 190, 190)),)))
    expected = rectangle(40, 40, 160, 160) & ~disc(160, 160, 30)
    np.testing.assert_array_equal(after.masks[0].to_array(), expected)


def pasted_labels(data, **options):
    paste = CopyPaste.fit(data, settings=PasteSettings(max_pastes=1, **options))
    plans = [paste.plan(sample_of(), rng(seed)) for seed in range(200)]
    return paste.bank.entries["label"][[plan.pastes[0].cutout for plan in plans]]


def test_class_weights_and_filters(data):
    assert pasted_labels(data, class_weights={"ring": 4}).mean() == pytest.approx(0.8, abs=0.07)
    assert pasted_labels(data, classes=("ring",)).all()
    assert not pasted_labels(data, class_weights={"ring": 0}).any()
    with pytest.raises(CtxaugError, match="no class 'rung'"):
        pasted_labels(data, classes=("rung",))


def test_a_truncated_object_is_pasted_only_with_its_cut_on_the_edge():
    paste = CopyPaste.fit(dataset_of(sample_of(disc(100, 172, 30))))
    for seed in range(10):
        after = paste(sample_of(), rng(seed))
        assert after.boxes[:, 3].tolist() == [200, 200]
        assert after.truncated.all()


def test_cutouts_are_not_enlarged_past_the_limit(paste):
    plans = [paste.plan(sample_of(frame=(900, 900)), rng(seed)) for seed in range(5)]
    assert {one.box[2] - one.box[0] for plan in plans for one in plan.pastes} == {75, 100}


def test_small_objects_lower_the_default_size_limit():
    data = dataset_of(sample_of(disc(50, 50, 7), disc(150, 150, 8)))
    assert CopyPaste.fit(data)(data[0], rng(0)).pasted.sum() == 2
    with pytest.raises(CtxaugError, match=r"too small \(2\).*min_size"):
        CopyPaste.fit(data, settings=PasteSettings(min_size=30))


def test_only_the_training_split_gives_objects():
    data = dataset_of(
        blue(sample_of(disc(100, 100, 30), id="a")),
        sample_of(disc(100, 100, 40), id="b"),
        splits={"train": ("a",), "test": ("b",)},
    )
    assert CopyPaste.fit(data).bank.entries["width"].tolist() == [60]


def test_a_full_image_comes_back_as_it_was(data):
    paste = CopyPaste.fit(data, settings=PasteSettings(max_hidden=0.05))
    full = sample_of(rectangle(0, 0, 200, 200), masks=())
    after, plan = paste.apply(full, rng(0))
    assert after is full
    assert plan.refusals


def test_boxes_alone_say_how_to_get_masks():
    with pytest.raises(CtxaugError, match="fill_masks"):
        CopyPaste.fit(dataset_of(sample_of(disc(100, 100, 30), masks=())))


def test_an_estimated_cutout_loses_its_rim():
    ball = sample_of(disc(100, 100, 80))
    guessed = replace(ball, masks=(replace(ball.masks[0], estimated=True),))
    (entry,) = CopyPaste.fit(dataset_of(guessed)).bank.entries
    assert (entry["width"], entry["estimated"]) == (156, True)


def test_a_resized_sample_comes_back_with_every_mask_at_its_new_size(paste):
    small = sample_of(rectangle(5, 5, 20, 20, (100, 100)), frame=(100, 100))
    resized = replace(small, image=sample_of().image, boxes=2 * small.boxes)
    after = paste.draw(resized, Plan((Paste(0, (130, 130, 190, 190)),)))
    np.testing.assert_array_equal(after.masks[0].to_array(), rectangle(10, 10, 40, 40))


def test_masks_may_be_plain_arrays(paste):
    sample = sample_of(disc(100, 100, 60))
    plain = replace(sample, masks=disc(100, 100, 60)[None] * np.uint8(255))
    ours, theirs = ([m.to_array() for m in paste(one, rng(0)).masks] for one in (sample, plain))
    np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize(
    "image", [np.zeros((9, 9, 3), "f4"), np.zeros((9, 9), "u1"), np.zeros((3, 9, 9), "u1")]
)
def test_an_image_that_is_not_rgb_bytes_is_refused(paste, image):
    sample = sample_of()
    vars(sample)["image"] = image
    with pytest.raises(CtxaugError, match="uint8 array"):
        paste(sample, rng(0))


@pytest.mark.parametrize("masks", [True, False])
def test_pastes_have_the_size_of_their_class_even_in_full_images(masks):
    radii = [25, 38, 44, 48, 52, 58, 64]
    data = dataset_of(*(sample_of(disc(100, 100, r), id=str(r)) for r in radii))
    paste = CopyPaste.fit(data)
    scenes = [one if masks else replace(one, masks=()) for one in data.records] * 10
    plans = [paste.plan(scene, rng(seed)) for seed, scene in enumerate(scenes)]
    sides = [one.box[2] - one.box[0] for plan in plans for one in plan.pastes]
    assert len(sides) > 0.8 * len(scenes)
    assert np.median(sides) == pytest.approx(96, rel=0.2)


def test_a_part_too_thin_for_the_mask_is_not_drawn_outside_the_box():
    boat = rectangle(40, 130, 160, 180) | rectangle(100, 10, 101, 130)
    paste = CopyPaste.fit(dataset_of(blue(sample_of(boat))))
    before = sample_of()
    after = paste.draw(before, Plan((Paste(0, (50, 50, 80, 92)),)))
    assert after.boxes.tolist() == [[50, 79, 80, 92]]
    assert not (after.image != before.image)[:78].any()


def test_pastes_stay_inside_a_window(paste):
    for seed in range(10):
        after = paste(sample_of(), rng(seed), (0.4, -0.5, 1.5, 0.5))
        assert len(after.boxes)
        assert (after.boxes[:, 0] >= 80).all()
        assert (after.boxes[:, 3] <= 100).all()
    with pytest.raises(CtxaugError, match="in fractions"):
        paste(sample_of(), rng(0), (80, 0, 200, 100))
