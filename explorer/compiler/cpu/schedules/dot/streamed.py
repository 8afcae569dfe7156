"""One factor is thin. A task keeps the sums for some columns, and adds one band of the depth after another to them."""

from __future__ import annotations

from dataclasses import replace

from explorer.base.symbolic import Dim, Index, ceil_div, delinearise, estimate, product
from explorer.base.units import counted
from explorer.compiler.cpu.schedules.dot import tiling
from explorer.compiler.cpu.tasks import even_part
from explorer.compiler.kernels.dot.contraction import DotAxis
from explorer.compiler.kernels.dot.products import Local, Products, contraction_schedule
from explorer.compiler.loops.machine import Machine
from explorer.compiler.lower.elements import flatten
from explorer.compiler.lower.schedule import Schedule, takes
from explorer.compiler.plan.facts import Fusion
from explorer.compiler.plan.sizes import volume

_STREAMED_SUMS = 8 << 10  # bytes, on a task's stack
_BAND = 8  # steps of the depth between two trips of a sum through the cache


@takes("dot", "convolution", precedence=1)
def streamed(fusion: Fusion, machine: Machine) -> Schedule | None:
    if not (c := tiling.with_few_rows(fusion)):
        return None
    rows, (lanes, registers) = estimate(c.rows), tiling.vector_unit(c, machine)
    run = c.free_run(c.right, lanes)
    columns = DotAxis(c.extents(c.right), run.dimensions, lanes)
    if not run.is_dense or estimate(columns.run) < lanes:
        return None
    while 4 * lanes * rows <= registers * columns.lanes and 2 * lanes <= estimate(columns.run):
        lanes *= 2
    width = even_part(columns.run, _STREAMED_SUMS // (rows * c.dtype.bytes), lanes)
    grid, wanted = (c.batches, columns.runs, ceil_div(columns.run, width)), tiling.streaming_tasks(c)
    pieces, splits = -(-volume(grid) // wanted), max(1, min(min(wanted, 16) // volume(grid), volume(c.depth) // 64))

    def multiply(p: Products) -> None:
        tasks = (splits, ceil_div(product(grid), pieces))
        with p.b.loop("task", product(tasks), "task") as task:
            split, part = delinearise(task.index, tasks)
            with p.b.loop("piece", tiling.part_size(product(grid), pieces, part * pieces)) as piece:
                batch, run, across = delinearise(part * pieces + piece.index, grid)
                _piece(p, replace(columns, lanes=lanes), width, split, batch, run, across * width)

    summary = f"streamed: {counted(rows, 'row')} of {width} sums, {counted(lanes, 'lane')}"
    reason = "one factor is a vector or a few, so the other is read once, where it is and in its own order"
    return contraction_schedule(c, summary, reason, splits, multiply)


def _piece(p: Products, columns: DotAxis, width: int, split: Dim, batch: Dim, run: Dim, start: Dim) -> None:
    b, c = p.b, p.c
    rows, depth, length = estimate(c.rows), product(c.depth), tiling.part_size(columns.run, width, start)
    sums = Local.new(b, "sums", p.dtype, rows * width)

    def index(row: Dim, column: Dim) -> Index:
        return c.index(batch, delinearise(row, c.extents(c.left)), columns.index(run, start + column))

    def add_band(column: Dim) -> None:
        first, places = (first_band + band.index) * _BAND, [i * width + column for i in range(rows)]
        with b.loop("k", tiling.part_size(depth, _BAND, first), carry=flatten(map(sums.load, places))) as k:
            step = delinearise(first + k.index, c.depth)
            lefts = (p.read(c.left, index(i, column), step) for i in range(rows))
            k.yields = p.add_outer(lefts, [p.read(c.right, index(0, column), step)], k.carried)
        for place, total in zip(places, p.sums(k.results)):
            sums.store(place, total)

    with b.loop("vector", rows * width // columns.lanes) as v, b.loop("lane", columns.lanes, "vector") as lane:
        sums.store(v.index * columns.lanes + lane.index, p.zero)
    first_band, bands = p.share_of(ceil_div(depth, _BAND), split)
    with b.loop("band", bands) as band:
        tiling.in_vectors(b, "column", length, columns, add_band)
    with b.loop("row", rows) as row:

        def write(column: Dim) -> None:
            p.finish(split, index(row.index, column), sums.load(row.index * width + column))

        tiling.in_vectors(b, "column", length, columns, write)
