"""Contractions on a CPU with one thin factor. The other is read once, so nothing is copied."""

from __future__ import annotations

from explorer.base.symbolic import Dim, Index, ceil_div, delinearise, estimate, product
from explorer.compiler.loops.ir import Value
from explorer.compiler.lower.elements import flatten
from explorer.compiler.lower.heroes.contraction import Local, Products, clamped, contracting
from explorer.compiler.lower.heroes.dot_packed import in_vectors
from explorer.compiler.lower.kernel import Kernel, kernel_of
from explorer.compiler.plan.heroes.dot_blocks import part_size
from explorer.compiler.plan.heroes.dot_cpu import InnerSchedule, StreamSchedule

_BAND = 8  # steps of the depth between two trips of a sum through the cache


@kernel_of(InnerSchedule)
def inner(kernel: Kernel, s: InnerSchedule) -> None:
    c = s.contraction
    grid = (c.batches, ceil_div(c.columns, s.tile_columns))
    tasks = (s.splits, ceil_div(product(grid), s.task_tiles))
    with contracting(kernel, s) as p, p.b.loop("task", product(tasks), "task") as task:
        b, (split, part) = p.b, delinearise(task.index, tasks)
        sums = Local.new(b, "sums", p.dtype, s.tile_rows * s.tile_columns)
        with b.loop("tile", part_size(product(grid), s.task_tiles, part * s.task_tiles)) as tile:
            batch, across = delinearise(part * s.task_tiles + tile.index, grid)
            first = across * s.tile_columns
            for position, total in enumerate(p.sums(_inner_products(p, s, split, batch, first))):
                sums.store(position, total)
            with b.loop("row", s.tile_rows) as i, b.loop("column", part_size(c.columns, s.tile_columns, first)) as j:
                row, column = delinearise(i.index, c.extents(c.left)), delinearise(first + j.index, c.extents(c.right))
                p.finish(split, c.index(batch, row, column), sums.load(i.index * s.tile_columns + j.index))


def _inner_products(p: Products, s: InnerSchedule, split: Dim, batch: Dim, first_column: Dim) -> list[Value]:
    b, c, axis = p.b, p.c, s.depth.axis
    rows = [c.index_for(c.left, batch, i) for i in range(s.tile_rows)]
    positions = [clamped(first_column + j, c.columns, s.tile_columns) for j in range(s.tile_columns)]
    columns = [c.index_for(c.right, batch, position) for position in positions]
    first_block, blocks = p.share_of(s.depth.count, split)

    def add(vector: Dim, totals: list[Value]) -> list[Value]:
        step = axis.index(piece.first_run + run.index, piece.start + vector * axis.lanes + lane.index)
        rights = [p.read(c.right, column, step) for column in columns]
        return p.add_outer((p.read(c.left, row, step) for row in rows), rights, totals)

    zeros = flatten([p.zero] * (len(rows) * len(columns)))
    with b.loop("lane", axis.lanes, "vector") as lane:
        with b.loop("depth", blocks, carry=zeros) as block:
            piece = s.depth.piece(first_block + block.index)
            with b.loop("run", piece.runs, carry=block.carried) as run:
                with b.loop("k", piece.length // axis.lanes, carry=run.carried) as k:
                    k.yields = add(k.index, k.carried)
                run.yields = k.results
                if axis.run % axis.lanes != 0:
                    in_rest = b.less(lane.index, piece.length % axis.lanes)
                    run.yields = b.choose(
                        in_rest, lambda: add(piece.length // axis.lanes, k.results), lambda: k.results
                    )
            block.yields = run.results
        lane.yields = p.across_lanes(block.results)
    return lane.results


@kernel_of(StreamSchedule)
def stream(kernel: Kernel, s: StreamSchedule) -> None:
    grid = (s.contraction.batches, s.columns.runs, ceil_div(s.columns.run, s.task_columns))
    tasks = (s.splits, ceil_div(product(grid), s.task_pieces))
    with contracting(kernel, s) as p, p.b.loop("task", product(tasks), "task") as task:
        split, part = delinearise(task.index, tasks)
        with p.b.loop("piece", part_size(product(grid), s.task_pieces, part * s.task_pieces)) as piece:
            batch, run, across = delinearise(part * s.task_pieces + piece.index, grid)
            _stream_piece(p, s, split, batch, run, across * s.task_columns)


def _stream_piece(p: Products, s: StreamSchedule, split: Dim, batch: Dim, run: Dim, start: Dim) -> None:
    b, c, width = p.b, p.c, s.task_columns
    rows, depth, length = estimate(c.rows), product(c.depth), part_size(s.columns.run, width, start)
    sums = Local.new(b, "sums", p.dtype, rows * width)

    def index(row: Dim, column: Dim) -> Index:
        return c.index(batch, delinearise(row, c.extents(c.left)), s.columns.index(run, start + column))

    def add_band(column: Dim) -> None:
        first, places = (first_band + band.index) * _BAND, [i * width + column for i in range(rows)]
        with b.loop("k", part_size(depth, _BAND, first), carry=flatten(map(sums.load, places))) as k:
            step = delinearise(first + k.index, c.depth)
            lefts = (p.read(c.left, index(i, column), step) for i in range(rows))
            k.yields = p.add_outer(lefts, [p.read(c.right, index(0, column), step)], k.carried)
        for place, total in zip(places, p.sums(k.results)):
            sums.store(place, total)

    with b.loop("vector", rows * width // s.columns.lanes) as v, b.loop("lane", s.columns.lanes, "vector") as lane:
        sums.store(v.index * s.columns.lanes + lane.index, p.zero)
    first_band, bands = p.share_of(ceil_div(depth, _BAND), split)
    with b.loop("band", bands) as band:
        in_vectors(b, "column", length, s.columns, add_band)
    with b.loop("row", rows) as row:

        def write(column: Dim) -> None:
            p.finish(split, index(row.index, column), sums.load(row.index * width + column))

        in_vectors(b, "column", length, s.columns, write)
