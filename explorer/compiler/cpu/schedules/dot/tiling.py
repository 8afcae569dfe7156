"""What the schedules of this folder share: how a contraction is cut into vectors, blocks of the depth and tasks."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from explorer.base.dtypes import PRED
from explorer.base.symbolic import Dim, ceil_div, estimate, maximum, minimum
from explorer.compiler.cpu.tasks import even_part
from explorer.compiler.kernels.dot.contraction import Contraction, DotAxis
from explorer.compiler.kernels.dot.ops import as_contraction
from explorer.compiler.loops.builder import LoopBuilder
from explorer.compiler.loops.machine import Machine
from explorer.compiler.plan.facts import Fusion
from explorer.compiler.plan.sizes import volume

_MOST_TASKS = 64
FEW = 4  # rows or columns, up to which copying the other factor costs more than it saves
STREAMED_PER_TASK = 1 << 16  # elements


def vector_unit(c: Contraction, machine: Machine) -> tuple[int, int]:
    """The lanes of a vector of sums, and how many such vectors the registers hold."""
    return min(machine.lanes(c.dtype), machine.vector_bytes // 4), machine.vector_registers // (1 + c.dtype.is_complex)


def with_few_rows(fusion: Fusion) -> Contraction | None:
    """The kernel's contraction, if one factor is a vector or a few. That is then the left one."""
    c = as_contraction(fusion.heroes[0], may_copy=True).oriented()
    thin = c if estimate(c.rows) <= estimate(c.columns) else c.swapped()
    return thin if isinstance(thin.rows, int) and thin.rows <= FEW else None


def streaming_tasks(c: Contraction) -> int:
    return min(_MOST_TASKS, max(1, volume((c.batches, c.columns, *c.depth)) // STREAMED_PER_TASK))


def wanted_tasks(work: int) -> int:
    """Each task copies its factors anew, so their number grows more slowly than the work."""
    return min(_MOST_TASKS, 1 << max(0, (work.bit_length() - 18) // 3))


class DepthPiece(NamedTuple):
    """`length` positions from `start`, in each of `runs` runs from `first_run`."""

    first_run: Dim
    runs: Dim
    start: Dim
    length: Dim


@dataclass(frozen=True)
class Blocks:
    """The depth cut into blocks: several whole runs each, or else a part of one."""

    axis: DotAxis
    runs: int
    length: int

    @classmethod
    def of(cls, axis: DotAxis, size: int) -> Blocks:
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

    def piece(self, block: Dim) -> DepthPiece:
        first_run = 0 if self.axis.runs == self.runs else block // self._in_run * self.runs
        start = (block if self.axis.runs == 1 else block % self._in_run) * self.length
        runs, length = part_size(self.axis.runs, self.runs, first_run), part_size(self.axis.run, self.length, start)
        return DepthPiece(first_run, runs, start, length)


def part_size(total: Dim, size: int, start: Dim) -> Dim:
    """Of the part from `start`, where `total` is cut into parts of `size`."""
    return size if isinstance(total, int) and total % size == 0 else minimum(size, total - start)


def in_vectors(b: LoopBuilder, name: str, length: Dim, axis: DotAxis, visit: Callable[[Dim], None]) -> None:
    """Visit `length` positions of a run. They start at a whole vector, and end at one or at the run's end."""
    with b.loop(name, length // axis.lanes) as step, b.loop("lane", axis.lanes, "vector") as lane:
        visit(step.index * axis.lanes + lane.index)
    if axis.run % axis.lanes != 0:
        with b.when(b.less(0, length % axis.lanes)):
            _in_last_vector(b, axis, lambda lane: visit(length // axis.lanes * axis.lanes + lane))


def in_slot(b: LoopBuilder, axis: DotAxis, start: Dim, visit: Callable[[Dim], None]) -> None:
    """Visit the lanes of the vector at `start` that lie inside its run."""
    is_ragged = axis.run % axis.lanes != 0
    is_whole = b.less(start + axis.lanes - 1, axis.run) if is_ragged else b.const(True, PRED)
    with b.when(is_whole), b.loop("lane", axis.lanes, "vector") as lane:
        visit(lane.index)
    if is_ragged:
        with b.when(b.less(axis.run, start + axis.lanes)):
            _in_last_vector(b, axis, visit)


def _in_last_vector(b: LoopBuilder, axis: DotAxis, visit: Callable[[Dim], None]) -> None:
    rest = axis.run % axis.lanes
    with b.loop("lane", rest if isinstance(rest, int) else axis.lanes, "vector") as lane:  # noqa: SIM117
        with b.when(b.less(lane.index, rest)):
            visit(lane.index)
