"""Input past a limit, and input that is damaged at random."""

import json
import re
import struct
import subprocess
import sys
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ctxaug_jax as ca
from ctxaug_jax.core.limits import MAX_OBJECTS
from tests.datasets.builders import coco, contents, lay_out, picture, voc
from tests.paste.builders import dataset_of, disc, sample_of

ROW = "0 0.5 0.5 0.2 0.2\n"
ALIASES = "names: [a]\nk0: &k0 [x, x]\n" + "".join(
    f"k{n + 1}: &k{n + 1} [*k{n}, *k{n}]\n" for n in range(40)
)
ENTITIES = '<!DOCTYPE a [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><annotation>&b;</annotation>'


def huge_png():
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 60_000, 60_000, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(999)))


# The files, the one among them that is padded to 5 GB, and the words of the refusal.
PAST_A_LIMIT = [
    ({"a.png": huge_png(), "a.txt": ROW}, None, "too large"),
    ({"a.jpg": 0, "a.txt": ROW * (MAX_OBJECTS + 1)}, None, "too many objects"),
    ({"a.jpg": 0, "a.txt": ROW}, "a.txt", "limit for text files"),
    ({"a.jpg": 0, "a.txt": ROW}, "a.jpg", "limit for image files"),
    ({"a.jpg": 0, "a.xml": voc()}, "a.xml", "limit for XML files"),
    ({"a.jpg": 0, "annotations.json": "{}"}, "annotations.json", "limit for JSON files"),
    ({"a.jpg": 0, "data.yaml": "names: [a]"}, "data.yaml", "limit for YAML files"),
    ({"a.jpg": 0, "annotations.json": "[" * 10**6}, None, "nested too deeply"),
    ({"a.jpg": 0, "data.yaml": "names: " + "[" * 70 + "]" * 70}, None, "nested too deeply"),
    ({"a.jpg": 0, "data.yaml": "names: &a [*a]"}, None, "nested too deeply"),
    ({"a.jpg": 0, "data.yaml": ALIASES}, None, "1,000,000 values"),
    ({"a.jpg": 0, "a.xml": ENTITIES}, None, "not valid XML"),
    ({"d/" * 70 + "a.jpg": 0}, None, "folders nested"),
]


def test_input_past_a_limit_is_refused_within_a_small_memory(tmp_path):
    for number, (files, padded, _) in enumerate(PAST_A_LIMIT):
        lay_out(tmp_path / str(number), files)
        if padded:
            with (tmp_path / str(number) / padded).open("ab") as file:
                file.truncate(5 * 2**30)
    script = (
        "import resource; resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))\n"
        "from ctxaug_jax.cli.main import main\n"
        f"for n in range({len(PAST_A_LIMIT)}):\n"
        "    assert main(['convert', str(n), '--out', 'out']) == 1"
    )
    result = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    errors = [line for line in result.stderr.splitlines() if line.startswith("error: ")]
    assert result.returncode == 0, result.stderr
    for error, (_, _, words) in zip(errors, PAST_A_LIMIT, strict=True):
        assert words in error


@pytest.mark.parametrize("format", ["coco", "voc", "yolo"])
@pytest.mark.parametrize("name", ["../../x", "/tmp/x", "..\\..\\x", "..", "a: [b] <c> &d #"])
def test_names_stay_text_and_inside_the_output(tmp_path, format, name):
    document = coco({f"{name}/a.jpg": [{}]}, {3: name})
    document["images"][0] |= {"splits": [name, "val"], "source": name}
    lay_out(tmp_path / "in", {"a.jpg": 0, "annotations.json": document})
    out = tmp_path / "deep" / "down" / "out"
    ca.save_dataset(ca.load_dataset(tmp_path / "in"), out, format)
    assert all(path.startswith(("in/", "deep/down/out/")) for path in contents(tmp_path))
    assert ca.load_dataset(out).classes == (name,)


def _valid_files(format, folder):
    if format == "labelme":
        shapes = [{"label": "a", "shape_type": "polygon", "points": [[1, 1], [30, 2], [9, 30]]}]
        document = {"shapes": shapes, "imagePath": "a.jpg", "imageHeight": 40, "imageWidth": 60}
        return {"a.jpg": picture(), "a.json": json.dumps(document).encode()}
    frame = (40, 60)
    sample = sample_of(disc(20, 20, 9, frame), disc(30, 20, 8, frame), frame=frame)
    ca.save_dataset(dataset_of(sample, splits={"train": ("image",)}), folder, format)
    return {name: text for name, text in contents(folder).items() if not name.startswith(".")}


@pytest.fixture(scope="module", params=["coco", "voc", "yolo", "labelme"])
def valid(request, tmp_path_factory):
    return _valid_files(request.param, tmp_path_factory.mktemp("valid") / "data")


TOKENS = re.compile(rb"""\[[^][]*\]|"[^"]*"|[-\w.]+""")
ODD_VALUES = st.sampled_from(
    [
        b"",
        b"null",
        b"-1",
        b"0",
        b"1e999",
        b"NaN",
        b"9" * 30,
        b"[]",
        b"{}",
        b"[[1]]",
        b'"x"',
        b"true",
    ]
)


@settings(max_examples=150)
@given(st.data())
def test_a_damaged_file_gives_a_result_or_a_clear_error(valid, tmp_path_factory, data):
    name = data.draw(st.sampled_from(sorted(valid)))
    spans = [found.span() for found in TOKENS.finditer(valid[name])]
    start, end = data.draw(st.sampled_from(spans))
    damaged = (
        valid[name][:start] + data.draw(ODD_VALUES | st.binary(max_size=4)) + valid[name][end:]
    )
    folder = tmp_path_factory.mktemp("damaged")
    try:
        loaded = ca.load_dataset(lay_out(folder / "in", valid | {name: damaged}))
        ca.save_dataset(loaded, folder / "out", data.draw(st.sampled_from(["coco", "voc", "yolo"])))
    except ca.CtxaugError:
        return
    for record in ca.load_dataset(folder / "out").records:
        assert (record.boxes[:, :2] >= 0).all()
        assert (record.boxes[:, 2:] > record.boxes[:, :2]).all()
        assert (record.boxes[:, 2:] <= record.size[::-1]).all()
