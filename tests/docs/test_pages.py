"""The pages keep to the conventions of CONTRIBUTING.md, and every mention of one leads somewhere."""

import json
import re
from itertools import pairwise
from urllib.parse import unquote, urlsplit

import pytest

from tests.docs.pages import MARKERS, ONLY_SHOWN, PAGES, ROOT, RUNNABLE, blocks, markdown, title

MOST_WORDS = 12_000
SOURCES = ["explorer/**/*.py", "benchmarks/*.py", "tools/*.*", "tests/**/*.py", "extension/src/**/*.ts"]

every_page = pytest.mark.parametrize("page", PAGES, ids=title)


def links(text):
    inline = [child for token in markdown.parse(text) for child in token.children or []]
    return [link for token in inline if (link := token.attrs.get("href") or token.attrs.get("src"))]


def anchors(page):
    """As a forge makes them from the headings. The site's build checks its own."""
    tokens = markdown.parse(page.read_text("utf-8"))
    headings = [text for opening, text in pairwise(tokens) if opening.type == "heading_open"]
    plain = ["".join(child.content for child in heading.children) for heading in headings]
    return {re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-") for text in plain}


def is_dead(link, folder, here=None):
    parts = urlsplit(link)
    if parts.scheme:
        return False
    target = folder / unquote(parts.path) if parts.path else here
    return not target.exists() or bool(parts.fragment and parts.fragment not in anchors(target))


@every_page
def test_links_and_anchors_lead_somewhere(page):
    assert [link for link in links(page.read_text("utf-8")) if is_dead(link, page.parent, page)] == []


def test_links_in_notebooks_lead_somewhere():
    cells = [cell for path in ROOT.glob("notebooks/*.ipynb") for cell in json.loads(path.read_bytes())["cells"]]
    found = [link for cell in cells if cell["cell_type"] == "markdown" for link in links("".join(cell["source"]))]
    assert found
    assert [link for link in found if is_dead(link, ROOT / "notebooks")] == []


def test_pages_that_comments_and_messages_name_exist():
    mentions = [
        (title(path), mention)
        for pattern in SOURCES
        for path in ROOT.glob(pattern)
        for mention in re.findall(r"\bdocs/[\w/-]+\.md(?:#[\w-]+)?", path.read_text("utf-8"))
    ]
    assert mentions
    assert [(source, mention) for source, mention in mentions if is_dead(mention, ROOT)] == []


def test_every_picture_is_shown():
    shown = {(page.parent / link).resolve() for page in PAGES for link in links(page.read_text("utf-8"))}
    assert [path for path in ROOT.glob("docs/images/*") if path.resolve() not in shown] == []


@every_page
def test_a_block_runs_or_says_why_not(page):
    for block in blocks(page.read_text("utf-8")):
        place = f"line {block.start + 1}"
        markers = block.markers | (block.output.markers if block.output else {})
        assert block.language in RUNNABLE | ONLY_SHOWN, place
        assert markers.keys() <= MARKERS, place
        assert all(reason for marker, reason in markers.items() if marker != "fails"), place
        assert not block.output or block.output.text, place


@every_page
def test_excerpts_are_in_their_files(page):
    for block in blocks(page.read_text("utf-8")):
        if named := re.match(r"excerpt of (\S+)", block.markers.get("not run", "")):
            source = " ".join((ROOT / named[1]).read_text("utf-8").split())
            parts = [" ".join(part.split()) for line in block.text.splitlines() for part in line.split("...")]
            assert [part for part in parts if part not in source] == [], f"line {block.start + 1}"


def test_the_tutorial_and_the_guides_are_short():
    pages = [ROOT / "docs/tutorial.md", *ROOT.glob("docs/guides/*.md")]
    assert sum(len(page.read_text("utf-8").split()) for page in pages) < MOST_WORDS
