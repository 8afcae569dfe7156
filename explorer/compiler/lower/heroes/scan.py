"""The kernels of scans. Steps count in the scan's own direction, so a reversed one differs only in its indices."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import accumulate

from explorer.base.symbolic import Dim, Index, ceil_div, delinearise, linearise, minimum, reshape_index
from explorer.compiler.loops.ir import Value
from explorer.compiler.lower import elements
from explorer.compiler.lower.elements import flatten, regroup
from explorer.compiler.lower.folds import serial
from explorer.compiler.lower.kernel import Kernel, Launch, kernel_of
from explorer.compiler.lower.reducers import Reducer
from explorer.compiler.lower.traversal import CpuLoops
from explorer.compiler.plan.heroes.scan import ColumnScanSchedule, RowScanSchedule, Scan, ShortScanSchedule
from explorer.compiler.plan.nests import BLOCK

Totals = list[Value]
_ROWS_AT_ONCE = 4  # of a strip of columns, between two trips of its running totals through the cache


class _Scanner:
    """One launch. The one that only totals the parts writes no results."""

    def __init__(self, g: Launch, scan: Scan, only_totals: bool) -> None:
        self.g, self.b, self.scan, self.only_totals = g, g.b, scan, only_totals
        self.op = g.fusion.heroes[0]
        self.reducer = Reducer(g, self.op)

    def first(self) -> Totals:
        return self.reducer.neutral() if self.only_totals else self.reducer.first()

    def merge(self, earlier: Sequence[Value], later: Sequence[Value]) -> Totals:
        """The computation gets its arguments in the order in which they lie."""
        return self.reducer.merge(later, earlier) if self.scan.is_reversed else self.reducer.merge(earlier, later)

    def extent(self, part: Dim) -> Dim:
        return minimum(self.scan.part_length, self.scan.length - part * self.scan.part_length)

    def read(self, outer: Dim, step: Dim, inner: Dim) -> Totals:
        return self.reducer.read(self._index(outer, step, inner))

    def write(self, outer: Dim, step: Dim, inner: Dim, totals: Totals) -> None:
        self.g.provide(self.op, self.reducer.finish(totals, from_neutral=False))
        self.g.write_outputs(self._index(outer, step, inner), self.op.operands[0].dims)

    def load_total(self, outer: Dim, part: Dim, inner: Dim) -> Totals:
        position, arrays = self._slot(outer, part, inner), zip(self.g.scratch, self.reducer.dtypes)
        return flatten(elements.load(self.b, buffer, position, dtype) for buffer, dtype in arrays)

    def store_total(self, outer: Dim, part: Dim, inner: Dim, totals: Totals) -> None:
        for buffer, element in zip(self.g.scratch, regroup(totals, self.reducer.dtypes)):
            elements.store(self.b, buffer, self._slot(outer, part, inner), element)

    def _slot(self, outer: Dim, part: Dim, inner: Dim) -> Dim:
        return linearise((outer, part, inner), (self.scan.outer, self.scan.parts, self.scan.inner))

    def _index(self, outer: Dim, step: Dim, inner: Dim) -> Index:
        position = self.scan.length - 1 - step if self.scan.is_reversed else step
        return reshape_index((outer, position, inner), self.scan[:3], self.op.operands[0].dims)


def _launches(kernel: Kernel, scan: Scan, body: Callable[[_Scanner], None]) -> None:
    for only_totals in (True, False) if scan.parts > 1 else (False,):
        with kernel.launch("totals" if only_totals else "") as g:
            body(_Scanner(g, scan, only_totals))


@kernel_of(RowScanSchedule)
def rows(kernel: Kernel, schedule: RowScanSchedule) -> None:
    width, (count,) = schedule.width, schedule.rows.dims

    def body(s: _Scanner) -> None:
        b, loops = s.b, s.g.loops

        def in_lanes(row: Dim) -> None:
            with b.loop("lane", width, "vector") as lane:
                # Lanes lie as memory does, whichever way the scan runs.
                place = width - 1 - lane.index if s.scan.is_reversed else lane.index
                _scan_row(s, schedule, row, place, b.less(0, 1))

        if isinstance(loops, CpuLoops):
            loops.rows(schedule.rows, in_lanes)
            return
        with loops.threads(ceil_div(count * width, BLOCK)) as (block, thread):
            # Every thread of a warp must join its shuffles, so those beyond the last row repeat it and write nothing.
            row = block * (BLOCK // width) + thread // width
            _scan_row(s, schedule, minimum(row, count - 1), thread % width, b.less(row, count))

    _launches(kernel, schedule.scan, body)


def _scan_row(s: _Scanner, schedule: RowScanSchedule, row: Dim, lane: Dim, may_write: Value) -> None:
    b, width = s.b, schedule.width
    outer, part = delinearise(row, (s.scan.outer, s.scan.parts))

    def run(length: Dim, each: int, totals: Totals, read: Callable[[Dim], Totals], start: Dim | None) -> Totals:
        """Fold `length` elements into the totals. With `start`, write each running total from there on."""

        def advance(step: Dim, totals: Totals, inside: Value) -> Totals:
            first, filler = (step * width + lane) * each, s.reducer.neutral() * each
            flat = b.choose(inside, lambda: [x for k in range(each) for x in read(first + k)], lambda: filler)
            own = list(accumulate((flat[k : k + len(totals)] for k in range(0, len(flat), len(totals))), s.merge))
            before, together = _across_lanes(s, lane, width, totals, own[-1])
            if start is not None:
                with b.when(inside & may_write):
                    for k, running in enumerate(own):
                        s.write(outer, start + first + k, 0, s.merge(before, running))
            return s.merge(totals, together)

        whole = length // (width * each)
        with b.loop("step", whole, carry=totals) as loop:
            loop.yields = advance(loop.index, loop.carried, b.less(0, 1))
        rest = length % (width * each)
        return b.choose(
            b.less(0, rest), lambda: advance(whole, loop.results, b.less(lane * each, rest)), lambda: loop.results
        )

    totals, start = s.first(), part * s.scan.part_length
    if s.scan.parts > 1 and not s.only_totals:
        totals = run(part, 1, totals, lambda earlier: s.load_total(outer, earlier, 0), None)
    totals = run(
        s.extent(part), schedule.each, totals, lambda k: s.read(outer, start + k, 0), None if s.only_totals else start
    )
    if s.only_totals:
        with b.when(b.less(lane, 1) & may_write):
            s.store_total(outer, part, 0, totals)


def _across_lanes(s: _Scanner, lane: Dim, width: int, carried: Totals, own: Totals) -> tuple[Totals, Totals]:
    """What all comes before each lane, and what the lanes hold together. Groups of lanes double in size each round."""
    b, halves, distance = s.b, [], 1
    while distance < width:
        other, is_later = [b.shuffle(value, distance) for value in own], b.less(0, lane // distance % 2)
        halves.append((other, is_later))
        own = s.merge(own, other) if s.reducer.monoids else _pick(is_later, s.merge(other, own), s.merge(own, other))
        distance *= 2
    for other, is_later in reversed(halves):
        carried = _pick(is_later, s.merge(carried, other), carried)
    return carried, own


def _pick(condition: Value, these: Totals, those: Totals) -> Totals:
    return [condition.block.builder.select(condition, x, y) for x, y in zip(these, those)]


@kernel_of(ShortScanSchedule)
def short_rows(kernel: Kernel, schedule: ShortScanSchedule) -> None:
    steps = range(schedule.scan.length)

    def visit(s: _Scanner, row: Dim) -> None:
        _, *totals = accumulate((s.read(row, step, 0) for step in steps), s.merge, initial=s.first())
        for step in reversed(steps) if s.scan.is_reversed else steps:  # in the order of memory
            s.write(row, step, 0, totals[step])

    _launches(kernel, schedule.scan, lambda s: s.g.loops.each(schedule.rows, lambda index: visit(s, index[0])))


@kernel_of(ColumnScanSchedule)
def columns(kernel: Kernel, schedule: ColumnScanSchedule) -> None:
    nest, scan, strip = schedule.columns, schedule.scan, schedule.strip

    def locate(index: Index) -> tuple[Dim, Dim, Dim]:
        outer, part = delinearise(index[0], (scan.outer, scan.parts))
        return outer, part, index[1]

    def begin(s: _Scanner, index: Index) -> Totals:
        outer, part, inner = locate(index)
        earlier = 0 if s.only_totals else part
        return serial(s.b, [earlier], s.first(), lambda k, x: s.merge(x, s.load_total(outer, k[0], inner)), "part")

    def run(s: _Scanner, index: Index, first: Dim, count: Dim, totals: Totals) -> Totals:
        outer, part, inner = locate(index)

        def advance(k: Index, totals: Totals) -> Totals:
            step = part * scan.part_length + first + k[0]
            totals = s.merge(totals, s.read(outer, step, inner))
            if not s.only_totals:
                s.write(outer, step, inner, totals)
            return totals

        return serial(s.b, [count], totals, advance, "step")

    def in_registers(s: _Scanner) -> None:
        def visit(index: Index) -> None:
            totals = run(s, index, 0, s.extent(locate(index)[1]), begin(s, index))
            if s.only_totals:
                s.store_total(*locate(index), totals)

        s.g.loops.each(nest, visit)

    def in_strips(s: _Scanner) -> None:
        b, loops = s.b, s.g.loops
        assert strip is not None and isinstance(loops, CpuLoops)

        def load(index: Index) -> Totals:
            return [b.load(buffer, index[1] - corner) for buffer in kept]

        def store(index: Index, totals: Totals) -> None:
            for buffer, value in zip(kept, totals):
                b.store(buffer, index[1] - corner, value)

        with b.at(s.op.lineage, f"{s.op.name}.totals"):
            kept = [b.alloc(value.dtype, strip) for value in s.first()]
        with b.loop("task", nest.parts, "task") as task:
            row, chunk = delinearise(task.index, (nest.dims[0], nest.chunks))
            corner, extent = chunk * strip, s.extent(locate((row, 0))[1])
            loops.each_in(nest, task.index, lambda index: store(index, begin(s, index)))
            with b.loop("band", ceil_div(extent, _ROWS_AT_ONCE)) as band:
                first = band.index * _ROWS_AT_ONCE
                count = minimum(_ROWS_AT_ONCE, extent - first)
                loops.each_in(nest, task.index, lambda index: store(index, run(s, index, first, count, load(index))))
            if s.only_totals:
                loops.each_in(nest, task.index, lambda index: s.store_total(*locate(index), load(index)))

    _launches(kernel, scan, in_registers if strip is None else in_strips)
