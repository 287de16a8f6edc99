import numpy as np
import PIL.Image
import pytest

from ctxaug_jax import CopyPaste, CtxaugError, PasteSettings
from ctxaug_jax.paste.cutout_sources import find_cutouts
from ctxaug_jax.paste.cutouts import read_cutout
from tests.paste.builders import GREY, dataset_of, disc, sample_of, save_cutout

BALL = disc(100, 100, 60)


def test_own_cutouts_add_classes_and_get_no_dark_fringe(tmp_path):
    save_cutout(tmp_path / "ball" / "a.PNG", BALL, colour=(GREY, GREY, 255))
    data = dataset_of(sample_of())
    paste = CopyPaste.fit(data, settings=PasteSettings(blends=("gaussian",)), cutouts=tmp_path)
    after = paste(data[0], np.random.default_rng(0))
    assert (paste.classes, after.labels.tolist()) == (("thing", "ball"), [1, 1])
    assert (after.image[..., :2] == GREY).all()
    assert after.image[..., 2].max() == 255


def test_folders_match_classes_whatever_their_case_and_strays_are_named(tmp_path, caplog):
    for name in ("CAFE\u0301/a.png", "CAFE\u0301/more/b.png", "CAFE\u0301/._a.png", "loose.png"):
        save_cutout(tmp_path / name, BALL)
    found = find_cutouts(tmp_path, ("café",))
    assert {name: list(paths) for name, paths in found.items()} == {
        "café": ["CAFE\u0301/a.png", "CAFE\u0301/more/b.png"]
    }
    assert "loose.png" in caplog.text


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_any_kind_of_transparency_is_read_and_trimmed(tmp_path, mode):
    save_cutout(tmp_path / "a.png", BALL)
    PIL.Image.open(tmp_path / "a.png").convert(mode).save(tmp_path / "b.png")
    alpha = read_cutout(tmp_path / "b.png", 0, "b").pixels[..., 3]
    np.testing.assert_array_equal(alpha > 0, BALL[40:160, 40:160])


@pytest.mark.parametrize(
    ("write", "fault"),
    [
        (PIL.Image.new("RGB", (9, 9)).save, "no transparency"),
        (PIL.Image.new("RGBA", (9, 9)).save, "transparent all over"),
        (lambda path: path.write_bytes(b"not a picture"), "Can't read"),
        (lambda path: None, "no cut-outs"),
    ],
)
def test_unusable_cutouts_are_named(tmp_path, write, fault):
    (tmp_path / "ball").mkdir()
    write(tmp_path / "ball" / "a.png")
    with pytest.raises(CtxaugError, match=fault) as raised:
        CopyPaste.fit(dataset_of(sample_of()), cutouts=tmp_path)
    assert str(tmp_path) in str(raised.value)
