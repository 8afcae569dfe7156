"""A contraction on a CPU in register tiles: the tile, which factors are copied, and the blocks for the caches."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from explorer.base.symbolic import Dim, Var, bounds, ceil_div, estimate, variables
from explorer.compiler.loops.machine import Machine
from explorer.compiler.plan.heroes.contraction import Axis, Contraction, ContractionSchedule, Factor
from explorer.compiler.plan.heroes.dot_blocks import Blocks, wanted_tasks
from explorer.compiler.plan.schedule import Schedule
from explorer.compiler.plan.sizes import elements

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


@dataclass(kw_only=True)
class PackedSchedule(ContractionSchedule):
    """A task takes a block of results. For each block of the depth it copies its columns into panels as wide as a
    tile, and multiplies one strip of rows after another by all the panels. A factor that is at hand is not copied.
    """

    rows: Axis  # with lanes, a strip is a panel too; without, its rows lie along the depth
    columns: Axis
    depth: Blocks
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


def in_register_tiles(c: Contraction, machine: Machine, lanes: int, registers: int) -> Schedule:
    copies_rows = not _is_at_hand(c, c.left, _NEAR_ROWS)
    rows, columns = _rows(c, lanes if copies_rows else 1), _axis(c, c.right, lanes)
    transposes, is_dense = c.lies_along_depth(c.right, lanes), c.free_run(c.right, lanes).is_dense
    in_vectors = is_dense and not transposes and columns.run % lanes == 0
    are_near = in_vectors and _is_at_hand(c, c.right, _NEAR_COLUMNS)
    in_bands = in_vectors and not are_near and estimate(c.rows) <= _BAND and _is_at_hand(c, c.right, math.inf)
    copies_columns = not (are_near or in_bands)
    if not is_dense and estimate(columns.run) < lanes:
        columns = Axis(columns.dims, len(columns.dims), lanes)
    along_depth = [c.left] * (rows.lanes == 1) + [c.right] * (transposes or not copies_columns)
    depth = Axis(c.depth, min((c.depth_run(f, lanes).dimensions for f in along_depth), default=len(c.depth)), lanes)

    # The cores with the widest vectors have the larger caches too.
    room = _PANELS * max(1, machine.vector_bytes // 32) // c.dtype.bytes
    if in_bands:
        blocks = Blocks.of(depth, _BAND)
    elif estimate(c.rows) <= _SHORT and copies_columns and not transposes:
        blocks = Blocks.of(depth, _SHORT_DEPTH)
    elif copies_rows or max(estimate(c.rows), estimate(c.columns)) <= _SMALL_BLOCK:
        blocks = Blocks.of(depth, min(_DEEPEST, max(_DEPTH, room // estimate(c.columns))))
    else:  # narrow blocks cost no more copies of the rows, and deep ones spare the sums their waiting
        blocks = Blocks.of(depth, _DEEPEST_IN_PLACE // max(4, c.dtype.bytes))
    tile_rows, tile_vectors = _tile(estimate(rows.slots) * rows.lanes, estimate(columns.slots), registers, rows.lanes)
    grid = _Grid.of(c, rows, columns, math.lcm(tile_rows, rows.lanes), tile_vectors)
    tasks, batches = wanted_tasks(c.work), estimate(c.batches)
    grid = grid.fitted(blocks, room, _SUMS // c.dtype.bytes).shared(blocks, tasks, 1 if copies_rows else 4)
    splits = max(1, min(tasks // grid.count, int(bounds(blocks.count)[0])))
    prefetches = splits == 1 and elements(c.dims) > _CACHED_RESULTS
    is_far = elements((c.columns, *c.depth)) > 4 * room
    waits_for_columns = copies_columns and not transposes and is_far and estimate(c.rows) <= _SMALL_BLOCK
    skips_runs = _has_useless_runs(c, depth)
    block = f"{grid.height}x{grid.width}x{blocks.size}"
    return PackedSchedule(
        summary=f"{c.op.opcode}, register tiles of {tile_rows}x{grid.panel} in blocks of {block}",
        reason=f"each element of a factor is used many times, {_WHY[copies_rows, copies_columns]}"
        + "; the results are too many for the cache, so a tile fetches their places while it multiplies" * prefetches
        + "; with so few rows the copy waits for memory, so it fetches ahead" * waits_for_columns
        + "; taps that meet only the holes of the dilated image are left out" * skips_runs,
        contraction=c,
        splits=splits,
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


_WHY = {  # by whether the rows and the columns are copied
    (True, True): "so blocks of both are copied to fit the caches",
    (False, True): "so blocks of the columns are copied to fit the caches; the rows lie well where they are",
    (True, False): "so strips of the rows are copied to fit the caches; the columns lie well where they are",
    (False, False): "and both lie so well for the caches that neither is copied",
}


def _is_at_hand(c: Contraction, factor: Factor, span: float) -> bool:
    """Whether a tile can read the factor where it is: with no test or conversion, and in even steps that stay near."""
    run = c.depth_run(factor, 1)
    length = estimate(Axis(c.depth, run.dimensions).run)
    if run.stride is None or length < min(_SHORTEST_RUN, elements(c.depth)) or not c.is_plain(factor):
        return False
    return run.stride == 1 or abs(run.stride) * elements(c.depth) * c.dtype.bytes <= span


def _has_useless_runs(c: Contraction, depth: Axis) -> bool:
    batch, run, step = Var("batch", below=c.batches), Var("run", below=depth.runs), Var("step", below=depth.run)
    guards = c.useful(c.index(batch.expr), depth.index(run.expr, step.expr))
    return bool(guards) and not any(step in variables(guard.position) for guard in guards)


def _axis(c: Contraction, factor: Factor, lanes: int) -> Axis:
    return Axis(c.extents(factor), c.free_run(factor, lanes).dimensions, lanes)


def _rows(c: Contraction, lanes: int) -> Axis:
    """With lanes if they are neighbours in memory, and fill most of their vectors."""
    rows = _axis(c, c.left, lanes)
    across = lanes > 1 and c.free_run(c.left, lanes).is_dense and not c.lies_along_depth(c.left, lanes)
    if across and estimate(rows.run) * 4 >= 3 * estimate(ceil_div(rows.run, lanes)) * lanes:
        return rows
    return Axis(rows.dims, len(rows.dims))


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
class _Grid:
    """The results as strips by panels, and cut into about `down` by `across` blocks."""

    batches: int
    strips: int
    strip: int  # rows
    panels: int
    panel: int  # columns
    down: int = 1
    across: int = 1

    @classmethod
    def of(cls, c: Contraction, rows: Axis, columns: Axis, strip: int, vectors: int) -> _Grid:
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

    def fitted(self, depth: Blocks, panels: int, sums: int) -> _Grid:
        """In as few blocks as the room for so many elements allows."""
        grid = replace(self, across=-(-self.panels // max(1, min(panels // depth.size, 1024) // self.panel)))
        tallest = _TALLEST if depth.count == 1 else sums // grid.width
        return replace(grid, down=-(-self.strips // max(1, tallest // self.strip)))

    def shared(self, depth: Blocks, tasks: int, tallness: int) -> _Grid:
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
