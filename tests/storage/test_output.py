import pytest

from ctxaug_jax.core.errors import CtxaugError
from ctxaug_jax.storage.output import check_output, staged_folder, write_atomically


def produce(out, name="a.txt", during=lambda: None):
    with staged_folder(out) as folder:
        (folder / name).write_text("result")
        during()


def names(folder):
    return sorted(path.name for path in folder.glob("[!.]*"))


def interrupt():
    raise KeyboardInterrupt


def test_output_appears_at_the_end_and_replaces_an_earlier_one(tmp_path):
    out = tmp_path / "out"
    produce(out, during=lambda: names(tmp_path) and pytest.fail("visible too early"))
    (out / ".DS_Store").touch()
    produce(out, "b.txt")
    assert (names(out), list(tmp_path.iterdir())) == (["b.txt"], [out])


def test_a_failure_leaves_the_earlier_output_and_nothing_else(tmp_path):
    out = tmp_path / "out"
    produce(out)
    with pytest.raises(KeyboardInterrupt):
        produce(out, "b.txt", interrupt)
    assert (names(out), list(tmp_path.iterdir())) == (["a.txt"], [out])


def test_what_a_killed_run_left_is_cleared(tmp_path):
    (tmp_path / ".out.partial/new").mkdir(parents=True)
    (tmp_path / ".out.partial/new/half.txt").touch()
    produce(tmp_path / "out")
    assert (names(tmp_path / "out"), len(list(tmp_path.iterdir()))) == (["a.txt"], 1)


@pytest.mark.parametrize("name", ["a.txt", "notes.txt", ".env"])
@pytest.mark.parametrize("meanwhile", [False, True])
def test_a_users_edit_or_file_is_never_lost(tmp_path, name, meanwhile):
    out = tmp_path / "out"
    produce(out)

    def edit():
        (out / name).write_text("RESULT")

    if not meanwhile:
        edit()
    with pytest.raises(CtxaugError, match=name):
        produce(out, during=edit if meanwhile else interrupt)
    assert (out / name).read_text() == "RESULT"


@pytest.mark.parametrize("out", ["data", "data/sub/new", ".", "link/new"])
def test_output_keeps_clear_of_the_input(tmp_path, out):
    (tmp_path / "data").mkdir()
    (tmp_path / "link").symlink_to("data")
    with pytest.raises(CtxaugError, match="overlaps the input"):
        check_output(tmp_path / out, [tmp_path / "data"])


def test_a_second_run_on_one_folder_is_refused_and_harms_nothing(tmp_path):
    def second():
        with pytest.raises(CtxaugError, match="Another run"):
            produce(tmp_path / "out", "b.txt")

    produce(tmp_path / "out", during=second)
    assert names(tmp_path / "out") == ["a.txt"]


def test_a_single_file_leaves_nothing_beside_it(tmp_path):
    for content in (b"old", b"new"):
        write_atomically(tmp_path / "sub/a.json", content)
    assert [path.read_bytes() for path in (tmp_path / "sub").iterdir()] == [b"new"]


def test_an_earlier_output_that_a_killed_run_had_moved_aside_comes_back(tmp_path):
    produce(tmp_path / "out")
    (tmp_path / ".out.partial").mkdir()
    (tmp_path / "out").rename(tmp_path / ".out.partial/old")
    with pytest.raises(KeyboardInterrupt):
        produce(tmp_path / "out", "b.txt", interrupt)
    assert names(tmp_path / "out") == ["a.txt"]
