import json
import os
from pathlib import Path

import pytest

import explorer
from explorer import HloError
from tests.answers.guard.programs import DOT, EXP, TANH, chain, trace

pytestmark = pytest.mark.filterwarnings("ignore:.*only one of the two was searched")
FIRST_VERSION = Path(__file__).with_name("version-1.json")  # never written again: later releases must read it
TEXT = FIRST_VERSION.read_text()
NO_BUFFERS = {"kernels": None, "bytes": None, "peak": None, "allow": "all"}


def test_a_baseline_of_the_first_version_still_guards():
    assert trace(chain(DOT, TANH, DOT)).assert_no_worse_than(FIRST_VERSION, flops=0, **NO_BUFFERS).passes
    with pytest.raises(AssertionError, match=r"flops \+50% \(model.py:13\)"):
        trace(chain(DOT, TANH, DOT, DOT)).assert_no_worse_than(FIRST_VERSION, **NO_BUFFERS)


def test_a_run_or_another_folder_changes_no_byte(tmp_path):
    first, second = trace(chain(DOT, TANH, size=8)), trace(chain(DOT, TANH, size=8, first_line=3, folder="/ci"))
    second.run()
    first.save_baseline(tmp_path / "a.json")
    second.save_baseline(tmp_path / "b.json")
    assert (text := (tmp_path / "a.json").read_text()) == (tmp_path / "b.json").read_text()
    assert "ada" not in text and "time" not in text and json.loads(text)["version"] == 1


def test_a_long_program_has_a_short_baseline_that_claims_no_more_than_it_knows(tmp_path):
    ops = [TANH, EXP] * 100 + [DOT]
    trace(chain(*ops)).save_baseline(path := tmp_path / "old.json")
    assert path.stat().st_size < 4000
    ops[150] = DOT
    with pytest.raises(AssertionError, match=r"flops +model.py:160 +≤ 65.5 kFLOP +33.6 MFLOP"):
        trace(chain(*ops)).assert_no_worse_than(path)


@pytest.mark.parametrize(
    "text",
    [TEXT.replace("\n", "\r\n"), "\ufeff" + TEXT, json.dumps(json.loads(TEXT) | {"later": 1}, sort_keys=True)],
    ids=["crlf", "bom", "reformatted"],
)
def test_what_git_or_an_editor_made_of_it_reads_the_same(text, tmp_path):
    (path := tmp_path / "baseline.txt").write_bytes(text.encode())
    new = trace(chain(DOT))
    assert new.assert_no_worse_than(path) == new.assert_no_worse_than(FIRST_VERSION)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (TEXT.replace('  "totals"', '<<<<<<< HEAD\n  "totals"').encode(), "merge conflict, from line 12"),
        (TEXT[:-40].encode(), "is damaged"),
        (TEXT.encode("utf-16"), "not UTF-8"),
        (TEXT.replace('"version": 1', '"version": 2').encode(), "version 2 of the baseline format"),
        (TEXT.replace('"communication": 0', '"communication": -1').encode(), r"damaged: .*\$.totals"),
        (TEXT.replace('"communication": 0', '"communication": NaN').encode(), "is damaged"),
        (TEXT.replace(',\n    "communication": 0', "").encode(), "its totals lack communication"),
    ],
    ids=["conflict", "cut", "utf-16", "newer", "negative", "nan", "lacking"],
)
def test_a_damaged_baseline_is_refused_with_the_cause(content, cause, tmp_path):
    (path := tmp_path / "old.json").write_bytes(content)
    with pytest.raises(HloError, match=cause):
        trace(chain(DOT)).assert_no_worse_than(path)


def test_a_baseline_is_no_program_and_a_missing_one_says_how_to_begin(tmp_path):
    with pytest.raises(HloError, match="is a baseline"):
        explorer.explore(FIRST_VERSION)
    with pytest.raises(HloError, match="save_baseline"):
        trace(chain(DOT)).assert_no_worse_than(tmp_path / "old.json")


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "old.json").write_text(TEXT)
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(HloError, match="No space left"):
        trace(chain(DOT)).save_baseline(path)
    assert path.read_text() == TEXT and list(tmp_path.iterdir()) == [path]
