"""sort and topk: a bitonic network for what one block can hold, and merges by rank beyond that."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from explorer.base.symbolic import Dim, Index, bounds, ceil_div, estimate, minimum
from explorer.base.units import counted
from explorer.compiler.gpu.grids import BANK_ROW, ThreadGrid, each_thread, launch_size
from explorer.compiler.kernels.sort.records import Record, Records, RecordTable, Sort
from explorer.compiler.loops.ir import Value
from explorer.compiler.loops.machine import WARP, Machine
from explorer.compiler.lower.elements import pick
from explorer.compiler.lower.kernel import KernelBuilder, KernelFunction
from explorer.compiler.lower.schedule import Schedule, takes
from explorer.compiler.plan.facts import Fusion
from explorer.compiler.plan.sizes import power_of_two_above, volume
from explorer.hlo.shapes import ArrayShape

_SHARED_BYTES = 32 << 10
_LEAST_TILE, _LARGEST_TILE = 512, 4096  # records of one block
_MOST_THREADS = 512


class _SortingBlock:
    """The threads of one block, which share out the steps of a loop."""

    def __init__(self, records: Records, thread: Dim, threads: int) -> None:
        self.b, self.records, self.thread, self.threads = records.b, records, thread, threads

    @contextmanager
    def shared_loop(self, name: str, extent: Dim) -> Iterator[Dim]:
        with self.b.loop(name, ceil_div(extent, self.threads)) as loop:
            position = loop.index * self.threads + self.thread
            with self.b.when(self.b.less(position, extent)):
                yield position

    def network(
        self, table: RecordTable, levels: Dim, pairs: Dim, slots: float, is_filled: Callable[[Dim], Value]
    ) -> None:
        """Sort each run of 2**levels slots. Exchanges always put the lesser record low, so its end may be empty."""
        b, records, abreast = self.b, self.records, BANK_ROW // max(4, self.records.layout.columns[0].bytes)
        with b.loop("level", levels) as level, b.loop("step", level.index + 1) as step:
            b.barrier()
            distance = b.const(1, records.counter) << b.index(level.index - step.index, records.counter)
            partner = b.select(b.less(step.index, 1), distance * 2 - 1, distance)  # a level starts by mirroring
            with self.shared_loop("pair", pairs) as pair:
                number = b.index(pair, records.counter)
                lower = number + (number & -distance)
                # Near pairs' low slots lie in half of the banks, so half of the threads take the high slot first.
                is_turned = (distance < abreast) & b.prim("ne", number & abreast // 2, 0)
                first = b.select(is_turned, lower ^ partner, lower)
                one, other = b.unknown(first, "one", 0, slots), b.unknown(first ^ partner, "other", 0, slots)
                with b.when(is_filled(b.unknown(lower ^ partner, "high", 0, slots))):
                    x, y = table.load(one), table.load(other)
                    swaps = records.precedes(y, x) ^ is_turned
                    table.store(one, pick(b, swaps, y, x))
                    table.store(other, pick(b, swaps, x, y))
        b.barrier()


@takes("sort", "topk")
def in_scratch(fusion: Fusion, machine: Machine) -> Schedule:
    """A block sorts a whole row in global memory."""
    sort = Sort.of(fusion.heroes[0])

    def emit(kernel: KernelBuilder) -> None:
        with kernel.launch() as g, each_thread(g.b, sort.rows, _MOST_THREADS) as (row, thread):
            b, records = g.b, Records(g, sort)
            block = _SortingBlock(records, thread, _MOST_THREADS)
            table, bits = RecordTable(b, g.scratch, row * sort.length), records.counter.bits
            with block.shared_loop("col", sort.length) as k:
                table.store(k, records.make(row, k))
            levels = bits - b.prim("clz", b.prim("max", b.index(sort.length - 1, records.counter), 1))
            pairs = records.count(b.const(1, records.counter) << levels - 1, "pairs")
            extent = b.unknown(levels, "levels", 1, bits)
            block.network(table, extent, pairs, 2 * records.longest, lambda slot: b.less(slot, sort.length))
            with block.shared_loop("rank", sort.kept) as k:
                records.deliver(row, k, table.load(k))

    summary = f"bitonic sort in global memory: {launch_size(sort.rows, _MOST_THREADS)}"
    scratch = [ArrayShape(dtype, (sort.rows, sort.length)) for dtype in sort.layout.columns]
    return Schedule(summary, f"{sort.reason}; a row may not fit into shared memory", emit, scratch)


class _TileSort(NamedTuple):
    """A block sorts `tile` records in shared memory, in runs of `run`. Each later launch merges pairs of runs."""

    sort: Sort
    tile: int
    run: int
    threads: int
    merges: int
    room: int  # for the records of one row in the scratch


@takes("sort", "topk", precedence=1)
def in_tiles(fusion: Fusion, machine: Machine) -> Schedule | None:
    sort = Sort.of(fusion.heroes[0])
    layout, longest = sort.layout, bounds(sort.length)[1]
    largest = min(_LARGEST_TILE, power_of_two_above(_SHARED_BYTES // layout.bytes + 1) // 2)
    # Merging by rank trusts the order to be consistent, and its launches are counted in advance.
    if largest < 2 * WARP or (longest > largest and not (layout.keys and isinstance(sort.length, int))):
        return None
    run = max(2, power_of_two_above(int(longest))) if longest <= largest else max(2 * WARP, largest // 2)
    tile = max(run, min(largest, _LEAST_TILE, max(2 * WARP, power_of_two_above(volume([sort.rows, run])))))
    runs, threads = -(-int(longest) // run), min(_MOST_THREADS, tile // 2)
    spans = [run << k for k in range((runs - 1).bit_length())]  # of a run before each merge
    room = max((-(-int(longest) // span) * min(span, estimate(sort.kept)) for span in spans), default=0)
    return Schedule(
        f"bitonic sort in shared memory: {launch_size(ceil_div(sort.rows * runs * run, tile), threads)}"
        + (f", then {counted(len(spans), 'merge')}" if spans else ""),
        sort.reason + ("; runs merge without barriers, since each record can find its own rank" if spans else ""),
        partial(_emit_tiles, _TileSort(sort, tile, run, threads, len(spans), room)),
        [ArrayShape(dtype, (sort.rows, room)) for dtype in layout.columns] * min(2, len(spans)),
    )


def _emit_tiles(plan: _TileSort, kernel: KernelBuilder) -> None:
    sort, run, tile = plan.sort, plan.run, plan.tile
    runs = ceil_div(sort.length, run) if plan.merges else 1

    def locate(slot: Dim) -> tuple[Dim, Dim, Dim, Value]:
        """The row, the run, the place in that, and whether an element is there."""
        overall = number * (tile // run) + slot // run
        row, which = overall // runs, overall % runs
        return row, which, slot % run, b.less(row, sort.rows) & b.less(which * run + slot % run, sort.length)

    with kernel.launch("tiles" if plan.merges else "") as g:
        b, records = g.b, Records(g, plan.sort)
        with each_thread(b, ceil_div(sort.rows * runs, tile // run), plan.threads) as (number, thread):
            block = _SortingBlock(records, thread, plan.threads)
            table = RecordTable(b, [b.alloc(dtype, tile, "shared", "records") for dtype in sort.layout.columns])
            with block.shared_loop("slot", tile) as slot:
                row, which, k, is_filled = locate(slot)
                with b.when(is_filled):
                    table.store(slot, records.make(row, which * run + k))
            block.network(table, run.bit_length() - 1, tile // 2, tile - 1, lambda slot: locate(slot)[3])
            with block.shared_loop("slot", tile) as slot:
                row, which, k, is_filled = locate(slot)
                with b.when(is_filled & b.less(k, sort.kept)):
                    _SortedRuns(g, plan, 0).put(row, which, k, table.load(slot))
    for level in range(plan.merges):
        with kernel.launch(f"merge{level}") as g:
            _merge(g, _SortedRuns(g, plan, level), _SortedRuns(g, plan, level + 1))


class _SortedRuns:
    """The sorted runs before one merge. Only as much of each is kept as can reach the result."""

    def __init__(self, g: KernelFunction, plan: _TileSort, level: int) -> None:
        self.g, self.plan, self.level, self.records = g, plan, level, Records(g, plan.sort)
        self.span = plan.run << level
        self.count, self.room = ceil_div(plan.sort.length, self.span), minimum(self.span, plan.sort.kept)

    def size(self, run: Dim) -> Dim:
        return minimum(self.room, self.plan.sort.length - run * self.span)

    def table(self, row: Dim, run: Dim) -> RecordTable:
        width = len(self.plan.sort.layout.columns)
        start = row * self.plan.room + run * self.room
        return RecordTable(self.g.b, self.g.scratch[self.level % 2 * width :][:width], start)

    def put(self, row: Dim, run: Dim, rank: Dim, record: Record) -> None:
        if self.level == self.plan.merges:
            self.records.deliver(row, rank, record)
        else:
            self.table(row, run).store(rank, record)


def _merge(g: KernelFunction, given: _SortedRuns, merged: _SortedRuns) -> None:
    """A record's new rank is its old one, plus the number of the other run's records that precede it."""
    b, records, room = g.b, given.records, given.room
    assert isinstance(room, int)

    def visit(index: Index) -> None:
        row, run, k = index
        other = run + 1 - run % 2 * 2
        with b.when(b.less(k, given.size(run))):
            record, size = given.table(row, run).load(k), b.index(given.size(other), records.counter)
            with b.loop("bit", room.bit_length(), carry=[b.const(0, records.counter)]) as bit:
                (found,) = bit.carried
                trial = found + (b.const(1, records.counter) << b.index(room.bit_length() - 1 - bit.index, found.dtype))

                def probe() -> list[Value]:
                    theirs = given.table(row, other).load(records.slot(trial - 1, "probe"))
                    return [b.select(records.precedes(theirs, record), trial, found)]

                bit.yields = b.choose(trial <= size, probe, lambda: [found])
            rank = k + b.unknown(bit.results[0], "preceding", 0, room)
            with b.when(b.less(rank, merged.room)):
                merged.put(row, run // 2, rank, record)

    ThreadGrid((records.sort.rows, given.count, room)).each(b, visit)
