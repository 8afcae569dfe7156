"""The project's Markdown pages, and the examples in them. CONTRIBUTING.md describes the markers."""

import re
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])

RUNNABLE = {"python", "sh"}
ONLY_SHOWN = {"text", "hlo", "llvm", "mlir", "ptx", "json", "toml", "yaml", "ts", "diff"}
MARKERS = {"file", "not run", "fails", "varies"}

markdown = MarkdownIt("commonmark").enable("table")


@dataclass
class Block:
    """A fenced block, with the markers in the comments just above it."""

    language: str
    text: str
    start: int  # the opening fence's line, from 0
    end: int  # the line after the closing fence
    markers: dict[str, str]
    output: "Block | None" = None


def title(page):
    return page.relative_to(ROOT).as_posix()


def blocks(text):
    """A page's blocks in order. A `text` block that directly follows an example is that example's output."""
    found, markers, example = [], {}, None
    for token in markdown.parse(text):
        if token.type == "html_block" and (marker := re.fullmatch(r"<!-- ([a-z ]+)(?:: (.+))? -->\s*", token.content)):
            markers[marker[1]] = marker[2] or ""
            continue
        block = Block(token.info, token.content, *token.map, markers) if token.type == "fence" else None
        if block and example and block.language == "text" and "file" not in markers:
            example.output = block
        elif block:
            found.append(block)
        markers = {}
        example = block if block and block.language in RUNNABLE else None
    return found


def runs(block):
    return block.language in RUNNABLE and not block.markers.keys() & {"file", "not run"}
