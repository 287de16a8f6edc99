"""Each page of the manual, followed from top to bottom in an empty folder with a little data.

The networks are tiny, training takes no step, and an experiment makes one run. Blocks that need
other machines, and those that repeat a measurement, have only their arguments checked.
"""

import functools
import re
import runpy
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import tyro

import ctxaug_jax as ca
from ctxaug_jax.cli.main import main
from ctxaug_jax.evaluation.generated import LabelCheck
from ctxaug_jax.experiments import run as experiments
from ctxaug_jax.masks import estimate
from ctxaug_jax.networks import pretrained
from ctxaug_jax.workflows import demo, generate
from tests.datasets.builders import lay_out
from tests.paste.builders import disc, save_cutout

pytestmark = pytest.mark.usefixtures("quick_compiles")

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))]
ONLY_PARSED = re.compile(r"scripts[/.]|--hosts|detector_paper|experiments/")
TRAINERS = (
    "context.tile_training",
    "context.crop_training",
    "teacher.training",
    "workflows.train_detector",
    "workflows.train_gan",
)
# Bash does the quoting and the variables. With no PATH, it can start nothing.
SHELL = """
ctxaug() { printf '%s\\0' ctxaug "$@"; printf '\\1'; }
python() { printf '%s\\0' python "$@"; printf '\\1'; }
gcloud() { eval "${@: -1}"; }; srun() { "$@"; }
pip() { :; }; peers/bin/pip() { :; }; peers/bin/python() { :; }; pytest() { :; }; hf() { :; }
set -e; PATH=
"""


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, scenes = tmp_path_factory.mktemp("manual"), ca.make_scenes(12, seed=1)
    ids = tuple(record.id for record in scenes.records)
    splits = {"train": ids[:8], "Segmentation/train": ids[:8], "val": ids[8:10], "test": ids[10:]}
    for name in ("DATA", "VOC2007"):
        data = replace(scenes, classes=("cat", "dog", "person"), splits=splits)
        ca.save_dataset(data, folder / name, "voc")
    other = replace(ca.make_scenes(4, seed=5), classes=("cat", "dog", "person"))
    ca.save_dataset(other, folder / "OTHER_DATA")
    save_cutout(folder / "objects" / "ball" / "a.png", disc(100, 100, 60))
    wall = ca.make_scenes(1, seed=9).records[0].file.read_bytes()
    return lay_out(folder, {"empty_rooms/wall.jpg": wall, "PHOTOS/wall.jpg": wall})


@pytest.fixture
def small_world(files, tiny_backbone, tiny_dinov2, tmp_path, monkeypatch):
    def no_steps(step, state, *arguments, **options):
        return state

    def first_only(trial, experiment, images, out, run=experiments.run_trial):
        if done := next(out.rglob("detections.safetensors"), None):
            shutil.copy(done, trial.folder(out))
        else:
            run(trial, experiment, images, out)

    monkeypatch.chdir(shutil.copytree(files, tmp_path / "home"))
    monkeypatch.syspath_prepend(ROOT / "scripts")
    weights = {"facebook/dinov2-small": tiny_dinov2}
    monkeypatch.setattr(
        pretrained, "_download", lambda name: Path(weights.get(name, tiny_backbone))
    )
    monkeypatch.setattr(estimate, "_load_segmenter", lambda *_: lambda _, rows: [None] * len(rows))
    monkeypatch.setattr(demo, "_SCENES", 8)
    monkeypatch.setattr(experiments, "run_trial", first_only)
    monkeypatch.setattr(generate, "confirm", lambda one, *_: LabelCheck(one.labels >= 0, 0))
    for module in TRAINERS:
        monkeypatch.setattr(f"ctxaug_jax.{module}.train", no_steps)


def commands(block):
    output = subprocess.check_output(["bash", "-c", SHELL + block], text=True)
    return [line.split("\0")[:-1] for line in output.split("\1")[:-1]]


def only_parse(function, parse=tyro.cli, **options):
    parse(functools.wraps(function)(lambda *_, **__: None), **options)


def run_block(block, monkeypatch):
    with monkeypatch.context() as patch:
        if ONLY_PARSED.search(block):
            patch.setattr(tyro, "cli", only_parse)
        for program, *arguments in commands(block):
            if program == "ctxaug":
                assert main(arguments) == 0, arguments
            elif arguments[0].startswith("scripts/"):
                patch.setattr(sys, "argv", arguments)
                runpy.run_path(str(ROOT / arguments[0]), run_name="__main__")
            elif arguments[0] == "-m" and arguments[1].startswith("scripts."):
                patch.setattr(sys, "argv", arguments[1:])
                runpy.run_module(arguments[1], run_name="__main__")


@pytest.mark.parametrize("page", PAGES)
def test_a_page_can_be_followed(page, small_world, monkeypatch):
    text, names = (ROOT / page).read_text("utf-8"), {}
    for language, block in re.findall(r"(?ms)^```(\w*)\n(.*?)^```", text):
        block = re.sub(r"\b1000\b", "4", block)
        if language == "sh":
            run_block(block, monkeypatch)
        elif language == "python":
            exec(block, names)
        elif language == "yaml":
            Path(re.match(r"# (\S+)", block)[1]).write_text(block)
        else:
            assert language == "text"


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md", "CONTRIBUTING.md"])
def test_links_and_the_files_that_are_named_exist(page):
    text = (ROOT / page).read_text("utf-8")
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists()
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", path.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
    for name in re.findall(r"`(\w+/[\w/]+\.(?:py|yaml))`", text):
        assert (ROOT / name).exists() or (ROOT / "ctxaug_jax" / name).exists()


def test_every_public_name_is_in_the_reference():
    text = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert [name for name in ca.__all__ if not re.search(rf"`{name}\b", text)] == []
