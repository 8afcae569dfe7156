"""How the depth and the work of a contraction are cut up on a CPU: by the shape alone."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from explorer.base.symbolic import Dim, ceil_div, maximum, minimum
from explorer.compiler.plan.heroes.contraction import Axis

MOST_TASKS = 64


class Piece(NamedTuple):
    """`length` positions from `start`, in each of `runs` runs from `first_run`."""

    first_run: Dim
    runs: Dim
    start: Dim
    length: Dim


@dataclass(frozen=True)
class Blocks:
    """The depth cut into blocks: several whole runs each, or else a part of one."""

    axis: Axis
    runs: int
    length: int

    @classmethod
    def of(cls, axis: Axis, size: int) -> Blocks:
        if isinstance(axis.run, int) and axis.run <= size:
            return cls(axis, even_part(axis.runs, size // axis.run), axis.run)
        return cls(axis, 1, even_part(axis.run, size, axis.lanes))

    @property
    def size(self) -> int:
        return self.runs * self.length

    @property
    def count(self) -> Dim:
        """Never 0, since the last block writes the results."""
        return maximum(1, ceil_div(self.axis.runs, self.runs) * self._in_run)

    @property
    def _in_run(self) -> Dim:
        return maximum(1, ceil_div(self.axis.run, self.length))

    def piece(self, block: Dim) -> Piece:
        first_run = 0 if self.axis.runs == self.runs else block // self._in_run * self.runs
        start = (block if self.axis.runs == 1 else block % self._in_run) * self.length
        runs, length = part_size(self.axis.runs, self.runs, first_run), part_size(self.axis.run, self.length, start)
        return Piece(first_run, runs, start, length)


def part_size(total: Dim, size: int, start: Dim) -> Dim:
    """Of the part from `start`, where `total` is cut into parts of `size`."""
    return size if isinstance(total, int) and total % size == 0 else minimum(size, total - start)


def wanted_tasks(work: int) -> int:
    """Each task copies its factors anew, so their number grows more slowly than the work."""
    return min(MOST_TASKS, 1 << max(0, (work.bit_length() - 18) // 3))


def even_part(total: Dim, most: int, multiple: int = 1) -> int:
    """A size for parts of at most about `most`, with which the last is not much smaller than the others."""
    most = max(1, most)
    size = -(-total // -(-total // most)) if isinstance(total, int) else most
    return -(-size // multiple) * multiple
