"""Ctrl-C, a full disk and a kill, at every write of the commands that make a data set."""

import errno
import itertools
import shutil
import signal
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import ctxaug_jax as ca
from ctxaug_jax.cli.main import main
from ctxaug_jax.context import tile_dataset
from ctxaug_jax.runtime import parallel
from ctxaug_jax.storage import parts as resuming
from ctxaug_jax.workflows import copies
from ctxaug_jax.workflows import paste_sources as pasting
from tests.datasets.builders import contents, picture
from tests.gan.tiny import CLASSES, layout_of, tiny_settings
from tests.paste.builders import Oracle, disc, save_cutout
from tests.processes import PROGRAM

RANDOM = ca.AugmentSettings(placement="random", copies=2)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("input") / "data"
    ca.save_dataset(ca.make_scenes(3, seed=2), folder)
    return folder


@pytest.fixture(scope="module")
def gan(tmp_path_factory, quick_compiles):
    generator, state = ca.init_gan(CLASSES, tiny_settings())
    ca.Gan(
        generator=generator,
        variables=state.generator.variables,
        classes=CLASSES,
        category_ids=(1, 2, 3),
        format="yolo",
        layouts=layout_of([(0.2, 0.2, 0.8, 0.8, 0)]),
    ).save(folder := tmp_path_factory.mktemp("gan"))
    return folder


@pytest.fixture(params=["augment", "convert", "generate"])
def command(request, data):
    """Runs with an output folder, and gives the exit status."""
    source = request.getfixturevalue("gan") if request.param == "generate" else data
    flags = {
        "augment": ["--placement", "random"],
        "convert": ["--format", "voc"],
        "generate": ["--count", "2", "--keep-all"],
    }[request.param]
    given = contents(source)
    yield lambda out: main([request.param, str(source), *flags, "--out", str(out)])
    assert contents(source) == given


@pytest.fixture
def at_write(monkeypatch):
    """`at_write(n, act)` calls `act` at the nth rename, or halfway through the nth write."""
    monkeypatch.setattr(parallel, "core_count", lambda: 1)
    plan = {"left": -1}

    def watch(name):
        real = getattr(Path, name)

        def method(path, argument, **options):
            plan["left"] -= 1
            if plan["left"] == 0:
                if name.startswith("write"):
                    real(path, argument[: len(argument) // 2])
                plan["act"]()
            return real(path, argument, **options)

        monkeypatch.setattr(Path, name, method)

    for name in ("write_bytes", "write_text", "replace", "rename"):
        watch(name)
    return lambda number, act: plan.update(left=number, act=act)


def raising(error):
    def act():
        raise error

    return act


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (KeyboardInterrupt(), 130, "Interrupted."),
        (OSError(errno.ENOSPC, "No space left on device"), 1, "No space left on device"),
    ],
)
def test_a_fault_at_any_write_leaves_the_earlier_output_and_the_next_run_succeeds(
    command, at_write, error, status, message, tmp_path, capsys
):
    out = tmp_path / "out"
    command(out)
    expected = contents(out)
    for number in itertools.count(1):
        at_write(number, raising(error))
        if not (result := command(out)):
            break
        assert result == status
        assert capsys.readouterr().err.endswith(f"{message}\n")
        assert contents(out) == expected
        shutil.rmtree(tmp_path / ".out.partial", ignore_errors=True)
    assert number > 8
    assert (contents(out), list(tmp_path.iterdir())) == (expected, [out])


def test_the_run_after_a_kill_at_any_write_gives_the_same_bytes(command, at_write, tmp_path):
    live, frozen = tmp_path / "live", tmp_path / "frozen"
    command(live / "out")
    expected = contents(live / "out")
    for number in itertools.count(1):
        at_write(number, lambda: shutil.copytree(live, frozen, ignore_dangling_symlinks=True))
        command(live / "out")
        if not frozen.exists():
            break
        assert command(frozen / "out") == 0
        assert (contents(frozen / "out"), len(list(frozen.iterdir()))) == (expected, 1)
        shutil.rmtree(frozen)
    assert number > 8


def stop_at_the_report(monkeypatch, *arguments):
    with monkeypatch.context() as patch:
        patch.setattr(
            "ctxaug_jax.workflows.augment.render_report",
            lambda *_: raising(KeyboardInterrupt)(),
        )
        with pytest.raises(KeyboardInterrupt):
            ca.augment(*arguments)


