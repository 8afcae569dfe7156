"""The code of tiled transposes. A tile is filled along the input's runs, and emptied along the output's."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from explorer.base.dtypes import PRED, U32, DType, unsigned_of
from explorer.base.symbolic import Dim, bounds, ceil_div, delinearise, linearise, minimum, product
from explorer.compiler.loops.builder import Builder
from explorer.compiler.loops.ir import Buffer, Value
from explorer.compiler.loops.machine import WARP
from explorer.compiler.lower.elements import flatten, regroup
from explorer.compiler.lower.gpu_loops import GpuLoops
from explorer.compiler.lower.kernel import Kernel, Launch, kernel_of
from explorer.compiler.lower.traversal import CpuLoops
from explorer.compiler.plan.nests import Nest
from explorer.compiler.plan.transposes import SQUARE, CpuTransposeSchedule, GpuTransposeSchedule, TransposeSchedule

_BANK_ROW = 128  # bytes
_CACHE_LINE = 64  # bytes


class _Tile:
    """One tile of the kernel's elements. The staged values are flat: a complex one is two."""

    def __init__(self, g: Launch, schedule: TransposeSchedule, number: Dim) -> None:
        self.g, self.turn = g, schedule.turn
        self.batch, row, column = delinearise(number, schedule.tiles)
        self.top, self.left = row * schedule.tile[0], column * schedule.tile[1]
        self.rows_left, self.columns_left = self.turn.dims[1] - self.top, self.turn.dims[2] - self.left
        self.owners = [op for op, _ in self.turn.staged for _ in range(1 + op.dtype.is_complex)]

    def compute(self, row: Dim, column: Dim) -> list[Value]:
        """At coordinates in the whole array."""
        at = self.batch, row, column
        return flatten(self.g.read(place.op, self.turn.index_of(place, at)) for place in self.turn.staged)

    def finish(self, row: Dim, column: Dim, values: Sequence[Value]) -> None:
        """At coordinates in the tile."""
        staged = [place.op for place in self.turn.staged]
        for op, element in zip(staged, regroup(values, [op.dtype for op in staged])):
            self.g.provide(op, [element])
        self.g.write_outputs((self.batch, self.top + row, self.left + column), self.turn.dims)

    def each_value(self, make: Callable[[int], Value | None]) -> list[Value]:
        """Runs `make` for each staged value, as code that belongs to its instruction."""
        made = []
        for k, op in enumerate(self.owners):
            with self.g.b.at(op.lineage, f"{op.name}.tile"):
                made.append(make(k))
        return [value for value in made if value is not None]

    def allocate(self, make: Callable[[DType], Buffer]) -> list[Buffer]:
        buffers = self.each_value(lambda k: make(self.owners[k].dtype.part))
        return [buffer for buffer in buffers if isinstance(buffer, Buffer)]


@kernel_of(GpuTransposeSchedule)
def on_gpu(kernel: Kernel, schedule: GpuTransposeSchedule) -> None:
    height, width = schedule.tile
    size, unroll = height * width, 16 if schedule.unrolls else 1

    def slot(row: Dim, column: Dim, dtype: DType) -> Dim:
        """The tile lies in the order of the side that may be ragged, and skips a bank whenever the banks repeat."""
        position, run = (column * height + row, height) if width % WARP == 0 else (row * width + column, width)
        banks = _BANK_ROW // _word(dtype).bytes
        return position if run % 2 else position + position // math.lcm(banks, run)

    def fill(item: Dim, _: Dim, nothing: list[Value]) -> list[Value]:
        # Beyond the edge the last element is read again, since a branch would keep the loads from overlapping.
        row, column, (_, rows, columns) = item % height, item // height, schedule.turn.dims
        values = tile.compute(minimum(tile.top + row, rows - 1), minimum(tile.left + column, columns - 1))
        tile.each_value(lambda k: b.store(shared[k], slot(row, column, values[k].dtype), _to_word(b, values[k])))
        return nothing

    def empty(may_overrun: bool) -> list[Value]:
        def turn(item: Dim, _: Dim, nothing: list[Value]) -> list[Value]:
            row, column = item // width, item % width
            is_inside = b.less(row, tile.rows_left) & b.less(column, tile.columns_left) if may_overrun else b.less(0, 1)

            def load(k: int) -> Value:
                dtype = tile.owners[k].dtype.part
                return _from_word(b, b.load(shared[k], slot(row, column, dtype)), dtype)

            with b.when(is_inside):
                tile.finish(row, column, tile.each_value(load))
            return nothing

        return loops.in_turns("write", size, thread, schedule.threads, 1 if may_overrun else unroll, [], turn)

    with kernel.launch() as g:
        b, loops = g.b, GpuLoops(g.b)
        with loops.threads(product(schedule.tiles), schedule.threads) as (block, thread):
            tile = _Tile(g, schedule, block)
            shared = tile.allocate(
                lambda dtype: b.alloc(_word(dtype), _count_up_to(slot(height - 1, width - 1, dtype)), "shared")
            )
            loops.in_turns("read", size, thread, schedule.threads, unroll, [], fill)
            b.barrier()
            is_whole = b.less(height - 1, tile.rows_left) & b.less(width - 1, tile.columns_left)
            b.choose(is_whole, lambda: empty(False), lambda: empty(True))


