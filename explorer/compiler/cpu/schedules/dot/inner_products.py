"""One factor is thin, and the other lies along the depth. So do the lanes, which are added up at the end."""

from __future__ import annotations

from explorer.base.symbolic import Dim, ceil_div, delinearise, estimate, product
from explorer.base.units import counted
from explorer.compiler.cpu.schedules.dot import tiling
from explorer.compiler.kernels.dot.contraction import DotAxis
from explorer.compiler.kernels.dot.products import Local, Products, clamped, contraction_schedule
from explorer.compiler.loops.ir import Value
from explorer.compiler.loops.machine import Machine
from explorer.compiler.lower.elements import flatten
from explorer.compiler.lower.schedule import Schedule, takes
from explorer.compiler.plan.facts import Fusion
from explorer.compiler.plan.sizes import volume


@takes("dot", "convolution", precedence=2)
def inner_products(fusion: Fusion, machine: Machine) -> Schedule | None:
    if not (c := tiling.with_few_rows(fusion)):
        return None
    rows, (lanes, registers) = estimate(c.rows), tiling.vector_unit(c, machine)
    left, right = (c.depth_run(factor, lanes) for factor in (c.left, c.right))
    depth = DotAxis(c.depth, min(left.dimensions, right.dimensions), lanes)
    is_small = rows == 1 and estimate(c.columns) >= 4  # then it matters little how the left factor lies
    if not right.is_dense or not (left.is_dense or is_small) or estimate(depth.run) < 2 * lanes:
        return None
    columns = max(1, min(estimate(c.columns), tiling.FEW, (registers - 4) // rows))
    while lanes * rows * columns < 4 * depth.lanes and 4 * lanes <= estimate(depth.run):
        lanes *= 2  # several registers side by side hide the latency of each
    blocks = tiling.Blocks.of(DotAxis(depth.dims, depth.in_run, lanes), tiling.STREAMED_PER_TASK // 4)
    grid, wanted = (c.batches, ceil_div(c.columns, columns)), tiling.streaming_tasks(c)
    task_tiles, splits = -(-volume(grid) // wanted), max(1, min(wanted // volume(grid), estimate(blocks.count)))

    def multiply(p: Products) -> None:
        b, tasks = p.b, (splits, ceil_div(product(grid), task_tiles))
        with b.loop("task", product(tasks), "task") as task:
            split, part = delinearise(task.index, tasks)
            sums = Local.new(b, "sums", p.dtype, rows * columns)
            with b.loop("tile", tiling.part_size(product(grid), task_tiles, part * task_tiles)) as tile:
                batch, across = delinearise(part * task_tiles + tile.index, grid)
                first = across * columns
                for position, total in enumerate(p.sums(_tile(p, blocks, split, batch, first, columns))):
                    sums.store(position, total)
                with b.loop("row", rows) as i, b.loop("column", tiling.part_size(c.columns, columns, first)) as j:
                    own = delinearise(i.index, c.extents(c.left)), delinearise(first + j.index, c.extents(c.right))
                    p.finish(split, c.index(batch, *own), sums.load(i.index * columns + j.index))

    summary = f"inner products: {rows}x{columns} at a time, {counted(lanes, 'lane')} along the depth"
    reason = "one factor is a vector or a few, and the other lies along the depth, so it is read once where it is"
    return contraction_schedule(c, summary, reason, splits, multiply)


def _tile(p: Products, depth: tiling.Blocks, split: Dim, batch: Dim, first_column: Dim, width: int) -> list[Value]:
    b, c, axis = p.b, p.c, depth.axis
    rows = [c.index_for(c.left, batch, i) for i in range(estimate(c.rows))]
    positions = [clamped(first_column + j, c.columns, width) for j in range(width)]
    columns = [c.index_for(c.right, batch, position) for position in positions]
    first_block, blocks = p.share_of(depth.count, split)

    def add(vector: Dim, totals: list[Value]) -> list[Value]:
        step = axis.index(piece.first_run + run.index, piece.start + vector * axis.lanes + lane.index)
        rights = [p.read(c.right, column, step) for column in columns]
        return p.add_outer((p.read(c.left, row, step) for row in rows), rights, totals)

    zeros = flatten([p.zero] * (len(rows) * len(columns)))
    with b.loop("lane", axis.lanes, "vector") as lane:
        with b.loop("depth", blocks, carry=zeros) as block:
            piece = depth.piece(first_block + block.index)
            whole = piece.length // axis.lanes
            with b.loop("run", piece.runs, carry=block.carried) as run:
                with b.loop("k", whole, carry=run.carried) as k:
                    k.yields = add(k.index, k.carried)
                run.yields = k.results
                if axis.run % axis.lanes != 0:
                    in_rest = b.less(lane.index, piece.length % axis.lanes)
                    run.yields = b.choose(in_rest, lambda: add(whole, k.results), lambda: k.results)
            block.yields = run.results
        lane.yields = p.across_lanes(block.results)
    return lane.results
