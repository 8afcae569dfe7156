"""How a contraction runs on a GPU."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from explorer.base.dtypes import BF16, F16, F32, DType
from explorer.base.symbolic import Dim, Index, Var, ceil_div, delinearise, estimate, linearise, product, variables
from explorer.base.symbolic.expr import terms_of
from explorer.base.units import counted
from explorer.compiler.loops.machine import WARP, Machine
from explorer.compiler.plan.heroes.contraction import Contraction, ContractionSchedule, Factor, Place, stride_of
from explorer.compiler.plan.nests import BLOCK
from explorer.compiler.plan.schedule import Schedule
from explorer.compiler.plan.sizes import elements, power_of_two_above

WIDEST_ACCESS = 16  # bytes
ENOUGH_THREADS = 1 << 16
_ENOUGH_BLOCKS = 128  # about the multiprocessors of a large GPU
_STAGED_SUMS = 36 << 10  # bytes of shared memory
_SHORTEST_SPLIT = 8  # steps


@dataclass(frozen=True)
class Tile:
    """A factor's part of one step, as the threads of a block fetch it."""

    size: int  # rows of the left factor, or columns of the right one
    along_depth: bool  # neighbouring threads take neighbouring steps of the depth
    lanes: int


@dataclass(kw_only=True)
class SharedTileSchedule(ContractionSchedule):
    """While a block multiplies one pair of tiles in shared memory, it fetches the next.

    The sums leave through shared memory too, `staged_rows` at a time, so that the epilogue's accesses are coalesced.
    """

    left: Tile
    right: Tile
    tile_depth: int
    workers: tuple[int, int]  # down and across the block's results: threads, or warps for tensor cores
    instruction: str | None  # of the tensor cores
    staged_rows: int
    result_lanes: int

    @property
    def threads(self) -> int:
        return self.workers[0] * self.workers[1] * (WARP if self.instruction else 1)

    @property
    def tile_dtype(self) -> DType:
        return self.contraction.left.operand.dtype if self.instruction else self.contraction.dtype


@dataclass(kw_only=True)
class WarpSchedule(ContractionSchedule):
    """A warp takes one result, with its threads along the depth."""

    lanes: int


def _lanes(size: Dim, most: int, place: Callable[[Dim], Place], offset: Callable[[Index], Dim]) -> int:
    """How many neighbours along `size` positions one aligned access can take."""
    for lanes in (16, 8, 4, 2):
        if lanes <= most and size % lanes == 0:
            lane = Var("lane", below=lanes)
            at, guards = place(Var("vector", below=size // lanes).expr * lanes + lane.expr)
            position = offset(at)
            is_aligned = all(coefficient % lanes == 0 for _, coefficient in terms_of(position - lane.expr))
            if stride_of(position, lane) == 1 and is_aligned and not any(lane in variables(g.position) for g in guards):
                return lanes
    return 1


def _any(size: Dim) -> Dim:
    return Var("any", below=size).expr


def _factor_lanes(c: Contraction, factor: Factor, along_depth: bool, most: int) -> int:
    size, depth = product(c.extents(factor)), product(c.depth)

    def place(position: Dim) -> Place:
        own, step = (_any(size), position) if along_depth else (position, _any(depth))
        return factor.place(c.index_for(factor, _any(c.batches), own), delinearise(step, c.depth))

    most = 1 if c.dtype.is_complex else min(most, WIDEST_ACCESS // factor.source.dtype.bytes)
    return _lanes(depth if along_depth else size, most, place, factor.offset)


def _instruction(c: Contraction, machine: Machine) -> str | None:
    dtype = c.left.operand.dtype
    if c.dtype is not F32 or c.right.operand.dtype is not dtype or dtype not in (F16, BF16):
        return None
    if machine.processor == "sm_75":
        return "mma.m16n8k8.f16" if dtype is F16 else None
    return f"mma.m16n8k16.{dtype}"


def by_warps(c: Contraction) -> Schedule:
    lanes = _factor_lanes(c, c.right, True, 8)
    wanted = ENOUGH_THREADS // (elements(c.dims) * WARP)
    return WarpSchedule(
        summary=f"{c.op.opcode}, a warp for each result: {counted(lanes, 'element')} a thread and step",
        reason="one factor is a vector and the other lies along the depth, so a warp reads each of its rows coalesced",
        contraction=c,
        splits=max(1, min(wanted, 256, elements(c.depth) // (WARP * lanes * _SHORTEST_SPLIT))),
        lanes=lanes,
    )


def in_shared_tiles(c: Contraction, machine: Machine) -> Schedule:
    instruction, is_wide = _instruction(c, machine), c.dtype.bytes > 4
    rows, columns = (min(64 if is_wide else 128, max(32, power_of_two_above(estimate(n)))) for n in (c.rows, c.columns))
    if rows == columns == 128 and not instruction and c.op.opcode == "convolution":
        rows = 64  # the addresses of the patches need the registers

    def blocks() -> Dim:
        return c.batches * ceil_div(c.rows, rows) * ceil_div(c.columns, columns)

    while estimate(blocks()) < _ENOUGH_BLOCKS and max(rows, columns) > 64:
        rows, columns = (rows // 2, columns) if rows >= columns else (rows, columns // 2)
    if instruction:
        across = min(4, columns // 16) if columns >= rows else 2
        depth, workers = 32, (min(BLOCK // WARP // across, rows // 16), across)
    else:
        depth, workers = 8 if is_wide or rows == columns == 128 else 16, (16, BLOCK // 16)
    threads = workers[0] * workers[1] * (WARP if instruction else 1)

    def tile(factor: Factor, size: int) -> Tile:
        along_depth = c.lies_along_depth(factor, 1)
        most = min(size * depth // threads, 8 if instruction else WIDEST_ACCESS // max(4, c.dtype.bytes))
        return Tile(size, along_depth, _factor_lanes(c, factor, along_depth, most))

    def result(position: Dim) -> Place:
        row, column = delinearise(_any(c.rows), c.extents(c.left)), delinearise(position, c.extents(c.right))
        return Place(c.index(_any(c.batches), row, column))

    staged_rows = rows
    while staged_rows * (columns + 8) * c.dtype.bytes > _STAGED_SUMS:
        staged_rows //= 2
    steps = elements(c.depth) // depth
    how = f"tensor cores ({instruction})" if instruction else f"{rows // workers[0]}x{columns // workers[1]} a thread"
    return SharedTileSchedule(
        summary=f"{c.op.opcode}, shared tiles of {rows}x{columns}x{depth}: "
        f"{counted(blocks(), 'block')} of {threads} threads, {how}",
        reason="each element of a factor is used many times, so a block fetches it once, coalesced, into shared memory",
        contraction=c,
        splits=max(1, min(_ENOUGH_BLOCKS // estimate(blocks()), steps // _SHORTEST_SPLIT)),
        left=tile(c.left, rows),
        right=tile(c.right, columns),
        tile_depth=depth,
        workers=workers,
        instruction=instruction,
        staged_rows=staged_rows,
        result_lanes=_lanes(
            c.columns, WIDEST_ACCESS // max(4, c.dtype.bytes), result, lambda at: linearise(at, c.dims)
        ),
    )
