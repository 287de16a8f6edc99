import subprocess
import sys
from dataclasses import replace

import numpy as np

from ctxaug_jax.cli.main import main
from ctxaug_jax.core.bitmaps import Bitmap
from ctxaug_jax.datasets.load import load_dataset
from tests.datasets.builders import lay_out, objects, picture, voc

FILES = {
    "train/a.xml": voc(("owl", 1, 1, 9, 9)),
    "train/a.jpg": 1,
    "val/b.xml": voc(),
    "val/b.jpg": 2,
}


def test_convert_and_inspect_never_import_jax(tmp_path):
    lay_out(tmp_path / "in", FILES)
    script = (
        "import sys; from ctxaug_jax.cli.main import main\n"
        "assert main(['convert', 'in', '--out', 'out', '--format=yolo', '--split=train']) == 0\n"
        "assert main(['inspect', 'out']) == 0 and 'jax' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert objects(load_dataset(tmp_path / "out")) == {"a": [("owl", 0, 0, 9, 9)]}


def test_a_truncated_image_stops_it_and_leaves_nothing(tmp_path, capsys):
    lay_out(tmp_path / "in", FILES | {"val/b.jpg": picture()[:-50]})
    assert main(["convert", str(tmp_path / "in"), "--out", str(tmp_path / "out")]) == 1
    assert "b.jpg: it is truncated" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_output_among_the_images_of_a_named_file_is_refused(tmp_path, capsys):
    lay_out(tmp_path, FILES)
    assert main(["convert", str(tmp_path / "val/b.xml"), "--out", str(tmp_path / "val/out")]) == 1
    assert "overlaps the input" in capsys.readouterr().err


def test_estimated_masks_are_written_and_marked(tmp_path, monkeypatch, capsys):
    def refuse_the_second(data, method, weights):
        assert (method, weights) == ("sam", "local")
        guess = Bitmap(np.ones((3, 3), bool), 2, 2, data.records[0].size, estimated=True)
        return data.with_records([replace(data.records[0], masks=(guess, None))])

    monkeypatch.setattr("ctxaug_jax.workflows.convert.fill_masks", refuse_the_second)
    monkeypatch.chdir(tmp_path)
    lay_out(tmp_path / "in", {"a.xml": voc(("owl", 1, 1, 9, 9), ("owl", 21, 1, 29, 9)), "a.jpg": 1})
    assert main(["convert", "in", "--out=out", "--masks=sam", "--mask-weights=local"]) == 0
    guess, refused = load_dataset("out")[0].masks
    assert (guess.estimated, guess.decode().area, refused) == (True, 9, None)
    assert "1 estimated, 1 still missing" in capsys.readouterr().out
