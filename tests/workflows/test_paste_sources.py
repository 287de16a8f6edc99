import numpy as np

import ctxaug_jax as ca
from ctxaug_jax.workflows import paste_sources as pasting
from tests.paste.builders import long_tail

DATA = long_tail(common=3, rare=2)


class Even:
    classes = DATA.classes

    def score(self, image, boxes):
        return np.full((len(boxes), 3), 1 / 3)


def test_runs_share_a_table_unless_its_seed_or_its_scoring_differs(tmp_path, monkeypatch):
    fits = []
    monkeypatch.setattr(pasting, "_fit_model", lambda _, recipe, __: fits.append(recipe) or Even())

    def boxes(seed, **options):
        paste = ca.PasteSettings(**{"candidates": 20} | options)
        made = pasting.make_copy_paste(
            DATA, pasting.PasteSourceSettings(paste=paste), seed, tmp_path
        )
        return made.placements.boxes.tolist()

    assert boxes(0) == boxes(0, random_share=0.5) != boxes(1) != boxes(1, candidates=30)
    assert [recipe.seed for recipe in fits] == [0, 1, 1]
