from dataclasses import replace

import numpy as np
import pytest
import yaml

import ctxaug_jax as ca
from ctxaug_jax.experiments.settings import load_experiment
from ctxaug_jax.experiments.trial import Trial, load_detections
from scripts.analysis import shared_backbone

pytestmark = pytest.mark.usefixtures("quick_compiles")


def test_arms_side_by_side_detect_what_they_do_alone(tmp_path, tiny_backbone):
    scenes = ca.make_scenes(16)
    ids = [record.id for record in scenes.records]
    scenes = replace(scenes, splits={"train": tuple(ids[4:]), "val": tuple(ids[:4])})
    ca.save_dataset(scenes, data := tmp_path / "scenes", "coco")
    network = {"size": 32, "width": 4, "first_stage": 3, "scales": [0.3]}
    detector = {"backbone": tiny_backbone, "steps": 5, "batch_size": 2, "optimizer": "adam"}
    arms = {"none": {"placement": "none"}, "random": None}
    grid = {"data": str(data), "detector": detector | {"network": network}, "arms": arms}
    (file := tmp_path / "grid.yaml").write_text(yaml.safe_dump(grid | {"seeds": [3]}))
    shared_backbone.main(str(file), str(data), tmp_path, ("val",))
    assert ca.run_experiment(load_experiment(file), tmp_path / "val").finished_runs == 2
    assert not list(tmp_path.glob("val/**/model.safetensors"))

    ca.run_experiment(load_experiment(file), tmp_path / "alone", part=2, parts=2)
    plain, shared, alone = (
        np.concatenate([one.scores for one in load_detections(Trial(1, 3, None, arm), out)])
        for arm, out in [
            ("none", tmp_path / "val"),
            ("random", tmp_path / "val"),
            ("random", tmp_path / "alone"),
        ]
    )
    np.testing.assert_allclose(shared, alone, atol=1e-5)
    assert plain.sum() != pytest.approx(alone.sum(), abs=1e-2)