@pytest.mark.parametrize("format", ["coco", "voc", "yolo"])
def test_augment_draws_no_image_twice(data, format, tmp_path, monkeypatch):
    ca.augment(data, tmp_path / "unbroken", RANDOM, format)
    stop_at_the_report(monkeypatch, data, tmp_path / "out", RANDOM, format)
    next(tmp_path.glob(".out.partial/**/*_aug2.jpg")).write_bytes(b"")  # as a power cut leaves it
    monkeypatch.delattr(ca.CopyPaste, "apply")
    ca.augment(data, tmp_path / "out", RANDOM, format)
    assert contents(tmp_path / "out") == contents(tmp_path / "unbroken")


@pytest.mark.parametrize("change", ["image", "label", "cutout", "seed"])
def test_augment_starts_again_after_any_change(data, change, tmp_path, monkeypatch):
    save_cutout(tmp_path / "cutouts" / "ball" / "a.png", disc(100, 100, 60))
    data = shutil.copytree(data, tmp_path / "data")
    options = replace(RANDOM, cutouts=tmp_path / "cutouts" if change == "cutout" else None)
    stop_at_the_report(monkeypatch, data, tmp_path / "out", options)
    if change == "image":
        next(data.glob("images/*")).write_bytes(picture(size=(240, 320)))
    elif change == "label":
        text = (data / "annotations.json").read_text()
        (data / "annotations.json").write_text(text.replace('"iscrowd":0', '"iscrowd":1', 3))
    elif change == "cutout":
        (options.cutouts / "ball").rename(options.cutouts / "car")
    else:
        options = replace(options, seed=1)
    for name in ("out", "fresh"):
        ca.augment(data, tmp_path / name, options)
    assert contents(tmp_path / "out") == contents(tmp_path / "fresh")


@pytest.mark.parametrize("fault", [KeyboardInterrupt, MemoryError])
def test_augment_scores_only_the_images_that_it_had_not(data, fault, tmp_path, monkeypatch):
    class Stopping(Oracle):
        def score(self, image, boxes):
            if len(self.calls) == 2:
                raise fault
            return super().score(image, boxes)

    scenes, options = ca.make_scenes(3, seed=2), ca.PasteSettings(candidates=30)
    models = [Stopping(scenes), Oracle(scenes), Oracle(scenes)]
    monkeypatch.setattr(resuming, "PART", 2)
    monkeypatch.setattr(pasting, "_fit_model", lambda *_, left=iter(models): next(left))
    with pytest.raises(fault):
        ca.augment(data, tmp_path / "out", ca.AugmentSettings(paste=options))
    for name in ("out", "unbroken"):
        ca.augment(data, tmp_path / name, ca.AugmentSettings(paste=options))
    assert [len(model.calls) for model in models] == [2, 1, 3]
    assert contents(tmp_path / "out") == contents(tmp_path / "unbroken")


def test_features_are_taken_up_part_by_part(tmp_path, monkeypatch):
    monkeypatch.setattr(resuming, "PART", 4)
    records = ca.make_scenes(10).records
    unbroken = tile_dataset.embed_dataset(records, None, {}, tmp_path)
    (tmp_path / "4.safetensors").write_bytes(b"damaged")
    seen, describe = [], tile_dataset._raw_features
    monkeypatch.setattr(
        tile_dataset,
        "_raw_features",
        lambda part, *rest: seen.extend(part) or describe(part, *rest),
    )
    resumed = tile_dataset.embed_dataset(records, None, {}, tmp_path)
    assert len(seen) == 4
    for ours, theirs in zip(resumed, unbroken, strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_processes_and_a_real_kill_change_no_byte(data, tmp_path, monkeypatch):
    options = replace(RANDOM, copies=250)
    flags = "--placement", "random", "--copies", "250", "--out", tmp_path / "out"
    command = [*PROGRAM, "augment", data, *flags]
    process = subprocess.Popen(command, stderr=subprocess.PIPE)
    while process.poll() is None and not any(tmp_path.glob(".out.partial/**/*_aug9.jpg")):
        time.sleep(0.002)
    process.kill()
    process.communicate(timeout=60)  # The pipe closes only when the workers have gone too.
    assert process.returncode == -signal.SIGKILL
    assert b"Going on" in subprocess.run(command, check=True, stderr=subprocess.PIPE).stderr
    monkeypatch.setattr(copies, "_WORTH_PROCESSES", float("inf"))
    ca.augment(data, tmp_path / "threads", options)
    assert contents(tmp_path / "out") == contents(tmp_path / "threads")
