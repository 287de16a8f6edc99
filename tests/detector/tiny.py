"""A detector recipe that compiles and runs in seconds, and data for it."""

import yaml

from ctxaug_jax.datasets.write import save_dataset
from ctxaug_jax.scenes.landscapes import make_scenes


def write_tiny_job(folder, backbone, **changes):
    """The paths of a data set and of a recipe."""
    recipe = {
        "backbone": backbone,
        "steps": 20,
        "batch_size": 4,
        "placement": "random",
        "network": {"size": 64, "width": 8, "first_stage": 3, "scales": [0.2, 0.4]},
    }
    (folder / "recipe.yaml").write_text(yaml.safe_dump(recipe | changes))
    save_dataset(make_scenes(10), folder / "data", "coco")
    return str(folder / "data"), str(folder / "recipe.yaml")
