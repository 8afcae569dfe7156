"""A contraction on a GPU: tiles in shared memory, or a warp for each result."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from explorer.base.dtypes import PRED, U8, DType
from explorer.base.symbolic import Dim, Index, ceil_div, delinearise, product
from explorer.compiler.loops.builder import Builder
from explorer.compiler.loops.ir import Buffer, Value
from explorer.compiler.loops.machine import WARP
from explorer.compiler.lower import elementwise
from explorer.compiler.lower.elements import Element, flatten, regroup
from explorer.compiler.lower.gpu_loops import GpuLoops
from explorer.compiler.lower.heroes.contraction import Local, Products, clamped, contracting
from explorer.compiler.lower.heroes.dot_tiles import Multiplier, TensorCores, Threads
from explorer.compiler.lower.kernel import Kernel, kernel_of
from explorer.compiler.plan.heroes.contraction import Factor
from explorer.compiler.plan.heroes.dot_gpu import WIDEST_ACCESS, SharedTileSchedule, Tile, WarpSchedule
from explorer.compiler.plan.nests import BLOCK

_STAGE_PADDING = 8  # elements; it spreads the rows that a warp writes at once over the banks


def _inside(b: Builder, position: Dim, size: Dim, together: int) -> Value:
    return b.const(True, PRED) if size % together == 0 else b.less(position, size)


@kernel_of(SharedTileSchedule)
def shared_tiles(kernel: Kernel, s: SharedTileSchedule) -> None:
    c = s.contraction
    grid = (s.splits, c.batches, ceil_div(c.rows, s.left.size), ceil_div(c.columns, s.right.size))
    with contracting(kernel, s) as p, GpuLoops(p.b).threads(product(grid), s.threads) as (block, thread):
        _Block(p, s, delinearise(block, grid), thread).multiply()


class _Block:
    def __init__(self, p: Products, s: SharedTileSchedule, place: Index, thread: Dim) -> None:
        self.p, self.b, self.c, self.s, self.thread = p, p.b, p.c, s, thread
        self.split, self.batch, self.down, self.across = place
        self.multiplier: Multiplier = (TensorCores if s.instruction else Threads)(p, s, thread)
        self.pitch = s.right.size + _STAGE_PADDING

        # The sums are staged in the memory that the tiles had.
        left, right = (2 * self.multiplier.room(tile) for tile in (s.left, s.right))
        size = max((left + right) * s.tile_dtype.bytes, s.staged_rows * self.pitch * p.dtype.bytes)
        with p.b.at(p.b.lineage, "tiles"):
            memory = p.b.alloc(U8, size, "shared")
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

    def _items(self, tile: Tile) -> Iterator[tuple[Dim, Dim]]:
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
    def _lanes(self, tile: Tile) -> Iterator[tuple[Dim, Dim, Dim]]:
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


@kernel_of(WarpSchedule)
def by_warps(kernel: Kernel, s: WarpSchedule) -> None:
    c, each = s.contraction, BLOCK // WARP
    warps, vectors = (s.splits, *c.dims), product(c.depth) // s.lanes

    def add(vector: Dim, number: Dim, totals: list[Value]) -> list[Value]:
        step = delinearise((first + vector) * s.lanes + lane.index, c.depth)
        return p.add_outer([p.read(c.left, tuple(index), step)], [p.read(c.right, tuple(index), step)], totals)

    with contracting(kernel, s) as p, GpuLoops(p.b).threads(ceil_div(product(warps), each)) as (block, thread):
        b, warp, member = p.b, block * each + thread // WARP, thread % WARP
        with b.when(b.less(warp, product(warps))):
            split, *index = delinearise(warp, warps)
            first, count = p.share_of(vectors, split)
            with b.loop("lane", s.lanes, "vector") as lane:
                totals = GpuLoops(b).in_turns("k", count, member, WARP, 4, flatten([p.zero]), add)
                lane.yields = p.across_lanes(totals) if s.lanes > 1 else totals
            (total,) = p.sums(lane.results)
            for bit in range(WARP.bit_length() - 1):
                (other,) = regroup([b.shuffle(part, 1 << bit) for part in flatten([total])], [p.dtype])
                total = elementwise.apply(b, "add", p.dtype, [total, other], p.g.options)
            with b.when(b.less(member, 1)):
                p.finish(split, tuple(index), total)
