import numpy as np

import ctxaug_jax as ca
from ctxaug_jax.cli.main import main
from ctxaug_jax.context import tile_dataset
from ctxaug_jax.scenes.landscapes import make_scenes, obeys_rules
from tests.processes import finish, logged, two_hosts


def test_it_learns_the_scenes_rules_and_resumes(tmp_path, capsys, monkeypatch):
    ca.save_dataset(make_scenes(120), tmp_path / "data")
    (tmp_path / "recipe.yaml").write_text("backbone: pixels\nsteps: 9\nbatch_size: 16\n")
    out = tmp_path / "model"
    command = ["train-context", f"{tmp_path}/data", "--out", str(out)]
    command += ["--config", f"{tmp_path}/recipe.yaml", "--steps", "240"]
    assert main(command) == 0
    held_out = logged(out, "held_out_loss")
    assert held_out[-1] < held_out[0]

    model, rng, verdicts = ca.load_context_model(out), np.random.default_rng(0), []
    for sample in make_scenes(40, seed=1):
        corners = rng.uniform(0, [270, 210], (200, 2))
        boxes = np.hstack([corners, corners + np.array([50, 30])])
        box, label = np.divmod(model.score(sample.image, boxes)[:, :-1].argmax(), 3)
        verdicts.append(obeys_rules(sample.id, int(label), boxes[box]))
    assert np.mean(verdicts) >= 0.85

    weights = (out / "model.safetensors").read_bytes()
    monkeypatch.delattr(tile_dataset, "embed_tiles")
    assert main(command) == 0
    assert "Resumed from step" in capsys.readouterr().err
    assert (out / "model.safetensors").read_bytes() == weights
    assert main([*command, "--seed", "1"]) == 1
    assert "seed was 0 and is now 1" in capsys.readouterr().err


def test_two_hosts_learn_what_one_does(tmp_path, launch):
    scenes = make_scenes(41)
    ca.save_dataset(scenes, tmp_path / "data")
    command = "train-context", tmp_path / "data", "--backbone", "pixels", "--steps", "4", "--out"
    for process in [launch(*command, tmp_path / "two", *flags) for flags in two_hosts()]:
        finish(process)
    one = ca.train_context(
        ca.load_dataset(tmp_path / "data"),
        tmp_path / "one",
        ca.ContextSettings(backbone="pixels", steps=4),
    )
    for name in ("loss", "held_out_loss"):
        losses = [logged(tmp_path / hosts, name) for hosts in ("one", "two")]
        np.testing.assert_allclose(*losses, rtol=1e-3)
    two, image, box = ca.load_context_model(tmp_path / "two"), scenes[0].image, [[9, 9, 70, 40]]
    np.testing.assert_allclose(two.score(image, box), one.score(image, box), atol=1e-3)
