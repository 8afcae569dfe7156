"""What a check gives."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

from explorer.answers.findings.results import Finding
from explorer.answers.guard.baseline import Figure
from explorer.base import units
from explorer.base.results import Result, Rows
from explorer.base.tables import Section, Table

Outcome = Literal["passes", "grew", "within noise", "became unknown", "not compared", "not checked"]
FAILURES: tuple[Outcome, ...] = ("grew", "became unknown")
_IN_UNITS: dict[Figure, Callable[[Any], str]] = {"kernels": "{:,}".format, "flops": units.flops, "time": units.duration}


class GrownLine(Result):
    """A line whose part of a figure grew."""

    source: str
    """In the new program, such as "model.py:14". In a module with no Python, the name of an op."""
    old: float
    """Its part in the old program, wherever it stood there. 0 for a new line."""
    new: float
    """Its part now."""
    is_bound: bool
    """Whether `old` is only the most that it can have been, since the baseline leaves out the cheap lines."""
    ops: str
    """The weightiest kinds of op that it makes."""


class CheckedFigure(Result):
    """One figure of both programs, for one run on one device."""

    figure: Figure
    """As `summary` calls it, or "time", which is in seconds."""
    old: float | None
    """None if it was unknown."""
    new: float | None
    """None if it is unknown."""
    margin: float | None
    """The share by which it may grow. None if it is not checked."""
    outcome: Outcome
    """The check fails for "grew" and for "became unknown"."""
    is_partial: bool
    """Whether both figures are only what could be counted, such as one step of a loop of unknown length."""
    lines: list[GrownLine]
    """If it grew past its margin, the lines that grew most."""

    def in_units(self, amount: float | None) -> str:
        return "unknown" if amount is None else _IN_UNITS.get(self.figure, units.size)(amount)

    @property
    def change(self) -> str:
        if self.old is None or self.new is None or self.old == self.new:
            return ""
        if not self.old:
            return "from 0"
        ratio = self.new / self.old
        return percent(ratio - 1, "+") if ratio < 2 else f"{ratio:.3g}×" if ratio < 100 else f"{ratio:,.0f}×"


class CheckOutcome(Result):
    """A program held against an older one."""

    passes: bool
    """Whether no figure failed, and no finding is new."""
    summary: str
    """The outcome in one sentence, with the line that grew most."""
    figures: list[CheckedFigure]
    """Kernels, work, traffic, peak and communication, and the time if it was asked for."""
    new_findings: Rows[Finding]
    """The findings that the old program did not have on that line, wherever the line stood."""
    caveats: list[str]
    """What makes the two less than comparable, such as another target, and what could not be compared."""

    def sections(self) -> list[Section]:
        totals = [
            [
                row.figure + ", in part" * row.is_partial,
                *map(row.in_units, (row.old, row.new)),
                row.change,
                "" if row.margin is None else percent(row.margin),
                row.outcome.upper() if row.outcome in FAILURES else row.outcome,
            ]
            for row in self.figures
        ]
        grown = [
            [
                row.figure,
                line.source + " alive at the peak" * (line.source == "arguments"),  # they need not have grown
                "≤ " * line.is_bound + row.in_units(line.old),
                row.in_units(line.new),
                line.ops,
            ]
            for row in self.figures
            for line in row.lines
        ]
        sections: list[Section] = [self.summary, *self.caveats]
        sections.append(Table(["figure", "old", "new", "change", "margin", "outcome"], totals))
        if grown:
            sections += ["What grew most:", Table(["figure", "line", "old", "new", "ops"], grown)]
        if self.new_findings:
            sections += ["New findings:", Finding.table(self.new_findings)]
        return sections


def percent(share: float, sign: str = "") -> str:
    return f"{share:{sign},.0%}" if abs(share) >= 1 else f"{100 * share:{sign}.3g}%"
