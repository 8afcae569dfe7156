"""How often one run of a program comes to an instruction."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Frequency:
    most: int | None  # if every branch around it is taken. None in a loop of unknown length
    counted: int | None  # if each conditional takes its branch of most work, which is how totals are made
    reason: str = ""  # why there is no exact number

    @property
    def exact(self) -> int | None:
        return None if self.reason else self.most

    @property
    def if_it_ran(self) -> int | None:
        """In a run that is known to have come to it."""
        return 1 if self.most == 1 else self.exact

    def in_loop(self, trips: int | None, reason: str) -> Frequency:
        if trips is None:
            return self if self.most == 0 else Frequency(None, 0 if self.counted == 0 else None, reason)
        if trips == 0:
            return NEVER
        return Frequency(self.most and self.most * trips, self.counted and self.counted * trips, self.reason)

    def in_branch(self, is_counted: bool, reason: str) -> Frequency:
        if self.most == 0:
            return self
        return Frequency(self.most, self.counted if is_counted else 0, self.reason or reason)

    def __add__(self, other: Frequency) -> Frequency:
        reason = other.reason if other.most is None else self.reason or other.reason
        return Frequency(_sum(self.most, other.most), _sum(self.counted, other.counted), reason)


def _sum(first: int | None, second: int | None) -> int | None:
    return None if first is None or second is None else first + second


NEVER, ONCE = Frequency(0, 0), Frequency(1, 1)
