"""sort and topk on a GPU: a bitonic network for what one block can hold, and merges by rank beyond that."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from explorer.base.symbolic import Dim, Index, ceil_div, minimum
from explorer.compiler.loops.builder import Builder
from explorer.compiler.loops.ir import Value
from explorer.compiler.lower.gpu_loops import GpuLoops
from explorer.compiler.lower.heroes.sort_records import Record, Records, Table, pick
from explorer.compiler.lower.kernel import Kernel, Launch, kernel_of
from explorer.compiler.plan.heroes.sort import BlockSortSchedule, TileSortSchedule
from explorer.compiler.plan.nests import Nest

_BANK_BYTES = 128  # what shared memory serves in one pass


class _Block:
    """The threads of one block, which share out the steps of a loop."""

    def __init__(self, b: Builder, thread: Dim, threads: int) -> None:
        self.b, self.thread, self.threads = b, thread, threads

    @contextmanager
    def shared_loop(self, name: str, extent: Dim) -> Iterator[Dim]:
        with self.b.loop(name, ceil_div(extent, self.threads)) as loop:
            position = loop.index * self.threads + self.thread
            with self.b.when(self.b.less(position, extent)):
                yield position

    def network(
        self, records: Records, table: Table, levels: Dim, pairs: Dim, slots: float, is_filled: Callable[[Dim], Value]
    ) -> None:
        """Sort each run of 2**levels slots. Exchanges always put the lesser record low, so its end may be empty."""
        b, abreast = self.b, _BANK_BYTES // max(4, records.layout.columns[0].bytes)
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


@kernel_of(BlockSortSchedule)
def sort_in_scratch(kernel: Kernel, schedule: BlockSortSchedule) -> None:
    rows = schedule.rows
    with kernel.launch() as g, GpuLoops(g.b).threads(rows.number, schedule.threads) as (row, thread):
        b, records, block = g.b, Records(g, schedule), _Block(g.b, thread, schedule.threads)
        table, bits = Table(b, g.scratch, row * rows.length), records.counter.bits
        with block.shared_loop("col", rows.length) as k:
            table.store(k, records.make(row, k))
        levels = bits - b.prim("clz", b.prim("max", b.index(rows.length - 1, records.counter), 1))
        pairs = records.count(b.const(1, records.counter) << levels - 1, "pairs")
        extent = b.unknown(levels, "levels", 1, bits)
        block.network(records, table, extent, pairs, 2 * records.longest, lambda slot: b.less(slot, rows.length))
        with block.shared_loop("rank", rows.kept) as k:
            records.deliver(row, k, table.load(k))


@kernel_of(TileSortSchedule)
def sort_in_tiles(kernel: Kernel, schedule: TileSortSchedule) -> None:
    rows, run, tile = schedule.rows, schedule.run, schedule.tile
    runs = ceil_div(rows.length, run) if schedule.merged else 1

    def locate(slot: Dim) -> tuple[Dim, Dim, Dim, Value]:
        """The row, the run, the place in that, and whether an element is there."""
        overall = number * (tile // run) + slot // run
        row, which = overall // runs, overall % runs
        return row, which, slot % run, b.less(row, rows.number) & b.less(which * run + slot % run, rows.length)

    with kernel.launch("tiles" if schedule.merged else "") as g:
        b, records = g.b, Records(g, schedule)
        with GpuLoops(b).threads(ceil_div(rows.number * runs, tile // run), schedule.threads) as (number, thread):
            block = _Block(b, thread, schedule.threads)
            with b.at(b.lineage, "records"):
                table = Table(b, [b.alloc(dtype, tile, "shared") for dtype in schedule.layout.columns])
            with block.shared_loop("slot", tile) as slot:
                row, which, k, is_filled = locate(slot)
                with b.when(is_filled):
                    table.store(slot, records.make(row, which * run + k))
            block.network(records, table, run.bit_length() - 1, tile // 2, tile - 1, lambda slot: locate(slot)[3])
            with block.shared_loop("slot", tile) as slot:
                row, which, k, is_filled = locate(slot)
                with b.when(is_filled & b.less(k, rows.kept)):
                    _Runs(g, schedule, 0).put(row, which, k, table.load(slot))
    for level in range(len(schedule.merged)):
        with kernel.launch(f"merge{level}") as g:
            _merge(g, _Runs(g, schedule, level), _Runs(g, schedule, level + 1))


class _Runs:
    """The sorted runs before one merge. Only as much of each is kept as can reach the result."""

    def __init__(self, g: Launch, schedule: TileSortSchedule, level: int) -> None:
        self.g, self.schedule, self.level, self.records = g, schedule, level, Records(g, schedule)
        self.span = schedule.run << level
        self.count, self.room = ceil_div(schedule.rows.length, self.span), minimum(self.span, schedule.rows.kept)

    def size(self, run: Dim) -> Dim:
        return minimum(self.room, self.schedule.rows.length - run * self.span)

    def table(self, row: Dim, run: Dim) -> Table:
        width = len(self.schedule.layout.columns)
        start = row * self.schedule.scratch[0].dims[1] + run * self.room
        return Table(self.g.b, self.g.scratch[self.level % 2 * width :][:width], start)

    def put(self, row: Dim, run: Dim, rank: Dim, record: Record) -> None:
        if self.level == len(self.schedule.merged):
            self.records.deliver(row, rank, record)
        else:
            self.table(row, run).store(rank, record)


def _merge(g: Launch, given: _Runs, merged: _Runs) -> None:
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

    g.loops.each(Nest((records.rows.number, given.count, room)), visit)
