"""A transpose in tiles that stay in the cache, whose squares are turned in registers."""

from __future__ import annotations

from collections.abc import Sequence

from explorer.base.dtypes import DType
from explorer.base.symbolic import Dim, bounds, ceil_div, estimate, linearise, minimum, product, variables
from explorer.base.units import counted
from explorer.compiler.cpu.tasks import TASK_WORK, TaskNest, even_part
from explorer.compiler.kernels.transposes import TurnedTile, find_turn
from explorer.compiler.loops.builder import CACHE_LINE, LoopBuilder
from explorer.compiler.loops.ir import Value
from explorer.compiler.loops.machine import Machine
from explorer.compiler.lower.kernel import KernelBuilder
from explorer.compiler.lower.schedule import Schedule, takes
from explorer.compiler.plan.facts import Fusion
from explorer.compiler.plan.sizes import or_large, volume

_SQUARE = 8  # the side of what a CPU turns over in its registers
_RUNS = 1024, 512  # bytes of a tile's sides, in the input and in the output: it fits the second-level cache
_STREAMED = 1 << 20  # bytes: an array this large is not in a core's own caches
_STACK_BYTES = 256 << 10


@takes("loop", precedence=1)
def transpose(fusion: Fusion, machine: Machine) -> Schedule | None:
    # Ragged tiles at run-time sizes are more code than anyone could read.
    turn = find_turn(fusion) if isinstance(product(fusion.dims), int) else None
    if not turn or min(map(estimate, turn.dims[1:])) < _SQUARE:  # the plain loop reads short strides with wide loads
        return None
    size, lanes = max(4, sum(place.op.dtype.bytes for place in turn.staged)), machine.lanes(fusion.widest)
    rows, columns = (
        even_part(dim, max(unit, run // size), unit)
        for dim, run, unit in zip(turn.dims[1:], _RUNS, (_SQUARE, max(_SQUARE, lanes)))
    )
    turn = turn.fitted((rows + _SQUARE, columns + 2 * _SQUARE), _STACK_BYTES)
    count = volume(turn.tiles((rows, columns)))
    per_task = max(1, min(count, TASK_WORK * count // max(1, fusion.group.work)))
    source_bytes = turn.source.op.array.bytes
    is_plain = variables(turn.source.offset) <= {*turn.loops, *variables(source_bytes)}
    # Hardware does not foresee eight short runs side by side.
    fetches_ahead = is_plain and or_large(source_bytes) >= _STREAMED and columns >= 4 * _SQUARE

    def emit(kernel: KernelBuilder) -> None:
        with kernel.launch() as g, g.b.loop("task", ceil_div(count, per_task), "task") as task:  # noqa: SIM117
            with g.b.loop("tile", minimum(per_task, count - task.index * per_task)) as number:
                tile = TurnedTile(g, turn, (rows, columns), task.index * per_task + number.index)
                _move(tile, rows, columns, lanes, fetches_ahead)

    tasks = counted(ceil_div(count, per_task), "task")
    reason = f"{turn.reason}; squares of {_SQUARE} are turned in registers, into a tile that stays in the cache"
    return Schedule(f"transpose: {tasks}, tiles of {rows} by {columns}, {counted(lanes, 'lane')}", reason, emit)


def _move(tile: TurnedTile, height: int, width: int, lanes: int, fetches_ahead: bool) -> None:
    b, source, (_, rows, columns) = tile.g.b, tile.turn.source, tile.turn.dims
    used = minimum(height, tile.rows_left), minimum(width, tile.columns_left)
    # A ragged last square moves back to end at the edge, so it may start in rows before the tile's own.
    spare = _SQUARE if rows % _SQUARE != 0 and bounds(rows)[0] >= _SQUARE else 0

    def pitch(dtype: DType) -> int:
        """Rows that are a power of two apart would crowd into a few sets of the cache."""
        return width + CACHE_LINE // dtype.bytes * (width * dtype.bytes % (2 * CACHE_LINE) == 0)

    def slot(k: int, row: Dim, column: Dim) -> Dim:
        return (spare + row) * pitch(buffers[k].element) + column

    def fill(line: Dim) -> None:
        column = tile.left + across.index * _SQUARE + line
        if fetches_ahead:
            ahead = tile.turn.index_of(source, (tile.batch, top, column + _SQUARE))
            tile.g.prefetch(source.op, linearise(ahead, source.op.dims))
        with b.loop("lane", _SQUARE, "vector") as lane:
            is_inside = b.less(0, 1) if spare or rows % _SQUARE == 0 else b.less(top + lane.index, rows)
            with b.when(is_inside):
                at = top + lane.index, column if columns % _SQUARE == 0 else minimum(column, columns - 1)
                values = tile.compute(*at)
                tile.each_value(lambda k: b.store(squares[k], line * _SQUARE + lane.index, values[k]))

    def turn_square(k: int) -> None:
        vectors = _transposed(b, [b.load(squares[k], line * _SQUARE, _SQUARE) for line in range(_SQUARE)])
        for line, vector in enumerate(vectors):
            b.store(buffers[k], slot(k, top - tile.top + line, across.index * _SQUARE), vector)

    def visit(at: Sequence[Dim]) -> None:
        tile.finish(at[0], at[1], tile.each_value(lambda k: b.load(buffers[k], slot(k, at[0], at[1]))))

    buffers = tile.allocate(lambda dtype: b.alloc(dtype, (spare + height) * pitch(dtype)))
    squares = tile.allocate(lambda dtype: b.alloc(dtype, _SQUARE * _SQUARE))
    with b.loop("across", ceil_div(used[1], _SQUARE)) as across, b.loop("down", ceil_div(used[0], _SQUARE)) as down:
        top = tile.top + down.index * _SQUARE
        top = minimum(top, rows - _SQUARE) if spare else top
        if not tile.g.fusion.is_heavy():  # LLVM keeps the square in registers only if it sees constants
            for line in range(_SQUARE):
                fill(line)
        else:
            with b.loop("line", _SQUARE) as lines:
                fill(lines.index)
        tile.each_value(turn_square)
    TaskNest(used, lanes).each_in(b, 0, visit)


def _transposed(b: LoopBuilder, vectors: list[Value]) -> list[Value]:
    """Interleave single lanes, then pairs, inside each half; then swap halves. Processors have each as one shuffle."""
    for distance, low, high in (
        (1, (0, 8, 1, 9, 4, 12, 5, 13), (2, 10, 3, 11, 6, 14, 7, 15)),
        (2, (0, 1, 8, 9, 4, 5, 12, 13), (2, 3, 10, 11, 6, 7, 14, 15)),
        (4, (0, 1, 2, 3, 8, 9, 10, 11), (4, 5, 6, 7, 12, 13, 14, 15)),
    ):
        pairs = [(vectors[k & ~distance], vectors[k | distance]) for k in range(_SQUARE)]
        vectors = [b.permute(pair, high if k & distance else low) for k, pair in enumerate(pairs)]
    return [vectors[k] for k in (0, 2, 1, 3, 4, 6, 5, 7)]
