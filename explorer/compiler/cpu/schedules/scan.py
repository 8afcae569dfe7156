"""Scans: across short rows, along rows, or down columns."""

from __future__ import annotations

from functools import partial
from itertools import accumulate

from explorer.base.symbolic import Index, ceil_div, delinearise, estimate, minimum
from explorer.base.units import counted
from explorer.compiler.cpu.tasks import TaskNest, share
from explorer.compiler.kernels.scan import Scan, ScanLaunch, Totals, scan_row
from explorer.compiler.loops.machine import Machine
from explorer.compiler.lower.schedule import Schedule, takes
from explorer.compiler.plan.facts import Fusion
from explorer.compiler.plan.sizes import power_of_two_above, volume

_SHORT_ROW = 16  # elements; up to this stride, the vectoriser reads and writes whole vectors and permutes them
_MANY_ROWS = 64
_MOST_UNROLLED = 128  # instructions
_STEP_WORK = 6  # for one element, in the units of `roles.cost`
_STRIP = 2048  # running totals of one task: they stay in the first-level cache
_LEAST_PART = 1 << 18  # elements
_MOST_PARTS = 32
_ROWS_AT_ONCE = 4  # of a strip of columns, between two trips of its running totals through the cache


def _scan(fusion: Fusion) -> tuple[Scan, int]:
    """With its work. A long axis is cut into parts where one task would have all of it."""
    scan = Scan.of(fusion.heroes[0])
    if volume([scan.outer, ceil_div(scan.inner, _STRIP // 8)]) < 2:
        least = max(1, _LEAST_PART // max(1, estimate(scan.inner)))
        scan = scan.in_parts(min(_MOST_PARTS, scan.length // least))
    return scan, volume(scan.op.operands[0].dims) * (_STEP_WORK + len(fusion.body.instructions))


@takes("reduce-window", precedence=2)
def across_rows(fusion: Fusion, machine: Machine) -> Schedule | None:
    (scan, work), lanes = _scan(fusion), machine.lanes(fusion.widest)
    is_short = scan.length <= _SHORT_ROW and scan.length * len(fusion.body.instructions) <= _MOST_UNROLLED
    if scan.inner != 1 or not is_short or scan.length % lanes == 0 or estimate(scan.outer) < _MANY_ROWS:
        return None
    rows, steps = share((scan.outer,), lanes, work), range(scan.length)

    def visit(s: ScanLaunch, index: Index) -> None:
        _, *totals = accumulate((s.read(index[0], step, 0) for step in steps), s.merge, initial=s.first())
        for step in reversed(steps) if scan.is_reversed else steps:  # in the order of memory
            s.write(index[0], step, 0, totals[step])

    why = "the rows are many, short and fill no whole vectors, so each lane takes one"
    return scan.schedule(f"scan across rows: {rows.describe()}", why, lambda s: rows.each(s.b, partial(visit, s)))


@takes("reduce-window", precedence=1)
def along_rows(fusion: Fusion, machine: Machine) -> Schedule | None:
    scan, work = _scan(fusion)
    if scan.inner != 1:
        return None
    rows = share((scan.outer * scan.parts,), 1, work)
    width = min(machine.lanes(fusion.widest), power_of_two_above(scan.length))

    def visit(s: ScanLaunch, index: Index) -> None:
        with s.b.loop("lane", width, "vector") as lane:
            # Lanes lie as memory does, whichever way the scan runs.
            place = width - 1 - lane.index if scan.is_reversed else lane.index
            scan_row(s, index[0], place, width, 1, s.b.less(0, 1))

    summary = f"scan along rows: {counted(rows.parts, 'task')}, {counted(width, 'lane')}"
    return scan.schedule(summary, "", lambda s: rows.each(s.b, partial(visit, s), "row"))


@takes("reduce-window")
def down_columns(fusion: Fusion, machine: Machine) -> Schedule:
    """A task keeps the running totals of a strip of columns in memory, unless they all fit its registers."""
    (scan, work), lanes = _scan(fusion), machine.lanes(fusion.widest, registers=4)
    dims = (scan.outer * scan.parts, scan.inner)
    if isinstance(scan.inner, int) and scan.inner <= lanes:
        return scan.down_columns(share(dims, lanes, work))
    strip = -(-min(_STRIP, max(_STRIP // 8, volume(dims) // 16)) // lanes) * lanes
    nest = TaskNest(dims, lanes, 1, strip)

    def in_strips(s: ScanLaunch) -> None:
        b = s.b

        def load(index: Index) -> Totals:
            return [b.load(buffer, index[1] - corner) for buffer in kept]

        def store(index: Index, totals: Totals) -> None:
            for buffer, value in zip(kept, totals):
                b.store(buffer, index[1] - corner, value)

        with b.at(s.op.lineage, f"{s.op.name}.totals"):
            kept = [b.alloc(value.dtype, strip) for value in s.first()]
        with b.loop("task", nest.parts, "task") as task:
            row, chunk = delinearise(task.index, (dims[0], nest.chunks))
            corner, extent = chunk * strip, s.extent(s.locate((row, 0))[1])
            nest.each_in(b, task.index, lambda index: store(index, s.begin_column(index)))
            with b.loop("band", ceil_div(extent, _ROWS_AT_ONCE)) as band:
                first = band.index * _ROWS_AT_ONCE
                count = minimum(_ROWS_AT_ONCE, extent - first)
                nest.each_in(b, task.index, lambda index: store(index, s.run_column(index, first, count, load(index))))
            if s.only_totals:
                nest.each_in(b, task.index, lambda index: s.store_total(*s.locate(index), load(index)))

    return scan.down_columns(nest, in_strips)
