import numpy as np

import ctxaug_jax as ca
from scripts.analysis import small_sets


def test_each_seed_draws_its_images_and_is_scored_on_the_others(tmp_path, monkeypatch, capsys):
    drawn = []

    def all_or_nothing(training, recipe, arms, tests, cache):
        drawn.append({record.id for record in training.records})
        assert len(drawn[-1] | {record.id for record in tests[0].records}) == 10

        def found(record, arm):
            rows = slice(0 if arm.placement == "none" else None)
            scores = np.ones(len(record.labels), np.float32)
            return ca.Detections(record.boxes[rows], scores[rows], record.labels[rows])

        return [[[found(record, arm) for record in tests[0].records] for arm in arms]]

    monkeypatch.setattr(small_sets, "train_and_detect", all_or_nothing)
    ca.save_dataset(ca.make_scenes(10), data := tmp_path / "scenes", "coco")
    small_sets.main(str(data), tmp_path / "out", 3, (0, 1), ("none", "random"))
    assert drawn[0] != drawn[1]
    assert [len(ids) for ids in drawn] == [3, 3]
    assert capsys.readouterr().out.count("better, +100.0 mAP") == 2
