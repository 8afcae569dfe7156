"""A contraction in register tiles, from copies of its factors that fit the caches."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from explorer.base import symbolic
from explorer.base.dtypes import PRED
from explorer.base.symbolic import Dim, Index, Var, ceil_div, delinearise, estimate, linearise, minimum, product
from explorer.compiler.cpu.schedules.dot import tiling
from explorer.compiler.kernels.dot.contraction import Contraction, DotAxis, Factor
from explorer.compiler.kernels.dot.ops import as_contraction
from explorer.compiler.kernels.dot.products import Local, Products, clamped, contraction_schedule
from explorer.compiler.loops.builder import CACHE_LINE
from explorer.compiler.loops.ir import Value
from explorer.compiler.loops.machine import Machine
from explorer.compiler.lower import elements
from explorer.compiler.lower.elements import Element, flatten, regroup
from explorer.compiler.lower.schedule import Schedule, takes
from explorer.compiler.plan.facts import Fusion
from explorer.compiler.plan.sizes import volume

# A task keeps these on its stack. In bytes: the first stays in the second-level cache.
_PANELS = 192 << 10
_SUMS = 512 << 10
# The bytes that a factor may span along the depth, and still be read in steps where it is.
_NEAR_ROWS = 128 << 10
_NEAR_COLUMNS = 16 << 10
_CACHED_RESULTS = 1 << 16  # elements
_SHORTEST_RUN = 16  # steps of the depth; a loop of fewer spends too long on starting
_DEPTH = 256  # of a block, where there must be several
_DEEPEST = 640
_DEEPEST_IN_PLACE = 4096  # bytes of a row that is read where it is
_BAND = 8  # rows, up to which no copy pays; and the steps that the cache then holds, however far apart they lie
_SHORT = 32  # rows, up to which the panels are used so briefly that they had better stay in the first-level cache
_SHORT_DEPTH = 64
_TALLEST = 2048  # rows; the next block across should still find them in the last cache
_SMALL_BLOCK = 96  # rows or columns; in smaller blocks, copying the factors takes a large part of the time
_COPIED_TOGETHER = 4  # steps of the depth
_AHEAD = 16  # steps of the depth

ReadFactor = Callable[[Index, Index], Element]  # from a factor's own coordinates, and those of the depth


class _Packing(NamedTuple):
    """A task takes a block of results. For each block of the depth it copies its columns into panels as wide as a
    tile, and multiplies one strip of rows after another by all the panels. A factor that is at hand is not copied.
    """

    rows: DotAxis  # with lanes, a strip is a panel too; without, its rows lie along the depth
    columns: DotAxis
    depth: tiling.Blocks
    transposes: bool  # the columns lie along the depth in memory
    copies_rows: bool
    copies_columns: bool
    prefetches_results: bool
    prefetches_columns: bool
    skips_runs: bool  # of the depth, where all their products are zero
    tile_rows: int
    tile_vectors: int
    block_strips: int
    block_panels: int
    block_batches: int

    @property
    def strip_rows(self) -> int:
        return math.lcm(self.tile_rows, self.rows.lanes)

    @property
    def strips(self) -> Dim:
        return ceil_div(self.rows.slots * self.rows.lanes, self.strip_rows)

    @property
    def panels(self) -> Dim:
        return ceil_div(self.columns.slots, self.tile_vectors)


@takes("dot", "convolution")
def register_tiles(fusion: Fusion, machine: Machine) -> Schedule:
    c = as_contraction(fusion.heroes[0], may_copy=True).oriented()
    lanes, registers = tiling.vector_unit(c, machine)
    if estimate(c.columns) * 2 <= lanes <= estimate(c.rows):
        c = c.swapped()  # most lanes would be empty
    copies_rows = not _is_at_hand(c, c.left, _NEAR_ROWS)
    rows, columns = _rows(c, lanes if copies_rows else 1), _axis(c, c.right, lanes)
    transposes, is_dense = c.lies_along_depth(c.right, lanes), c.free_run(c.right, lanes).is_dense
    is_whole = is_dense and not transposes and columns.run % lanes == 0
    are_near = is_whole and _is_at_hand(c, c.right, _NEAR_COLUMNS)
    in_bands = is_whole and not are_near and estimate(c.rows) <= _BAND and _is_at_hand(c, c.right, math.inf)
    copies_columns = not (are_near or in_bands)
    if not is_dense and estimate(columns.run) < lanes:
        columns = DotAxis(columns.dims, len(columns.dims), lanes)
    along_depth = [c.left] * (rows.lanes == 1) + [c.right] * (transposes or not copies_columns)
    depth = DotAxis(c.depth, min((c.depth_run(f, lanes).dimensions for f in along_depth), default=len(c.depth)), lanes)

    # The cores with the widest vectors have the larger caches too.
    room = _PANELS * max(1, machine.vector_bytes // 32) // c.dtype.bytes
    if in_bands:
        blocks = tiling.Blocks.of(depth, _BAND)
    elif estimate(c.rows) <= _SHORT and copies_columns and not transposes:
        blocks = tiling.Blocks.of(depth, _SHORT_DEPTH)
    elif copies_rows or max(estimate(c.rows), estimate(c.columns)) <= _SMALL_BLOCK:
        blocks = tiling.Blocks.of(depth, min(_DEEPEST, max(_DEPTH, room // estimate(c.columns))))
    else:  # narrow blocks cost no more copies of the rows, and deep ones spare the sums their waiting
        blocks = tiling.Blocks.of(depth, _DEEPEST_IN_PLACE // max(4, c.dtype.bytes))
    tile_rows, tile_vectors = _tile(estimate(rows.slots) * rows.lanes, estimate(columns.slots), registers, rows.lanes)
    grid = _BlockGrid.of(c, rows, columns, math.lcm(tile_rows, rows.lanes), tile_vectors)
    tasks, batches = tiling.wanted_tasks(c.work), estimate(c.batches)
    grid = grid.fitted(blocks, room, _SUMS // c.dtype.bytes).shared(blocks, tasks, 1 if copies_rows else 4)
    splits = max(1, min(tasks // grid.count, int(symbolic.bounds(blocks.count)[0])))
    prefetches = splits == 1 and volume(c.dims) > _CACHED_RESULTS
    is_far = volume((c.columns, *c.depth)) > 4 * room
    waits_for_columns = copies_columns and not transposes and is_far and estimate(c.rows) <= _SMALL_BLOCK
    skips_runs = _has_useless_runs(c, depth)
    packing = _Packing(
        rows=rows,
        columns=columns,
        depth=blocks,
        transposes=transposes,
        copies_rows=copies_rows,
        copies_columns=copies_columns,
        prefetches_results=prefetches,
        prefetches_columns=waits_for_columns,
        skips_runs=skips_runs,
        tile_rows=tile_rows,
        tile_vectors=tile_vectors,
        block_strips=grid.block_strips,
        block_panels=grid.block_panels,
        block_batches=batches if tasks == 1 else max(1, batches // (4 * tasks)) if grid.count == batches else 1,
    )
    summary = f"register tiles of {tile_rows}x{grid.panel} in blocks of {grid.height}x{grid.width}x{blocks.size}"
    reason = (
        f"each element of a factor is used many times, {_WHY[copies_rows, copies_columns]}"
        + "; the results are too many for the cache, so a tile fetches their places while it multiplies" * prefetches
        + "; with so few rows the copy waits for memory, so it fetches ahead" * waits_for_columns
        + "; taps that meet only the holes of the dilated image are left out" * skips_runs
    )
    return contraction_schedule(c, summary, reason, splits, partial(_multiply, packing))


_WHY = {  # by whether the rows and the columns are copied
    (True, True): "so blocks of both are copied to fit the caches",
    (False, True): "so blocks of the columns are copied to fit the caches; the rows lie well where they are",
    (True, False): "so strips of the rows are copied to fit the caches; the columns lie well where they are",
    (False, False): "and both lie so well for the caches that neither is copied",
}


def _is_at_hand(c: Contraction, factor: Factor, span: float) -> bool:
    """Whether a tile can read the factor where it is: with no test or conversion, and in even steps that stay near."""
    run = c.depth_run(factor, 1)
    length = estimate(DotAxis(c.depth, run.dimensions).run)
    if run.stride is None or length < min(_SHORTEST_RUN, volume(c.depth)) or not c.is_plain(factor):
        return False
    return run.stride == 1 or abs(run.stride) * volume(c.depth) * c.dtype.bytes <= span


def _has_useless_runs(c: Contraction, depth: DotAxis) -> bool:
    batch, run, step = Var("batch", below=c.batches), Var("run", below=depth.runs), Var("step", below=depth.run)
    guards = c.useful(c.index(batch.expr), depth.index(run.expr, step.expr))
    return bool(guards) and not any(step in symbolic.variables(guard.position) for guard in guards)


def _axis(c: Contraction, factor: Factor, lanes: int) -> DotAxis:
    return DotAxis(c.extents(factor), c.free_run(factor, lanes).dimensions, lanes)


def _rows(c: Contraction, lanes: int) -> DotAxis:
    """With lanes if they are neighbours in memory, and fill most of their vectors."""
    rows = _axis(c, c.left, lanes)
    across = lanes > 1 and c.free_run(c.left, lanes).is_dense and not c.lies_along_depth(c.left, lanes)
    if across and estimate(rows.run) * 4 >= 3 * estimate(ceil_div(rows.run, lanes)) * lanes:
        return rows
    return DotAxis(rows.dims, len(rows.dims))


def _tile(rows: int, vectors: int, registers: int, row_lanes: int) -> tuple[int, int]:
    """The rows and vectors of sums in registers with which the whole takes the fewest cycles."""

    def cycles(tile: tuple[int, int]) -> float:
        height, width = tile
        # Eight sums would just fill two pipelines of four stages, and never make up for a delay.
        # The panels come from further away than the strip does.
        step = max(height * width, height + width, 10) + width * 0.75 + height * 0.125
        return -(-rows // height) * -(-vectors // width) * step

    tiles = [
        (height, width)
        for height in range(1, 13)
        for width in range(1, 5)
        if (height + 1) * width < registers and math.lcm(height, row_lanes) <= 3 * max(row_lanes, 4)
    ]
    return min(tiles, key=cycles)


@dataclass(frozen=True)
class _BlockGrid:
    """The results as strips by panels, and cut into about `down` by `across` blocks."""

    batches: int
    strips: int
    strip: int  # rows
    panels: int
    panel: int  # columns
    down: int = 1
    across: int = 1

    @classmethod
    def of(cls, c: Contraction, rows: DotAxis, columns: DotAxis, strip: int, vectors: int) -> _BlockGrid:
        strips, panels = -(-estimate(rows.slots) * rows.lanes // strip), -(-estimate(columns.slots) // vectors)
        return cls(estimate(c.batches), strips, strip, panels, vectors * columns.lanes)

    @property
    def block_strips(self) -> int:
        return -(-self.strips // self.down)

    @property
    def block_panels(self) -> int:
        return -(-self.panels // self.across)

    @property
    def height(self) -> int:
        return self.block_strips * self.strip

    @property
    def width(self) -> int:
        return self.block_panels * self.panel

    @property
    def count(self) -> int:
        return self.batches * -(-self.strips // self.block_strips) * -(-self.panels // self.block_panels)

    def fitted(self, depth: tiling.Blocks, panels: int, sums: int) -> _BlockGrid:
        """In as few blocks as the room for so many elements allows."""
        grid = replace(self, across=-(-self.panels // max(1, min(panels // depth.size, 1024) // self.panel)))
        tallest = _TALLEST if depth.count == 1 else sums // grid.width
        return replace(grid, down=-(-self.strips // max(1, tallest // self.strip)))

    def shared(self, depth: tiling.Blocks, tasks: int, tallness: int) -> _BlockGrid:
        """In more, by halving the side that is too long, until there are tasks enough or the depth can be split."""
        grid = self
        while grid.block_strips * grid.block_panels > 1:
            is_enough = grid.count >= tasks
            if is_enough and (grid.count % 2 == 0 or grid.count > 8 or tasks == 1):
                break
            if max(grid.height, grid.width) <= _SMALL_BLOCK and estimate(depth.count) > 3:
                break
            if grid.block_strips > 1 and (grid.height > tallness * grid.width or grid.block_panels == 1):
                grid = replace(grid, down=grid.down + (1 if is_enough else grid.down))
            else:
                grid = replace(grid, across=grid.across + (1 if is_enough else grid.across))
        return grid


def _multiply(s: _Packing, p: Products) -> None:
    grid = (p.splits, ceil_div(p.c.batches, s.block_batches))
    blocks = (ceil_div(s.strips, s.block_strips), ceil_div(s.panels, s.block_panels))
    with p.b.loop("task", product((*grid, *blocks)), "task") as task:
        split, some, down, across = delinearise(task.index, (*grid, *blocks))
        first = some * s.block_batches
        with p.b.loop("batch", tiling.part_size(p.c.batches, s.block_batches, first)) as batch:
            _PackedBlock(p, s, split, first + batch.index, down * s.block_strips, across * s.block_panels).multiply()


class _PackedBlock:
    def __init__(self, p: Products, s: _Packing, split: Dim, batch: Dim, strip: Dim, panel: Dim) -> None:
        self.p, self.b, self.c, self.s = p, p.b, p.c, s
        self.split, self.batch, self.first_strip, self.first_slot = split, batch, strip, panel * s.tile_vectors
        self.strips = tiling.part_size(s.strips, s.block_strips, strip)
        self.panels = tiling.part_size(s.panels, s.block_panels, panel)
        self.lanes = s.columns.lanes
        self.panel_width = s.tile_vectors * self.lanes
        # A little more keeps neighbouring rows, and panels, out of one set of the cache.
        self.width, self.row_length = s.block_panels * self.panel_width + self.lanes, s.depth.size + self.lanes
        self.panel_size = (s.depth.size + 1) * self.panel_width
        self.sums_wait = s.depth.count != p.splits  # between blocks of the depth
        if s.copies_rows:
            self.left = Local.new(p.b, "strip", p.dtype, s.strip_rows * self.row_length)
        if s.copies_columns:
            self.right = Local.new(p.b, "panels", p.dtype, s.block_panels * self.panel_size)
        held_strips = s.block_strips if self.sums_wait else 1
        self.sums = Local.new(p.b, "sums", p.dtype, held_strips * s.strip_rows * self.width)

    def multiply(self) -> None:
        b, s, tiles = self.b, self.s, self.s.strip_rows // self.s.tile_rows
        first, count = self.p.share_of(s.depth.count, self.split)
        with b.loop("depth", count) as block:
            piece = s.depth.piece(first + block.index)
            is_last = b.less(count - 2, block.index)
            if s.copies_columns:
                self._pack_columns(piece)
            with b.loop("strip", self.strips) as strip:
                first_row = (self.first_strip + strip.index) * s.strip_rows
                in_sums = strip.index * s.strip_rows if self.sums_wait else 0
                if s.copies_rows:
                    self._pack_rows(piece, first_row)
                with b.loop("panel", self.panels) as panel, b.loop("tile", tiles) as tile:
                    row = tile.index * s.tile_rows
                    if s.copies_rows:
                        self._prefetch_strip(piece, first_row + s.strip_rows, panel.index * tiles + tile.index)
                    if s.prefetches_results:
                        with b.when(is_last):
                            self._prefetch_results(first_row + row, panel.index)
                    self._tile(piece, first_row, row, panel.index, in_sums, block.index)
                with b.when(is_last):
                    self._write(first_row, in_sums)

    def _tile(self, piece: tiling.DepthPiece, first_row: Dim, row: Dim, panel: Dim, in_sums: Dim, block: Dim) -> None:
        b, s, p = self.b, self.s, self.p

        def left(i: Dim, step: Index, in_block: Dim) -> Element:
            if s.copies_rows:
                return self.left.load(self._in_strip(i, in_block))
            return self._read_left(s.rows.index(0, clamped(first_row + i, s.rows.run, s.strip_rows)), step)

        def right(vector: int, step: Index, in_block: Dim) -> Element:
            slot, place = self._slot(panel, vector, in_block)
            if s.copies_columns:
                return self.right.load(place + lane.index)
            outer, start = s.columns.locate(slot)
            return self._read_right(s.columns.index(outer, start + lane.index), step)

        def add_run() -> list[Value]:
            with b.loop("k", length, carry=run.carried) as k:
                at = self._step(piece, run.index, k.index), run.index * length + k.index
                k.yields = p.add_outer((left(i, *at) for i in rows), [right(v, *at) for v in vectors], k.carried)
            return k.results

        is_one_run = s.copies_rows and s.copies_columns and not s.skips_runs
        runs, length = (1, piece.runs * piece.length) if is_one_run else (piece.runs, piece.length)
        rows, vectors = [row + i for i in range(s.tile_rows)], range(s.tile_vectors)
        with b.loop("lane", self.lanes, "vector") as lane:
            corner = in_sums * self.width + panel * self.panel_width + lane.index
            places = [corner + i * self.width + v * self.lanes for i in rows for v in vectors]
            zeros = flatten([p.zero] * len(places))
            first = b.choose(b.less(0, block), lambda: flatten(map(self.sums.load, places)), lambda: zeros)
            with b.loop("run", runs, carry=first) as run:
                run.yields = b.choose(self._is_useful(piece, run.index), add_run, lambda: run.carried)
            for place, total in zip(places, p.sums(run.results)):
                self.sums.store(place, total)

    def _is_useful(self, piece: tiling.DepthPiece, run: Dim) -> Value:
        guards = self.c.useful(self.c.index(self.batch), self._step(piece, run, 0)) if self.s.skips_runs else ()
        return self.p.holds(guards)

    def _prefetch_results(self, first_row: Dim, panel: Dim) -> None:
        """What the epilogue will read and write for this tile arrives while the tile multiplies."""
        b, s, g = self.b, self.s, self.p.g
        read = [x for op, x in g.inputs.items() if op in g.fusion.whole and op.array.size == self.c.op.array.size]
        parts = 1 + self.c.op.dtype.is_complex
        column = s.columns.index(*s.columns.locate(self.first_slot + panel * s.tile_vectors))
        with b.loop("row", s.tile_rows) as i:
            place, dims = self.p.in_result(self.c.index(self.batch, self._row(first_row + i.index)[0], column))
            at = linearise(place.at, dims)
            for buffer in dict.fromkeys([*read, *(x for written in g.outputs.values() for x in written)]):
                for ahead in range(0, self.panel_width * parts, CACHE_LINE // buffer.element.bytes):
                    b.prefetch(buffer, at * parts + ahead)

    def _prefetch_strip(self, piece: tiling.DepthPiece, first_row: Dim, tile: Dim) -> None:
        """Each tile asks for its share of the next strip, which then arrives while it multiplies."""
        b, s, source = self.b, self.s, self.c.left.source
        if source not in self.p.g.inputs or self.c.left.padded or s.depth.runs > 1:
            return
        line, tiles = CACHE_LINE // source.dtype.bytes, s.block_panels * s.strip_rows // s.tile_rows
        if s.rows.lanes > 1:
            grid = (s.depth.length, ceil_div(s.strip_rows, line))
        else:
            grid = (s.strip_rows, ceil_div(s.depth.length, line))
        each = ceil_div(product(grid), tiles)
        with b.loop("line", minimum(each, product(grid) - tile * each)) as number:
            outer, inner = delinearise(tile * each + number.index, grid)
            i, k = (inner * line, outer) if s.rows.lanes > 1 else (outer, inner * line)
            row = delinearise(first_row + i, s.rows.dims)
            self._prefetch(self.c.left, self.c.index(self.batch, row=row), self._step(piece, 0, k))

    def _prefetch(self, factor: Factor, index: Index, step: Index) -> None:
        if (buffer := self.p.g.inputs.get(factor.source)) and not factor.padded:
            self.b.prefetch(buffer, factor.offset(factor.place(index, step).at) * (1 + factor.source.dtype.is_complex))

    def _in_strip(self, row: Dim, k: Dim) -> Dim:
        return k * self.s.strip_rows + row if self.s.rows.lanes > 1 else row * self.row_length + k

    # Copying the factors

    def _read_left(self, row: Index, step: Index) -> Element:
        return self.p.read(self.c.left, self.c.index(self.batch, row=row), step)

    def _read_right(self, column: Index, step: Index) -> Element:
        return self.p.read(self.c.right, self.c.index(self.batch, column=column), step)

    def _step(self, piece: tiling.DepthPiece, run: Dim, k: Dim) -> Index:
        return self.s.depth.axis.index(piece.first_run + run, piece.start + k)

    def _pack_rows(self, piece: tiling.DepthPiece, first_row: Dim) -> None:
        b, s, runs = self.b, self.s, piece.runs
        if s.rows.lanes > 1:
            vectors = s.strip_rows // self.lanes
            with b.loop("run", runs) as run, self._bands(piece, run.index, 0) as band, b.loop("vector", vectors) as v:
                slot = clamped(first_row // self.lanes + v.index, s.rows.slots, vectors)
                places = [(step, self._in_strip(v.index * self.lanes, k)) for step, k in band]
                self._copy_vectors(self._read_left, s.rows, slot, self.left, places)
            return
        with b.loop("row", s.strip_rows) as i, b.loop("run", runs) as run, b.when(self._is_useful(piece, run.index)):
            row = s.rows.index(0, clamped(first_row + i.index, s.rows.run, s.strip_rows))

            def copy(k: Dim) -> None:
                element = self._read_left(row, self._step(piece, run.index, k))
                self.left.store(self._in_strip(i.index, run.index * piece.length + k), element)

            tiling.in_vectors(b, "k", piece.length, s.depth.axis, copy)

    def _pack_columns(self, piece: tiling.DepthPiece) -> None:
        b, s = self.b, self.s
        with b.loop("run", piece.runs) as run:
            if s.transposes:
                self._pack_squares(piece, run.index)
                if s.depth.axis.run % self.lanes == 0:
                    return
            done = piece.length // self.lanes * self.lanes if s.transposes else 0
            with (
                self._bands(piece, run.index, done) as band,
                b.loop("panel", self.panels) as panel,
                b.loop("vector", s.tile_vectors) as v,
            ):
                slot, place = self._slot(panel.index, v.index, 0)
                places = [(step, place + k * self.panel_width) for step, k in band]
                for _, k in band if s.prefetches_columns else ():
                    index = self.c.index(self.batch, column=s.columns.index(*s.columns.locate(slot)))
                    ahead = self._step(piece, run.index, k - run.index * piece.length + _AHEAD)
                    self._prefetch(self.c.right, index, ahead)
                self._copy_vectors(self._read_right, s.columns, slot, self.right, places)

    @contextmanager
    def _bands(self, piece: tiling.DepthPiece, run: Dim, first: Dim) -> Iterator[list[tuple[Index, Dim]]]:
        """A few steps of the depth at a time, each with its number in the block, which share the work of addressing."""
        height = 1 if first != 0 else min(_COPIED_TOGETHER, self.s.depth.length)
        is_even = self.s.depth.axis.run % height == 0 and self.s.depth.length % height == 0
        with self.b.loop("k", ceil_div(piece.length - first, height)) as band:
            steps = [first + band.index * height + k for k in range(height)]
            steps = steps if is_even else [minimum(k, piece.length - 1) for k in steps]
            yield [(self._step(piece, run, k), run * piece.length + k) for k in steps]

    def _pack_squares(self, piece: tiling.DepthPiece, run: Dim) -> None:
        b, s, lanes = self.b, self.s, self.lanes
        with b.loop("panel", self.panels) as panel, b.loop("vector", s.tile_vectors) as v:
            slot, place = self._slot(panel.index, v.index, run * piece.length)
            outer, start = s.columns.locate(slot)
            columns = [s.columns.index(outer, clamped(start + j, s.columns.run, lanes)) for j in range(lanes)]
            with b.loop("k", piece.length // lanes) as k, b.loop("lane", lanes, "vector") as lane:
                step = self._step(piece, run, k.index * lanes + lane.index)
                square = self._transposed([self._read_right(column, step) for column in columns], lane.index)
                for j, element in enumerate(square):
                    self.right.store(place + (k.index * lanes + j) * self.panel_width + lane.index, element)

    def _slot(self, panel: Dim, vector: Dim, k: Dim) -> tuple[Dim, Dim]:
        """Which vector of the columns this is, and its place among the panels."""
        slot = self.first_slot + panel * self.s.tile_vectors + vector
        place = panel * self.panel_size + k * self.panel_width + vector * self.lanes
        return clamped(slot, self.s.columns.slots, self.s.tile_vectors), place

    def _copy_vectors(
        self, read: ReadFactor, axis: DotAxis, slot: Dim, copy: Local, places: list[tuple[Index, Dim]]
    ) -> None:
        b, (run, start) = self.b, axis.locate(slot)
        if axis.run % axis.lanes != 0:  # what the stack held could be subnormal, and slow
            with b.when(b.less(axis.run, start + axis.lanes)), b.loop("lane", axis.lanes, "vector") as unused:
                for _, place in places:
                    copy.store(place + unused.index, self.p.zero)

        def move(lane: Dim) -> None:
            for step, place in places:
                copy.store(place + lane, read(axis.index(run, start + lane), step))

        tiling.in_slot(b, axis, start, move)

    def _transposed(self, vectors: list[Element], lane: Dim) -> list[Element]:
        """Lane i of vector j becomes lane j of vector i, one bit of the two numbers at a time."""
        b = self.b
        for distance in (1 << bit for bit in range(len(vectors).bit_length() - 1)):
            is_low = b.less(lane // distance % 2, 1)
            moved = [regroup([b.shuffle(x, distance) for x in flatten([v])], [self.p.dtype])[0] for v in vectors]
            pairs = [(own, moved[j ^ distance]) for j, own in enumerate(vectors)]
            vectors = [elements.select(b, is_low, *(x[::-1] if j & distance else x)) for j, x in enumerate(pairs)]
        return vectors

    # Results

    def _row(self, number: Dim) -> tuple[Index, Dim]:
        """The coordinates of a row of the strips, and its position in its run."""
        rows = self.s.rows
        outer, start = rows.locate(number // rows.lanes)
        position = start + number % rows.lanes
        return rows.index(outer, position), position

    def _write(self, first_row: Dim, in_sums: Dim) -> None:
        b, s, lanes = self.b, self.s, self.lanes
        with b.loop("row", tiling.part_size(s.rows.slots * s.rows.lanes, s.strip_rows, first_row)) as i:
            row, position = self._row(first_row + i.index)
            slots = tiling.part_size(s.columns.slots, s.block_panels * s.tile_vectors, self.first_slot)
            is_row = b.const(True, PRED) if s.rows.run % s.rows.lanes == 0 else b.less(position, s.rows.run)
            with b.when(is_row), b.loop("vector", slots) as v:
                run, first = s.columns.locate(self.first_slot + v.index)

                def write(lane: Dim) -> None:
                    total = self.sums.load((in_sums + i.index) * self.width + v.index * lanes + lane)
                    self.p.finish(self.split, self.c.index(self.batch, row, s.columns.index(run, first + lane)), total)

                tiling.in_slot(b, s.columns, first, write)
