import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ctxaug_jax as ca
from ctxaug_jax.context.crop_training import CropBatch, crop_loss
from ctxaug_jax.context.crops import CropNetwork, score_crops
from ctxaug_jax.context.tile_features import embed_tiles
from ctxaug_jax.context.tile_head import score_tiles
from ctxaug_jax.context.tile_training import TileBatch, tile_loss
from tests.lowering import lower_for_accelerators

BOXES = np.array([[10, 10, 90, 60], [150, 120, 260, 200], [0, 0, 320, 240]], np.float32)


@pytest.fixture(params=["tile_model", "crop_model"], scope="module")
def model(request):
    return request.getfixturevalue(request.param)


@pytest.mark.device
@settings(max_examples=25)
@given(height=st.integers(12, 700), width=st.integers(12, 700), seed=st.integers(0, 99))
def test_no_pixel_inside_a_box_changes_its_score(model, height, width, seed):
    rng = np.random.default_rng(seed)
    image = rng.integers(0, 256, (height, width, 3), np.uint8)
    (left, right), (top, bottom) = (np.sort(rng.choice(n + 1, 2, False)) for n in (width, height))
    changed = image.copy()
    changed[top:bottom, left:right] ^= 255
    box = [[left, top, right, bottom]]
    np.testing.assert_array_equal(model.score(changed, box), model.score(image, box))


def test_pixels_around_a_box_do_change_its_score(model, scenes):
    image = scenes[0].image
    changed = image ^ 255
    changed[120:200, 150:260] = image[120:200, 150:260]
    assert np.abs(model.score(changed, BOXES[1:2]) - model.score(image, BOXES[1:2])).max() > 1e-4


def test_scores_are_probabilities_whatever_else_is_asked(model, scenes):
    image = scenes[0].image
    scores = model.score(image, BOXES)
    assert scores.shape == (3, len(model.classes) + 1)
    np.testing.assert_allclose(scores.sum(1), 1, atol=1e-5)
    copies = 200 if model.description.settings.model == "tiles" else 15
    many = model.score(image, np.tile(BOXES, (copies, 1)))
    np.testing.assert_allclose(many, np.tile(scores, (copies, 1)), atol=1e-5)
    assert model.score(image, []).shape == (0, len(model.classes) + 1)
    assert np.isfinite(model.score(image[:1, :2], [[0, 0, 0, 0], [-5, -5, 9, 9]])).all()


@pytest.mark.device
def test_a_stored_model_gives_the_same_scores(model, scenes, tmp_path):
    model.save(tmp_path)
    loaded = ca.load_context_model(tmp_path)
    assert loaded.classes == model.classes
    image = scenes[1].image
    np.testing.assert_array_equal(loaded.score(image, BOXES), model.score(image, BOXES))


@pytest.mark.parametrize(
    ("image", "boxes", "message"),
    [
        (np.zeros((9, 9, 3), np.float32), BOXES, "uint8"),
        (np.zeros((3, 9, 9), np.uint8), BOXES, r"\(height, width, 3\)"),
        (np.zeros((9, 9, 3), np.uint8), [1, 2, 3, 4], r"\(N, 4\)"),
        (np.zeros((9, 9, 3), np.uint8), [[5, 5, 2, 2]], "left, top, right, bottom"),
        (np.zeros((9, 9, 3), np.uint8), [[0, 0, np.nan, 2]], "left, top, right, bottom"),
    ],
)
def test_wrong_arguments_are_explained(tile_model, image, boxes, message):
    with pytest.raises(ca.CtxaugError, match=message):
        tile_model.score(image, boxes)


@pytest.fixture
def as_on_an_accelerator(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")


def test_the_tile_model_lowers_for_accelerators(tile_model, as_on_an_accelerator):
    variables, f32 = tile_model.variables, np.float32
    pixels, architecture = (
        np.zeros((2, 25, 64, 64, 3), np.uint8),
        tile_model.description.architecture,
    )
    lower_for_accelerators(embed_tiles, architecture, variables["backbone"], pixels)
    features = np.zeros((2, 25, variables["whitening"]["matrix"].shape[1]), f32)
    tiles, boxes = np.zeros((2, 25, 4), f32), np.zeros((2, 4, 4), f32)
    lower_for_accelerators(
        score_tiles, variables["params"], features[0], tiles[0], BOXES, convolves=False
    )
    labels, held_out = np.zeros((2, 4), np.int32), np.zeros((2, 4), bool)
    batch = TileBatch(features, tiles, np.zeros((2, 25, 3), f32), boxes, labels, held_out)
    gradient = jax.grad(tile_loss, has_aux=True)
    lower_for_accelerators(gradient, variables, batch, jax.random.key(0), convolves=False)


def test_the_crop_model_lowers_for_accelerators(crop_model, as_on_an_accelerator):
    network, variables = CropNetwork.of(crop_model.description), crop_model.variables
    canvas, boxes = np.zeros((3, 48, 48, 3), np.uint8), BOXES / 320
    lower_for_accelerators(score_crops, network, 32, variables, canvas[0], boxes[0], boxes)
    batch = CropBatch(canvas, boxes, boxes, boxes, np.zeros(3, np.int32))
    gradient = jax.grad(crop_loss(network, 32, train=True), has_aux=True)
    lower_for_accelerators(gradient, variables, batch, jax.random.key(0))
