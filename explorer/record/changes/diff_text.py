"""A diff as people read it: the changed lines, with a few unchanged ones around them."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from typing import Literal

from explorer.record.changes.diff import diff
from explorer.record.stage import Line, StageKind

DiffMark = Literal["same", "removed", "added"]
Row = tuple[DiffMark, Line] | int
"""A mark and its line, or a count of unchanged lines that are left out."""

_SIGNS = {"same": " ", "removed": "-", "added": "+"}


class DiffText(str):
    """A string that displays as its lines, with no quotes or escapes."""

    def __repr__(self) -> str:
        return self.removesuffix("\n") or "(no differences)"


def diff_rows(before: Sequence[Line], after: Sequence[Line], kind: StageKind, context: int | None = 3) -> list[Row]:
    """`context` unchanged lines stand around each change, and a count for the rest. None keeps all."""
    runs = [list(run) for _, run in groupby(diff(before, after, kind), lambda row: row.mark)]
    rows: list[Row] = []
    for run in runs:
        lines = [(row.mark, before[row.before or 0] if row.after is None else after[row.after]) for row in run]
        kept = len(run) if context is None else context
        start, end = kept * (run is not runs[0]), len(run) - kept * (run is not runs[-1])
        is_cut = run[0].mark == "same" and context is not None and end - start > 1
        rows += [*lines[:start], end - start, *lines[end:]] if is_cut else lines
    return rows


def diff_text(rows: Sequence[Row]) -> DiffText:
    """Each line starts with "-", "+" or " ", or is "@@ 12 unchanged @@". It is empty if no line changed."""
    if all(isinstance(row, int) or row[0] == "same" for row in rows):
        return DiffText()
    lines = (f"@@ {row} unchanged @@" if isinstance(row, int) else _SIGNS[row[0]] + row[1].text for row in rows)
    return DiffText("".join(f"{line}\n" for line in lines))
