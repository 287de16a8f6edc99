import os
import pickle

import numpy as np
import pytest

from ctxaug_jax import CtxaugError
from ctxaug_jax.paste.bank import Bank
from ctxaug_jax.paste.cutouts import Cutout, CutoutSource
from ctxaug_jax.paste.selection import RejectReason


def noise(seed, height=70, width=45):
    pixels = np.random.default_rng(seed).integers(256, size=(height, width, 4), dtype="u1")
    return Cutout(pixels, 0, CutoutSource("image", seed))


def test_cutouts_come_back_whole_or_at_the_nearest_larger_halving():
    bank = Bank.build([noise(0), (0, RejectReason.SMALL), noise(1, 64, 64)])
    assert (len(bank), bank.reject_counts) == (2, {RejectReason.SMALL: 1})
    np.testing.assert_array_equal(bank.pixels(0, (36, 10)), noise(0).pixels)
    means = noise(1, 64, 64).pixels.reshape(16, 4, 16, 4, 4).mean((1, 3))
    np.testing.assert_allclose(bank.pixels(1, (12, 16)), means, atol=1.5)


def test_other_pixels_never_share_a_file():
    first, second, again = (Bank.build([noise(seed)]) for seed in (2, 3, 2))
    assert first.path == again.path != second.path


def test_a_bank_that_nobody_has_opened_for_weeks_is_deleted():
    unused, used = Bank.build([noise(4)]), Bank.build([noise(5)])
    for bank in (unused, used):
        os.utime(bank.path, (0, 0))
    used.pixels(0, (1, 1))
    Bank.build([noise(6)])
    assert pickle.loads(pickle.dumps(used)).pixels(0, (70, 45)).shape == (70, 45, 4)
    with pytest.raises(CtxaugError, match="fit again"):
        unused.pixels(0, (1, 1))


def test_a_failed_build_leaves_no_file():
    def failing():
        yield noise(7)
        raise KeyboardInterrupt

    folder = Bank.build([noise(8)]).path.parent
    with pytest.raises(KeyboardInterrupt):
        Bank.build(failing())
    assert not list(folder.glob("*.partial"))


def test_a_cache_that_cannot_be_written_is_not_needed(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    bank = pickle.loads(pickle.dumps(Bank.build([noise(9)])))
    np.testing.assert_array_equal(bank.pixels(0, (70, 45)), noise(9).pixels)
