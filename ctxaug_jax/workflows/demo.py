"""The whole job on procedural scenes, whose rules say how well it went."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ctxaug_jax.context.settings import PIXELS, ContextSettings
from ctxaug_jax.paste.copy_paste import CopyPaste
from ctxaug_jax.paste.settings import PasteSettings
from ctxaug_jax.scenes.landscapes import make_scenes, obeys_rules
from ctxaug_jax.storage.output import check_output
from ctxaug_jax.workflows.augment import AugmentSettings, augment
from ctxaug_jax.workflows.augment_result import AugmentResult

_SCENES = 240


@dataclass(frozen=True)
class Demo:
    """What the demo did, the share of its pastes that obey the rules, and random placement's."""

    augmented: AugmentResult
    obeyed: float
    obeyed_at_random: float


def demo(out: str | Path, seed: int = 0) -> Demo:
    """Draw scenes, learn their context from pixels alone, and augment them into `out`."""
    options = AugmentSettings(
        placement="context",
        context_model=ContextSettings(backbone=PIXELS),
        paste=PasteSettings(candidates=500),
        seed=seed,
    )
    check_output(out)
    data = make_scenes(_SCENES, seed)
    result = augment(data, out, options)
    random, rng = CopyPaste.fit(data), np.random.default_rng(seed)
    plans = [[random.plan(record, rng)] for record in data.records]
    baseline = replace(result, paste=random, plans=plans)
    return Demo(result, _share_obeyed(result), _share_obeyed(baseline))


def _share_obeyed(result: AugmentResult) -> float:
    verdicts = [
        obeys_rules(record.id, label, np.array(paste.box, float))
        for record, label, paste in result.pastes
    ]
    return float(np.mean(verdicts))
