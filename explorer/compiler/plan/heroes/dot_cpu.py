"""How a contraction runs on a CPU. Each sum is taken in an order that the shape and the vector width alone fix."""

from __future__ import annotations

from dataclasses import dataclass

from explorer.base.symbolic import ceil_div, estimate
from explorer.base.units import counted
from explorer.compiler.loops.machine import Machine
from explorer.compiler.plan.heroes.contraction import Axis, Contraction, ContractionSchedule
from explorer.compiler.plan.heroes.dot_blocks import MOST_TASKS, Blocks, even_part
from explorer.compiler.plan.heroes.dot_packed import in_register_tiles
from explorer.compiler.plan.schedule import Schedule
from explorer.compiler.plan.sizes import elements

_STREAMED_SUMS = 8 << 10  # bytes, on a task's stack
_FEW = 4  # rows or columns, up to which copying the other factor costs more than it saves
_STREAMED_PER_TASK = 1 << 16  # elements


@dataclass(kw_only=True)
class InnerSchedule(ContractionSchedule):
    """The lanes lie along the depth, and are added up at the end."""

    depth: Blocks
    tile_rows: int
    tile_columns: int
    task_tiles: int


@dataclass(kw_only=True)
class StreamSchedule(ContractionSchedule):
    """A task keeps the sums of all rows for some columns, and adds one band of the depth after another to them."""

    columns: Axis
    task_columns: int
    task_pieces: int


def schedule_for_cpu(c: Contraction, machine: Machine) -> Schedule:
    lanes = min(machine.lanes(c.dtype), machine.vector_bytes // 4)
    registers = machine.vector_registers // (1 + c.dtype.is_complex)
    thin = c if estimate(c.rows) <= estimate(c.columns) else c.swapped()
    if isinstance(thin.rows, int) and thin.rows <= _FEW:
        runs = [thin.depth_run(factor, lanes) for factor in (thin.left, thin.right)]
        depth = Axis(c.depth, min(run.dimensions for run in runs), lanes)
        is_small = thin.rows * 4 <= estimate(thin.columns)  # then it matters little how the left factor lies
        if (
            runs[1].is_dense
            and (runs[0].is_dense or (is_small and thin.rows == 1))
            and estimate(depth.run) >= 2 * lanes
        ):
            return _inner(thin, depth, registers)
        run = thin.free_run(thin.right, lanes)
        columns = Axis(thin.extents(thin.right), run.dimensions, lanes)
        if run.is_dense and estimate(columns.run) >= lanes:
            return _stream(thin, columns, registers)
    if estimate(c.columns) * 2 <= lanes <= estimate(c.rows):
        c = c.swapped()  # most lanes would be empty
    return in_register_tiles(c, machine, lanes, registers)


def _streaming_tasks(c: Contraction) -> int:
    return min(MOST_TASKS, max(1, elements((c.batches, c.columns, *c.depth)) // _STREAMED_PER_TASK))


def _inner(c: Contraction, depth: Axis, registers: int) -> Schedule:
    rows = estimate(c.rows)
    columns = max(1, min(estimate(c.columns), _FEW, (registers - 4) // rows))
    lanes = depth.lanes
    while lanes * rows * columns < 4 * depth.lanes and 4 * lanes <= estimate(depth.run):
        lanes *= 2  # several registers side by side hide the latency of each
    tiles, tasks = estimate(c.batches * ceil_div(c.columns, columns)), _streaming_tasks(c)
    blocks = Blocks.of(Axis(depth.dims, depth.in_run, lanes), _STREAMED_PER_TASK // 4)
    task_tiles = -(-tiles // tasks)
    return InnerSchedule(
        summary=f"{c.op.opcode}, inner products: {rows}x{columns} at a time, {counted(lanes, 'lane')} along the depth",
        reason="one factor is a vector or a few, and the other lies along the depth, so it is read once where it is",
        contraction=c,
        splits=max(1, min(tasks // tiles, estimate(blocks.count))),
        depth=blocks,
        tile_rows=rows,
        tile_columns=columns,
        task_tiles=task_tiles,
    )


def _stream(c: Contraction, columns: Axis, registers: int) -> Schedule:
    rows, lanes, tasks = estimate(c.rows), columns.lanes, _streaming_tasks(c)
    while 4 * lanes * rows <= registers * columns.lanes and 2 * lanes <= estimate(columns.run):
        lanes *= 2
    width = even_part(columns.run, _STREAMED_SUMS // (rows * c.dtype.bytes), lanes)
    pieces = estimate(c.batches * columns.runs * ceil_div(columns.run, width))
    return StreamSchedule(
        summary=f"{c.op.opcode}, streamed: {counted(rows, 'row')} of {width} sums, {counted(lanes, 'lane')}",
        reason="one factor is a vector or a few, so the other is read once, where it is and in its own order",
        contraction=c,
        splits=max(1, min(min(tasks, 16) // pieces, elements(c.depth) // 64)),
        columns=Axis(columns.dims, columns.in_run, lanes),
        task_columns=width,
        task_pieces=-(-pieces // tasks),
    )
