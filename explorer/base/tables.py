"""Sentences and tables, as text for a terminal and as HTML for a notebook."""

from __future__ import annotations

import io
import re
import shutil
import textwrap
from collections.abc import Sequence
from html import escape
from typing import NamedTuple

from explorer.base.errors import showable

MOST_ROWS = 20
_LONGEST_WORD = 60  # that is never broken
_GAP = 2
_CODE = re.compile(r"`([^`\n]+)`")
_FIGURE = re.compile(r"([-+~]?[\d.,]+(e[-+]?\d+)?( ?[\w%/]+)?|unknown|nan|-?inf)?")


class Table(NamedTuple):
    titles: Sequence[str]  # empty for a table of names and their values
    rows: Sequence[Sequence[str]]

    @property
    def alignments(self) -> list[str]:
        """Figures stand flush right."""
        columns = zip(*self.rows)
        return ["right" if self.titles and all(map(_FIGURE.fullmatch, cells)) else "left" for cells in columns]


Section = str | Table


class Displayed:
    def sections(self) -> list[Section]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return as_text(shortened(self.sections()))

    def _repr_html_(self) -> str:
        return "".join(map(_html, shortened(self.sections())))


def as_text(sections: Sequence[Section], wraps_sentences: bool = False) -> str:
    """Long cells wrap between words at the terminal's width. A table whose words need more is wider.

    A notebook wraps sentences itself, but a terminal breaks their words, and a log not at all.
    """
    import rich.console
    import rich.table

    page, width = io.StringIO(), shutil.get_terminal_size((120, 0)).columns
    console = rich.console.Console(
        file=page, width=width, color_system=None, force_jupyter=False, markup=False, emoji=False, highlight=False
    )
    for section in filter(None, sections):
        if isinstance(section, str):
            console.print(_wrapped(showable(section), width) if wraps_sentences else showable(section), soft_wrap=True)
        elif section.rows:
            table = rich.table.Table(box=None, pad_edge=False, show_header=bool(section.titles))
            widths = _widths(section, width)
            console.width = max(width, sum(widths) + _GAP * len(widths))
            for number, side in enumerate(section.alignments):
                title = section.titles[number] if section.titles else ""
                table.add_column(
                    title, justify="right" if side == "right" else "left", overflow="fold", width=widths[number]
                )
            for row in section.rows:
                table.add_row(*map(showable, row))
            console.print(table)
    return "\n".join(line.rstrip() for line in page.getvalue().splitlines())


def _wrapped(text: str, width: int) -> str:
    wrapper = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False)
    return "\n".join(map(wrapper.fill, text.split("\n")))


def _widths(table: Table, room: int) -> list[int]:
    """The widest columns give way first, down to their longest word. A figure is one word with its unit."""
    from rich.cells import cell_len

    widths, least = [], []
    for number, (cells, side) in enumerate(zip(zip(*table.rows), table.alignments)):
        title = table.titles[number] if table.titles else ""
        lines = [line for cell in (title, *cells) for line in showable(cell).expandtabs().split("\n")]
        words = [*title.split(), *cells] if side == "right" else (word for line in lines for word in line.split())
        widths.append(min(max(map(cell_len, lines)), max(room, _LONGEST_WORD)))
        least.append(min(max(map(cell_len, words), default=0), _LONGEST_WORD))
    for _ in range(sum(widths) + _GAP * (len(widths) - 1) - room):
        if loose := [number for number, width in enumerate(widths) if width > least[number]]:
            widths[max(loose, key=widths.__getitem__)] -= 1
    return widths


def shortened(sections: Sequence[Section], most: int = MOST_ROWS, hint: str = "") -> list[Section]:
    shown: list[Section] = []
    for section in sections:
        if isinstance(section, Table) and (more := len(section.rows) - most) > 1:
            shown += [Table(section.titles, section.rows[:most]), f"and {more:,} more rows{hint}"]
        elif section:
            shown.append(section)
    return shown


def _html(section: Section) -> str:
    def text(words: str) -> str:
        escaped = escape(showable(words)).replace("$", "<span>$</span>")  # or a notebook would typeset it as maths
        return _CODE.sub(r"<code>\1</code>", escaped)

    if isinstance(section, str):
        return f'<p style="white-space:pre-wrap;margin:0.4em 0">{text(section)}</p>'
    sides = section.alignments

    def row(tag: str, cells: Sequence[str]) -> str:
        inner = (f'<{tag} style="text-align:{side}">{text(cell)}</{tag}>' for cell, side in zip(cells, sides))
        return f"<tr>{''.join(inner)}</tr>"

    head = f"<thead>{row('th', section.titles)}</thead>" if section.titles else ""
    body = "".join(row("td", cells) for cells in section.rows)
    return f'<table style="margin-left:0">{head}<tbody>{body}</tbody></table>'
