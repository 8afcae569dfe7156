"""What `findings` gives."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Self

from explorer.base import units
from explorer.base.results import Bytes, Result, Rows, Seconds, Share
from explorer.base.tables import Section, Table


class Saving(Result):
    """What a remedy should save, on one device. A figure is None if the remedy saves none of that."""

    seconds: Seconds | None
    """Of the time of one run."""
    bytes: Bytes | None
    """Of the peak memory."""
    compile_seconds: Seconds | None
    """Of the time spent compiling."""
    share: Share
    """The part of this program's cost that is saved. Of time, peak memory and compile time, it is the largest part."""
    share_of: str
    """Which that is: "time", "memory" or "compile time". For a waste that costs no time on this device but would on
    another, it is "time on a GPU or TPU", and `seconds` is None."""
    is_estimated: bool
    """False only if that figure was measured. What follows from a model or from a compiler's plan is an estimate."""

    @property
    def in_words(self) -> str:
        compiling = self.compile_seconds
        figures = {
            "time": f"{units.duration(self.seconds)} a run" if self.seconds else "",
            "memory": f"{units.size(self.bytes)} of peak memory" if self.bytes else "",
            "compile time": f"{units.duration(compiling)} of compile time" if compiling else "",
        }
        basis = "estimated" if self.is_estimated else "measured"
        if self.share_of in figures:
            first = f"{figures.pop(self.share_of)} ({self.cell('share')}), {basis}"
        else:
            first = f"{self.cell('share')} of the {self.share_of}, {basis}, and none on this device"
        others = " and ".join(filter(None, figures.values()))
        return f"{first}; also about {others}" if others else first

    def sections(self) -> list[Section]:
        return [self.in_words]


class Finding(Result):
    """One waste, and what to do about it."""

    kind: str
    """Which [rule](findings.md#the-kinds) found it, such as "donation"."""
    source: str | None
    """The line of your Python to change, such as "model.py:14"."""
    summary: str
    """What is wasted, in one sentence."""
    evidence: list[str]
    """The names of the ops that show it, the most telling first."""
    saving: Saving
    """What the remedy should save."""
    remedy: str
    """What to write instead."""
    what_if: dict[str, object] | None
    """If the remedy can be applied for you, the options that do so: `trace.what_if(**finding.what_if)`."""
    count: int
    """In how many places of the program it was found, such as once in each layer."""

    def sections(self) -> list[Section]:
        return [self.table([self])]

    @classmethod
    def table(cls, rows: Sequence[Self]) -> Table:
        cells: list[tuple[str, str]] = []
        for row in rows:
            place = " ".join(filter(None, [row.source and f"At {row.source}.", row.summary]))
            cells += [("", "")] * bool(cells)
            cells += [(row.kind, place), ("  saves", row.saving.in_words), ("  remedy", row.remedy)]
        return Table((), cells)


class Findings(Rows[Finding]):
    """The largest share first."""

    unchecked: Mapping[str, str] = {}
    """Each kind that could not be looked for, with the reason."""
    notes: Sequence[str] = ()
    """Sentences on what could not be checked, and on what the figures rest on."""

    def sections(self) -> list[Section]:
        return [*super().sections(), *self.notes]
