"""A block multiplies tiles of both factors in shared memory, on tensor cores where it can."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from explorer.base.dtypes import BF16, F16, F32, PRED, U8, DType
from explorer.base.symbolic import Dim, Index, ceil_div, delinearise, estimate, linearise, product
from explorer.compiler.gpu.grids import BLOCK, MULTIPROCESSORS, WIDEST_ACCESS, each_thread, launch_size
from explorer.compiler.gpu.schedules.dot.fetching import SHORTEST_SPLIT, aligned_lanes, any_of, factor_lanes
from explorer.compiler.gpu.schedules.dot.multipliers import FactorTile, Multiplier, PlainThreads, TensorCores, Tiling
from explorer.compiler.kernels.dot.contraction import Contraction, Factor, GuardedIndex
from explorer.compiler.kernels.dot.ops import as_contraction
from explorer.compiler.kernels.dot.products import Local, Products, clamped, contraction_schedule
from explorer.compiler.loops.builder import LoopBuilder
from explorer.compiler.loops.ir import Buffer, Value
from explorer.compiler.loops.machine import WARP, Machine
from explorer.compiler.lower.elements import Element, flatten
from explorer.compiler.lower.schedule import Schedule, takes
from explorer.compiler.plan.facts import Fusion
from explorer.compiler.plan.sizes import power_of_two_above, volume

_STAGED_SUMS = 36 << 10  # bytes of shared memory
_STAGE_PADDING = 8  # elements; it spreads the rows that a warp writes at once over the banks


@takes("dot", "convolution")
def shared_tiles(fusion: Fusion, machine: Machine) -> Schedule:
    c = as_contraction(fusion.heroes[0]).oriented()
    instruction, is_wide = _instruction(c, machine), c.dtype.bytes > 4
    rows, columns = (min(64 if is_wide else 128, max(32, power_of_two_above(estimate(n)))) for n in (c.rows, c.columns))
    if rows == columns == 128 and not instruction and c.op.opcode == "convolution":
        rows = 64  # the addresses of the patches need the registers

    def blocks() -> Dim:
        return c.batches * ceil_div(c.rows, rows) * ceil_div(c.columns, columns)

    while estimate(blocks()) < MULTIPROCESSORS and max(rows, columns) > 64:
        rows, columns = (rows // 2, columns) if rows >= columns else (rows, columns // 2)
    if instruction:
        across = min(4, columns // 16) if columns >= rows else 2
        depth, workers = 32, (min(BLOCK // WARP // across, rows // 16), across)
    else:
        depth, workers = 8 if is_wide or rows == columns == 128 else 16, (16, BLOCK // 16)
    threads = workers[0] * workers[1] * (WARP if instruction else 1)

    def tile(factor: Factor, size: int) -> FactorTile:
        along_depth = c.lies_along_depth(factor, 1)
        most = min(size * depth // threads, 8 if instruction else WIDEST_ACCESS // max(4, c.dtype.bytes))
        return FactorTile(size, along_depth, factor_lanes(c, factor, along_depth, most))

    def result(position: Dim) -> GuardedIndex:
        row, column = delinearise(any_of(c.rows), c.extents(c.left)), delinearise(position, c.extents(c.right))
        return GuardedIndex(c.index(any_of(c.batches), row, column))

    staged_rows = rows
    while staged_rows * (columns + _STAGE_PADDING) * c.dtype.bytes > _STAGED_SUMS:
        staged_rows //= 2
    left, right = tile(c.left, rows), tile(c.right, columns)
    lanes = aligned_lanes(c.columns, WIDEST_ACCESS // max(4, c.dtype.bytes), result, lambda at: linearise(at, c.dims))
    dtype = c.left.operand.dtype if instruction else c.dtype
    tiling = Tiling(left, right, depth, workers, instruction, dtype, staged_rows, lanes)
    splits = max(1, min(MULTIPROCESSORS // estimate(blocks()), volume(c.depth) // depth // SHORTEST_SPLIT))
    how = f"tensor cores ({instruction})" if instruction else f"{rows // workers[0]}x{columns // workers[1]} a thread"
    summary = f"shared tiles of {rows}x{columns}x{depth}: {launch_size(blocks(), threads)}, {how}"
    reason = "each element of a factor is used many times, so a block fetches it once, coalesced, into shared memory"
    return contraction_schedule(c, summary, reason, splits, partial(_multiply, tiling))


def _instruction(c: Contraction, machine: Machine) -> str | None:
    dtype = c.left.operand.dtype
    if c.dtype is not F32 or c.right.operand.dtype is not dtype or dtype not in (F16, BF16):
        return None
    if machine.processor == "sm_75":
        return "mma.m16n8k8.f16" if dtype is F16 else None
    return f"mma.m16n8k16.{dtype}"


def _multiply(s: Tiling, p: Products) -> None:
    grid = (p.splits, p.c.batches, ceil_div(p.c.rows, s.left.size), ceil_div(p.c.columns, s.right.size))
    with each_thread(p.b, product(grid), s.threads) as (block, thread):
        _TiledBlock(p, s, delinearise(block, grid), thread).multiply()


def _inside(b: LoopBuilder, position: Dim, size: Dim, together: int) -> Value:
    return b.const(True, PRED) if size % together == 0 else b.less(position, size)


class _TiledBlock:
    def __init__(self, p: Products, s: Tiling, place: Index, thread: Dim) -> None:
        self.p, self.b, self.c, self.s, self.thread = p, p.b, p.c, s, thread
        self.split, self.batch, self.down, self.across = place
        self.multiplier: Multiplier = (TensorCores if s.instruction else PlainThreads)(p, s, thread)
        self.pitch = s.right.size + _STAGE_PADDING

        # The sums are staged in the memory that the tiles had.
        left, right = (2 * self.multiplier.room(tile) for tile in (s.left, s.right))
        size = max((left + right) * s.tile_dtype.bytes, s.staged_rows * self.pitch * p.dtype.bytes)
        memory = p.b.alloc(U8, size, "shared", "tiles")
        self.left = self._part_of(memory, 0, "left", s.tile_dtype, left)
        self.right = self._part_of(memory, left * s.tile_dtype.bytes, "right", s.tile_dtype, right)
        self.staged = self._part_of(memory, 0, "sums", p.dtype, s.staged_rows * self.pitch)
        self.sides = [(self.c.left, s.left, self.down, self.left), (self.c.right, s.right, self.across, self.right)]
        self.fetched = {
            shared: [Local.new(p.b, "fetched", s.tile_dtype, tile.lanes) for _ in self._items(tile)]
            for _, tile, _, shared in self.sides
        }

    def _part_of(self, memory: Buffer, start: int, name: str, dtype: DType, count: int) -> Local:
        starts = [start + k * count * dtype.part.bytes for k in range(1 + dtype.is_complex)]
        with self.b.at(self.b.lineage, name):
            return Local(self.b, dtype, [self.b.view(memory, at, dtype.part, WIDEST_ACCESS) for at in starts])

    def multiply(self) -> None:
        b, s = self.b, self.s
        first, steps = self.p.share_of(ceil_div(product(self.c.depth), s.tile_depth), self.split)
        self._fetch(first)
        self._deposit(0)
        b.barrier()
        zeros = flatten([self.p.zero] * (s.left.size * s.right.size // s.threads))
        with b.loop("step", steps, carry=zeros) as step:
            goes_on = b.less(step.index + 1, steps)
            with b.when(goes_on):
                self._fetch(first + step.index + 1)
            step.yields = self.multiplier.add(self.left, self.right, step.index % 2, step.carried)
            with b.when(goes_on):
                self._deposit((step.index + 1) % 2)
            b.barrier()
        self._write(self.p.sums(step.results))

    def _items(self, tile: FactorTile) -> Iterator[tuple[Dim, Dim]]:
        """Where this thread's vectors start in a tile: the row or column, and the step of the depth."""
        s, lanes = self.s, tile.lanes
        together = self.multiplier.fetched_together
        for turn in range(tile.size * s.tile_depth // (lanes * s.threads)):
            item = turn * s.threads + self.thread
            if tile.along_depth:
                high, own, low = delinearise(item, (s.tile_depth // together, tile.size, together // lanes))
                yield own, high * together + low * lanes
            else:
                k, vector = delinearise(item, (s.tile_depth, tile.size // lanes))
                yield vector * lanes, k

    @contextmanager
    def _lanes(self, tile: FactorTile) -> Iterator[tuple[Dim, Dim, Dim]]:
        """The lane, and how far it lies across and along the depth."""
        with self.b.loop("lane", tile.lanes, "vector") as lane:
            yield (lane.index, 0, lane.index) if tile.along_depth else (lane.index, lane.index, 0)

    def _fetch(self, step: Dim) -> None:
        for factor, tile, number, shared in self.sides:
            size, unit = product(self.c.extents(factor)), 1 if tile.along_depth else tile.lanes
            for (own, k), registers in zip(self._items(tile), self.fetched[shared]):
                position = clamped((number * tile.size + own) // unit, size // unit, tile.size // unit) * unit
                with self._lanes(tile) as (lane, across, along):
                    registers.store(lane, self._read(factor, position + across, step * self.s.tile_depth + k, along))

    def _read(self, factor: Factor, position: Dim, k: Dim, along: Dim) -> Element:
        c, s, depth = self.c, self.s, product(self.c.depth)
        # With a depth of 0, even the first fetch must stay out of memory.
        is_inside = _inside(self.b, k, depth, s.tile_depth) if isinstance(depth, int) else self.b.less(k, depth)
        index, step = c.index_for(factor, self.batch, position), delinearise(k + along, c.depth)
        return self.p.read(factor, index, step, s.tile_dtype, is_inside)

    def _deposit(self, half: Dim) -> None:
        for _, tile, _, shared in self.sides:
            for (own, k), registers in zip(self._items(tile), self.fetched[shared]):
                if tile.along_depth and not self.s.instruction:  # the vector is written across the tile's lines
                    for j in range(tile.lanes):
                        shared.store(self.multiplier.position(tile, half, own, k + j), registers.load(j))
                    continue
                with self._lanes(tile) as (lane, _, _):
                    shared.store(self.multiplier.position(tile, half, own, k) + lane, registers.load(lane))

    def _write(self, sums: list[Element]) -> None:
        b, c, s, lanes = self.b, self.c, self.s, self.s.result_lanes
        by_stage: dict[Dim, list[tuple[Dim, list[Element]]]] = {}
        for row, column, neighbours in self.multiplier.results(sums):
            position = row % s.staged_rows * self.pitch + column
            by_stage.setdefault(row // s.staged_rows, []).append((position, neighbours))
        with b.loop("stage", s.left.size // s.staged_rows) as stage:
            for number, vectors in by_stage.items():
                with b.when(b.less(number - 1, stage.index) & b.less(stage.index, number + 1)):
                    for position, neighbours in vectors:
                        self.staged.store_neighbours(position, neighbours)
            b.barrier()
            with b.loop("turn", s.staged_rows * s.right.size // (lanes * s.threads)) as turn:
                i, j = delinearise(turn.index * s.threads + self.thread, (s.staged_rows, s.right.size // lanes))
                row = self.down * s.left.size + stage.index * s.staged_rows + i
                column = self.across * s.right.size + j * lanes
                is_inside = _inside(b, row, c.rows, s.left.size) & _inside(b, column, c.columns, s.right.size)
                with b.when(is_inside), b.loop("lane", lanes, "vector") as lane:
                    own = delinearise(row, c.extents(c.left)), delinearise(column + lane.index, c.extents(c.right))
                    total = self.staged.load(i * self.pitch + j * lanes + lane.index)
                    self.p.finish(self.split, c.index(self.batch, *own), total)
            if s.staged_rows < s.left.size:
                b.barrier()
