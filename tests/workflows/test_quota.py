"""How many copies `augment` writes, how often it uses a cut-out, and what it says of that."""

import re
from collections import Counter

import pytest

import ctxaug_jax as ca
from ctxaug_jax.cli.main import main
from ctxaug_jax.workflows import augment_report
from tests.paste.builders import dataset_of, disc, long_tail, rectangle, sample_of

DATA = long_tail(common=22, rare=2)


def run(tmp_path, data=DATA, **options):
    outcome = ca.augment(data, tmp_path / "out", ca.AugmentSettings(**options))
    written = ca.load_dataset(tmp_path / "out").records
    copies = Counter(record.source for record in written if record.source)
    assert outcome.copies == copies.total()
    uses = Counter(paste.cutout for _, _, paste in outcome.pastes)
    return outcome, [copies[record.id] for record in data.records], max(uses.values())


def test_rare_images_get_more_copies_and_no_cutout_goes_over_its_limit(tmp_path):
    outcome, copies, most = run(tmp_path)
    assert copies == [1] * 22 + [8] * 2  # With the originals, 9 against 2 is the factor of 4.5.
    assert most <= outcome.quota.max_uses == 9
    assert outcome.per_class[1] >= 12
    assert outcome.repeated_classes == ["rare"]


def test_the_users_copies_classes_and_limit_win(tmp_path):
    outcome, copies, _ = run(tmp_path, copies=2)
    assert (copies, len(outcome.pastes), outcome.repeated_classes) == ([2] * 24, 96, [])
    outcome, _, _ = run(tmp_path, paste=ca.PasteSettings(classes=("rare",)))
    assert outcome.per_class.tolist() == [0, 76]
    assert run(tmp_path, copies=5, max_uses=1)[2] == 1


def test_a_repeat_is_written_even_if_it_has_no_room_for_a_paste(tmp_path):
    full = sample_of(rectangle(0, 0, 200, 200), id="full", labels=[1], masks=())
    data = dataset_of(*long_tail(7, 0), full, classes=DATA.classes)
    outcome, copies, _ = run(tmp_path, data, masks="none", paste=ca.PasteSettings(max_hidden=0))
    assert copies[-1] == 5
    assert not any(plan.pastes for plan in outcome.plans[-1])


def test_the_summary_and_the_report_name_starved_classes_and_every_cutout(
    tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(augment_report, "_CUTOUTS", 4)
    bare = sample_of(disc(100, 100, 30), id="bare", labels=[2], masks=())
    data = dataset_of(*long_tail(9, 1), bare, classes=(*DATA.classes, "<bare>"))
    ca.save_dataset(data, tmp_path / "in")
    flags = ["--masks", "none", "--paste.exclude", "03#1"]
    assert main(["augment", str(tmp_path / "in"), "--out", str(tmp_path / "out"), *flags]) == 0
    summary = capsys.readouterr().out
    assert "No cut-out, so not pasted (1): <bare>." in summary
    assert "Only one cut-out (1): rare." in summary
    pages = [path.read_text("utf-8") for path in sorted((tmp_path / "out").glob("*.html"))]
    assert "<th>No cut-out, so not pasted</th><td>&lt;bare&gt;</td>" in pages[-1]
    names = re.findall(r"<code>(\d+)#1</code>", "".join(pages))
    assert (len(pages), sorted(map(int, names))) == (3, [0, 1, 2, 4, 5, 6, 7, 8, 9])


@pytest.mark.parametrize("copies", [None, 3])
def test_one_cutout_among_many_images(tmp_path, copies):
    data = dataset_of(*long_tail(1, 0), *(sample_of(id=f"empty{n}") for n in range(20)))
    _, written, most = run(tmp_path, data, copies=copies)
    assert written == [3] * 21 if copies else most <= 4
