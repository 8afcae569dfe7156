"""The reference and the internals keep up with the code."""

import re
from dataclasses import fields

import pytest

from explorer.answers.table import ANSWERS
from explorer.base.options import Options
from tests.docs.pages import ROOT
from tools.write_reference import FOLDER, PAGES, UNDOCUMENTED, current_text


@pytest.mark.parametrize("name", PAGES)
def test_a_generated_page_is_current(name):
    assert (FOLDER / name).read_text("utf-8") == current_text(name), "run python tools/write_reference.py"


@pytest.mark.parametrize("name", PAGES)
def test_all_that_is_public_has_a_description(name):
    assert [line for line in current_text(name).splitlines() if UNDOCUMENTED in line] == []


def test_each_answer_has_an_entry():
    page = current_text("api.md")
    assert [name for name in ANSWERS if f"### `trace.{name}`" not in page] == []


def test_each_option_has_a_row():
    page = (FOLDER / "programs.md").read_text("utf-8")
    assert [option.name for option in fields(Options) if f"\n| `{option.name}` |" not in page] == []


def test_files_that_the_internals_name_exist():
    """Except those that an example writes."""
    text = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/internals/*.md"))
    named = set(re.findall(r"[` ]((?:explorer|tests|tools|benchmarks|extension/src)/[\w./-]*)[` ]", text))
    built = {"explorer/view/static", *re.findall(r"<!-- file: (\S+) -->", text)}
    assert named
    assert [name for name in named - built if not (ROOT / name).exists()] == []
