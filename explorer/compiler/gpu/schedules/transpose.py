"""A transpose through a tile in shared memory."""

from __future__ import annotations

import math
from functools import partial

from explorer.base.dtypes import PRED, U32, DType, unsigned_of
from explorer.base.symbolic import Dim, estimate, minimum, product
from explorer.compiler.gpu.grids import BANK_ROW, BLOCK, each_thread, in_turns, launch_size, streamed_bytes
from explorer.compiler.kernels.transposes import Turn, TurnedTile, find_turn
from explorer.compiler.loops.builder import LoopBuilder
from explorer.compiler.loops.ir import Value
from explorer.compiler.loops.machine import WARP, Machine
from explorer.compiler.lower.kernel import KernelBuilder
from explorer.compiler.lower.schedule import Schedule, takes
from explorer.compiler.plan.facts import Fusion
from explorer.compiler.plan.sizes import or_large, power_of_two_above

_NARROW = 2 * WARP  # a side this short is not cut
_TILE = 1024  # elements
_THREAD_ELEMENTS = 8
_SHARED_BYTES = 44 << 10  # with its padding, within the 48 KiB that a kernel may declare


@takes("loop", precedence=1)
def transpose(fusion: Fusion, machine: Machine) -> Schedule | None:
    """One side of a tile is a multiple of a warp, which is what lets padding remove all bank conflicts."""
    if not (turn := find_turn(fusion)):
        return None
    rows, columns = map(or_large, turn.dims[1:])
    short, long = sorted((rows, columns))
    if long <= 8:  # a warp takes whole matrices as it is
        return None
    if short <= _NARROW:
        other = WARP * max(1, min(_TILE // short // WARP, -(-long // WARP)))
        tile = (short, other) if rows == short else (other, short)
    else:
        is_wide = max(streamed_bytes(fusion), sum(place.op.dtype.bytes for place in turn.staged)) >= 4
        tile = (WARP, WARP) if is_wide else (2 * WARP, 2 * WARP)
    turn = turn.fitted(tile, _SHARED_BYTES)
    threads = min(BLOCK, max(WARP, power_of_two_above(tile[0] * tile[1] // _THREAD_ELEMENTS)))
    return Schedule(
        f"transpose: {launch_size(product(turn.tiles(tile)), threads)}, tiles of {tile[0]} by {tile[1]}",
        f"{turn.reason}; through a shared tile, padded against bank conflicts, reads and writes both coalesce",
        partial(_emit, turn, *tile, threads),
    )


def _emit(turn: Turn, height: int, width: int, threads: int, kernel: KernelBuilder) -> None:
    size, unroll = height * width, 1 if kernel.fusion.is_heavy() else 16

    def slot(row: Dim, column: Dim, dtype: DType) -> Dim:
        """The tile lies in the order of the side that may be ragged, and skips a bank whenever the banks repeat."""
        position, run = (column * height + row, height) if width % WARP == 0 else (row * width + column, width)
        banks = BANK_ROW // _word(dtype).bytes
        return position if run % 2 else position + position // math.lcm(banks, run)

    def fill(item: Dim, _: Dim, nothing: list[Value]) -> list[Value]:
        # Beyond the edge the last element is read again, since a branch would keep the loads from overlapping.
        row, column, (_, rows, columns) = item % height, item // height, turn.dims
        values = tile.compute(minimum(tile.top + row, rows - 1), minimum(tile.left + column, columns - 1))
        tile.each_value(lambda k: b.store(shared[k], slot(row, column, values[k].dtype), _to_word(b, values[k])))
        return nothing

    def empty(may_overrun: bool) -> list[Value]:
        def write(item: Dim, _: Dim, nothing: list[Value]) -> list[Value]:
            row, column = item // width, item % width
            is_inside = b.less(row, tile.rows_left) & b.less(column, tile.columns_left) if may_overrun else b.less(0, 1)

            def load(k: int) -> Value:
                dtype = tile.owners[k].dtype.part
                return _from_word(b, b.load(shared[k], slot(row, column, dtype)), dtype)

            with b.when(is_inside):
                tile.finish(row, column, tile.each_value(load))
            return nothing

        return in_turns(b, "write", size, thread, threads, 1 if may_overrun else unroll, [], write)

    with kernel.launch() as g, each_thread(g.b, product(turn.tiles((height, width))), threads) as (block, thread):
        b, tile = g.b, TurnedTile(g, turn, (height, width), block)
        shared = tile.allocate(lambda t: b.alloc(_word(t), estimate(slot(height - 1, width - 1, t)) + 1, "shared"))
        in_turns(b, "read", size, thread, threads, unroll, [], fill)
        b.barrier()
        is_whole = b.less(height - 1, tile.rows_left) & b.less(width - 1, tile.columns_left)
        b.choose(is_whole, lambda: empty(False), lambda: empty(True))


def _word(dtype: DType) -> DType:
    """A narrow element gets a bank to itself."""
    return dtype if dtype.bytes >= U32.bytes else U32


def _to_word(b: LoopBuilder, value: Value) -> Value:
    if value.dtype.bytes >= U32.bytes:
        return value
    return b.convert(value if value.dtype is PRED else b.bitcast(value, unsigned_of(value.dtype.bits)), U32)


def _from_word(b: LoopBuilder, word: Value, dtype: DType) -> Value:
    if dtype.bytes >= U32.bytes:
        return word
    return b.convert(word, PRED) if dtype is PRED else b.bitcast(b.convert(word, unsigned_of(dtype.bits)), dtype)
