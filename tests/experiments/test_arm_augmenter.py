from dataclasses import replace

import numpy as np
import pytest

import ctxaug_jax as ca
from ctxaug_jax.experiments.arm_augmenter import ArmAugmenter, enlarge_and_reblend
from ctxaug_jax.experiments.settings import Distractors

SCENES = ca.make_scenes(20)
NAME = SCENES.classes[2]


def treated(**arm):
    """One-class samples, each with what the arm makes of it: those with objects, and the rest."""
    augmenter, rng = ArmAugmenter.fit(ca.Arm(**arm), SCENES, NAME, 0), np.random.default_rng(0)
    pairs = [(sample, augmenter(sample, rng)) for sample in augmenter.data]
    assert augmenter.classes == (NAME,)
    assert not any(after.labels.any() for _, after in pairs)
    groups = [[pair for pair in pairs if bool(len(pair[0].labels)) == has] for has in (True, False)]
    assert all(groups)
    return groups


def test_only_negative_images_get_pastes():
    positives, negatives = treated(placement="random", negatives_only=True)
    assert all(after is before for before, after in positives)
    assert all(len(after.labels) and after.pasted.all() for _, after in negatives)


def test_oversampling_swaps_negatives_for_real_positives():
    positives, negatives = treated(placement="none", control="oversample")
    assert all(after is before for before, after in positives)
    assert {after.id for _, after in negatives} <= {before.id for before, _ in positives}


def test_with_the_context_removed_no_object_is_real():
    positives, negatives = treated(placement="random", control="remove_context", paste_schedule=[1])
    assert all(len(after.labels) and after.pasted.all() for _, after in positives)
    assert not any(len(after.labels) for _, after in negatives)


def test_distractors_change_pixels_and_add_no_label(tmp_path):
    ca.save_dataset(SCENES, tmp_path / "others", "coco")
    others = ca.PasteSettings(classes=SCENES.classes[:1], blends=("none",))
    distractors = Distractors(data=str(tmp_path / "others"), paste=others)
    one = ca.PasteSettings(max_pastes=1, blends=("none",))
    _, negatives = treated(placement="random", paste=one, distractors=distractors)
    for before, after in negatives:
        [mask] = after.masks
        changed = (before.image != after.image).any(axis=2)
        assert np.count_nonzero(changed & ~mask.to_array()) > 500
    with pytest.raises(ca.CtxaugError, match="can't be a distractor"):
        ArmAugmenter.fit(ca.Arm(placement="random", distractors=distractors), SCENES, None, 0)


@pytest.mark.parametrize("left", [0, 40])
def test_an_enlarged_object_fills_its_new_box(left):
    image = np.zeros((100, 120, 3), np.uint8)
    image[30:70, left : left + 40] = 200
    mask = ca.Bitmap.from_array(image[..., 0] > 0)
    sample = ca.Sample(
        id="a", image=image, boxes=mask.box[None], labels=np.array([0]), masks=(mask,)
    )
    arm = replace(ca.Arm(), paste=ca.PasteSettings(blends=("none",)))
    after = enlarge_and_reblend(sample, arm, np.random.default_rng(0))
    drawn = ca.Bitmap.from_array(after.image[..., 0] > 0).box
    np.testing.assert_allclose(after.boxes[0], drawn, atol=0.5)
    assert 48 <= drawn[3] - drawn[1] <= 60
