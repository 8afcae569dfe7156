"""What came of an edit."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from explorer.answers.agreement import Kind
from explorer.answers.running.racing import Difference, Spread
from explorer.base import units
from explorer.base.results import Result
from explorer.base.tables import Section, Table

_COUNTERS = {
    "executions": "Warp instructions",
    "requests": "Global requests",
    "sectors": "Sectors moved",
    "bank_conflicts": "Bank conflicts",
    "divergent": "Divergent branches",
}


class EditTimes(Result):
    """The original and the edit, timed in alternation."""

    original: Spread
    """The quartiles `low`, `median` and `high` of its runs, and the number of `runs`."""
    edited: Spread
    """The same for the edit."""
    difference: Difference
    """Its `ratio` is above 1 where the edit is faster. `is_noise` and `words` say whether that counts."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(self.values()))

    def cells(self, spell: Callable[[float], str]) -> list[str]:
        sides = (f"{spell(s.median)} ±{(s.high - s.low) / 2 / s.median:.0%}" for s in (self.original, self.edited))
        return [*sides, self.difference.words]


class Edit(Result):
    """A run of the program with one kernel's code replaced."""

    kernel: str
    """The name of the kernel that was edited."""
    device: str
    """Where the program ran."""
    verdict: Kind
    """The verdict on the program's result."""
    agrees: bool | None
    """Whether the result agrees with the reference's, or None where they cannot be compared."""
    summary: str
    """The verdict in a sentence."""
    without_elements: str
    """The same sentence without any element of an array."""
    same_bits: bool
    """Whether the result has the very bits of the original's."""
    made_up: str
    """Which data was made up, in words. Empty if none was."""
    seconds: EditTimes | None
    """The whole program's measured time; on a GPU, by events and without transfers. None on the simulator."""
    cycles: EditTimes | None
    """On a CPU, what the processor's cycle counter gave this kernel alone."""
    counters: dict[str, tuple[int, int]]
    """On the simulator, each of this kernel's counters as (original, edit)."""
    result: Any
    """What the edited program returned."""

    def sections(self) -> list[Section]:
        return [self.summary, Table(("", "original", "edit", "change"), self.rows()), self.method()]

    def rows(self) -> list[list[str]]:
        """For each figure: its name, the original's, the edit's, and the change."""
        rows = [["Program", *self.seconds.cells(units.duration)]] if self.seconds else []
        rows += [["Kernel cycles", *self.cycles.cells(_thousands)]] if self.cycles else []
        counted = ((title, self.counters[name]) for name, title in _COUNTERS.items() if name in self.counters)
        return rows + [[title, f"{old:,}", f"{new:,}", _change(old, new)] for title, (old, new) in counted]

    def method(self) -> str:
        data = f" Made-up data: {self.made_up}." if self.made_up else ""
        if not (times := self.seconds):
            return f"Simulated, for this kernel: the simulator gives no times.{data}"
        medians = f"medians of {times.original.runs:,} and {times.edited.runs:,} runs"
        return f"Measured on {self.device} in alternation: {medians}, ± half the distance between the quartiles.{data}"


def _thousands(cycles: float) -> str:
    return f"{cycles / 1e6:.3g} M" if cycles >= 999_500 else f"{cycles / 1e3:.3g} k"


def _change(before: int, after: int) -> str:
    return "the same" if after == before else f"{after / before - 1:+.1%}" if before else "new"
