"""Runs and models in Cloud Storage, against a fake on loopback."""

import json
import os
import subprocess
import sys

from tests.fake_gcs import fake_gcs

# A process of its own, since the clients read their addresses once.
SCRIPT = """
import signal
from pathlib import Path
import numpy as np
import pytest
from ctxaug_jax.datasets.digests import describe_files
from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.core.settings import settings
from ctxaug_jax.training.loop import train
from ctxaug_jax.training.model_files import load_model, save_model
from ctxaug_jax.runs.folder import open_run

def count(start, **options):
    with open_run("gs://bucket/runs/a", {"rate": 1}) as run:
        step = lambda state, batch, key: (state + batch.sum(), {"loss": state})
        batches = lambda done: [np.ones(2, np.float32)] * 9
        return train(step, np.float32(start), batches, steps=4, run=run, log_every=1, **options)

with pytest.raises(SystemExit):
    count(0, checkpoint_seconds=0, callbacks={3: lambda *_: signal.raise_signal(signal.SIGTERM)})
assert count(100) == 8
with pytest.raises(CtxaugError, match="gs://bucket/runs/a: rate was 1"):
    open_run("gs://bucket/runs/a", {"rate": 2}).__enter__()

@settings
class Card:
    name: str

save_model(Path("gs://bucket/models/b"), "toy", Card(name="b"), {"w": np.arange(3)})
card, variables = load_model("gs://bucket/models/b/", "toy", Card)
assert (card.name, variables["w"].tolist()) == ("b", [0, 1, 2])
assert not list(Path().iterdir())
save_model("local", "toy", card, variables)
assert describe_files("local") == describe_files("gs://bucket/models/b")
with pytest.raises(CtxaugError, match="gs://bucket/models/c is not a trained model"):
    load_model("gs://bucket/models/c", "toy", Card)
with pytest.raises(CtxaugError, match="gs://other/a"):
    open_run("gs://other/a", {}).__enter__()
"""


def test_a_run_resumes_and_a_model_opens(tmp_path):
    with fake_gcs() as (objects, variables):
        command = sys.executable, "-c", SCRIPT
        subprocess.run(command, env=os.environ | variables, cwd=tmp_path, check=True, timeout=200)
    rows = map(json.loads, objects["runs/a/metrics.jsonl"][0].splitlines())
    assert [row["loss"] for row in rows] == [0, 2, 4, 6]
    steps = {name.split("/")[3] for name in objects if name.startswith("runs/a/checkpoints/")}
    assert steps == {"3", "4"}
    assert any(b"loss" in objects[name][0] for name in objects if "/tensorboard/" in name)
