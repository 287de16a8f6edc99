"""`ctxaug demo`."""

from pathlib import Path

from ctxaug_jax.cli.augment import print_result
from ctxaug_jax.workflows.demo import demo


def run(*, out: Path = Path("ctxaug-demo"), seed: int = 0) -> None:
    """Augment procedural scenes, with no download.

    Args:
        out: A new or empty folder, or an earlier output.
        seed: The same seed gives the same bytes.
    """
    result = demo(out, seed=seed)
    print(
        f"{result.obeyed:.1%} of the pastes obey the scenes' rules: boats on water, cars on roads, "
        f"planes in the sky.\nWith random placement, {result.obeyed_at_random:.1%} would."
    )
    print_result(result.augmented, out)