def _count_up_to(slot: Dim) -> int:
    assert isinstance(slot, int)
    return slot + 1


def _word(dtype: DType) -> DType:
    """A narrow element gets a bank to itself."""
    return dtype if dtype.bytes >= U32.bytes else U32


def _to_word(b: Builder, value: Value) -> Value:
    if value.dtype.bytes >= U32.bytes:
        return value
    return b.convert(value if value.dtype is PRED else b.bitcast(value, unsigned_of(value.dtype.bits)), U32)


def _from_word(b: Builder, word: Value, dtype: DType) -> Value:
    if dtype.bytes >= U32.bytes:
        return word
    return b.convert(word, PRED) if dtype is PRED else b.bitcast(b.convert(word, unsigned_of(dtype.bits)), dtype)


@kernel_of(CpuTransposeSchedule)
def on_cpu(kernel: Kernel, schedule: CpuTransposeSchedule) -> None:
    count, each = product(schedule.tiles), schedule.tiles_per_task
    with kernel.launch() as g, g.b.loop("task", ceil_div(count, each), "task") as task:  # noqa: SIM117
        with g.b.loop("tile", minimum(each, count - task.index * each)) as number:
            _cpu_tile(_Tile(g, schedule, task.index * each + number.index), schedule)


def _cpu_tile(tile: _Tile, schedule: CpuTransposeSchedule) -> None:
    b, loops, (height, width), (_, rows, columns) = tile.g.b, tile.g.loops, schedule.tile, schedule.turn.dims
    assert isinstance(loops, CpuLoops)
    used = minimum(height, tile.rows_left), minimum(width, tile.columns_left)
    # A ragged last square moves back to end at the edge, so it may start in rows before the tile's own.
    spare = SQUARE if rows % SQUARE != 0 and bounds(rows)[0] >= SQUARE else 0

    def pitch(dtype: DType) -> int:
        """Rows that are a power of two apart would crowd into a few sets of the cache."""
        return width + _CACHE_LINE // dtype.bytes * (width * dtype.bytes % (2 * _CACHE_LINE) == 0)

    def slot(k: int, row: Dim, column: Dim) -> Dim:
        return (spare + row) * pitch(buffers[k].element) + column

    def fill(line: Dim) -> None:
        column = tile.left + across.index * SQUARE + line
        if schedule.fetches_ahead:
            op = schedule.turn.source.op
            ahead = schedule.turn.index_of(schedule.turn.source, (tile.batch, top, column + SQUARE))
            with b.at(op.lineage, op.name):
                b.prefetch(tile.g.inputs[op], linearise(ahead, op.dims) * (1 + op.dtype.is_complex))
        with b.loop("lane", SQUARE, "vector") as lane:
            is_inside = b.less(0, 1) if spare or rows % SQUARE == 0 else b.less(top + lane.index, rows)
            with b.when(is_inside):
                at = top + lane.index, column if columns % SQUARE == 0 else minimum(column, columns - 1)
                values = tile.compute(*at)
                tile.each_value(lambda k: b.store(squares[k], line * SQUARE + lane.index, values[k]))

    def turn_square(k: int) -> None:
        vectors = _transposed(b, [b.load(squares[k], line * SQUARE, SQUARE) for line in range(SQUARE)])
        for line, vector in enumerate(vectors):
            b.store(buffers[k], slot(k, top - tile.top + line, across.index * SQUARE), vector)

    def visit(at: Sequence[Dim]) -> None:
        tile.finish(at[0], at[1], tile.each_value(lambda k: b.load(buffers[k], slot(k, at[0], at[1]))))

    buffers = tile.allocate(lambda dtype: b.alloc(dtype, (spare + height) * pitch(dtype)))
    squares = tile.allocate(lambda dtype: b.alloc(dtype, SQUARE * SQUARE))
    with b.loop("across", ceil_div(used[1], SQUARE)) as across, b.loop("down", ceil_div(used[0], SQUARE)) as down:
        top = tile.top + down.index * SQUARE
        top = minimum(top, rows - SQUARE) if spare else top
        if schedule.unrolls:  # here and not by LLVM, which keeps the square in registers only if it sees constants
            for line in range(SQUARE):
                fill(line)
        else:
            with b.loop("line", SQUARE) as lines:
                fill(lines.index)
        tile.each_value(turn_square)
    loops.each_in(Nest(used, schedule.lanes), 0, visit)


def _transposed(b: Builder, vectors: list[Value]) -> list[Value]:
    """Interleave single lanes, then pairs, inside each half; then swap halves. Processors have each as one shuffle."""
    for distance, low, high in (
        (1, (0, 8, 1, 9, 4, 12, 5, 13), (2, 10, 3, 11, 6, 14, 7, 15)),
        (2, (0, 1, 8, 9, 4, 5, 12, 13), (2, 3, 10, 11, 6, 7, 14, 15)),
        (4, (0, 1, 2, 3, 8, 9, 10, 11), (4, 5, 6, 7, 12, 13, 14, 15)),
    ):
        pairs = [(vectors[k & ~distance], vectors[k | distance]) for k in range(SQUARE)]
        vectors = [b.permute(pair, high if k & distance else low) for k, pair in enumerate(pairs)]
    return [vectors[k] for k in (0, 2, 1, 3, 4, 6, 5, 7)]
