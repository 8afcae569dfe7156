"""Reductions on a GPU in which many blocks work on one result: few long rows, and columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from explorer.base.symbolic import Dim, Var, ceil_div, estimate, product
from explorer.base.units import counted
from explorer.compiler.loops.machine import WARP
from explorer.compiler.plan.accesses import Place, inputs_at, results_at
from explorer.compiler.plan.facts import Fusion
from explorer.compiler.plan.gpu_loops import (
    MULTIPROCESSORS,
    SECTOR,
    WIDEST_ACCESS,
    is_heavy,
    launch_size,
    or_large,
    vector_lanes,
)
from explorer.compiler.plan.gpu_rows import Sweep, Teams, sweep_for
from explorer.compiler.plan.nests import BLOCK
from explorer.compiler.plan.reductions import accumulator_dtypes, reduced_dimensions, reduced_dims
from explorer.compiler.plan.schedule import Schedule
from explorer.compiler.plan.sizes import power_of_two_above
from explorer.hlo.ir import Instruction
from explorer.hlo.shapes import ArrayShape

_BLOCKS = 8 * MULTIPROCESSORS  # as many as run at once
_SHORTEST_COLUMN = 8  # elements for one thread; with fewer, folding the threads' results costs more than reading
_SHARED_BYTES = 32 << 10


@dataclass(kw_only=True)
class GpuSplitSchedule(Schedule):
    """With several parts, a first launch leaves their results in the scratch, at [result, part]."""

    rows: Teams
    row: Sweep
    final_rows: Teams
    final_row: Sweep


@dataclass(frozen=True, slots=True)
class Columns:
    """A block is `across` threads over neighbouring results by `down` over the elements of each.

    The elements go in turn to the threads of `parts` blocks.
    """

    results: Dim
    length: Dim
    lanes: int
    across: int
    down: int
    parts: int = 1
    unroll: int = 8

    @property
    def tiles(self) -> Dim:
        return ceil_div(self.results // self.lanes, self.across)

    def describe(self) -> str:
        return f"{counted(self.tiles * self.parts, 'block')} of {self.down} by {self.across} threads"


@dataclass(kw_only=True)
class GpuColumnSchedule(Schedule):
    """With several parts, a first launch leaves their results in the scratch, at [part, result]."""

    reductions: Sequence[Instruction]
    first: Columns
    final: Columns


def split_rows(fusion: Fusion, block: int | None) -> GpuSplitSchedule:
    heroes, rows, threads = fusion.heroes, product(fusion.dims), block or BLOCK
    length = product(reduced_dims(heroes[0]))
    row = sweep_for(fusion, heroes, rows, length, lambda row, column: inputs_at(heroes, row, column))
    parts = max(1, min(_BLOCKS // max(1, estimate(rows)), or_large(length) // (threads * row.lanes * row.unroll)))
    if parts > 8:
        parts -= parts % 8  # whole sectors of partial results
    teams = Teams((rows * parts,), team=threads, block=block)
    final = Teams((rows,), team=min(threads, power_of_two_above(parts)))
    then = f", then their fold by {final.spread}" if parts > 1 else ""
    return GpuSplitSchedule(
        summary=f"split reduction: {counted(parts, 'part')} a row, {launch_size(teams.blocks, threads)}, "
        f"{counted(row.lanes, 'lane')}{then}",
        reason="the rows are too few or too long for a warp each; a second launch, not atomics, folds any parts, "
        "so that every run gives the same bits",
        scratch=_partials(heroes, rows, parts),
        rows=teams,
        row=replace(row, teams=parts),
        final_rows=final,
        final_row=Sweep((parts,), unroll=4),
    )


def columns(fusion: Fusion, reductions: Sequence[Instruction], block: int | None) -> GpuColumnSchedule:
    results, length = product(fusion.dims), product(reduced_dims(reductions[0]))
    run = product(reductions[0].operands[0].dims[reduced_dimensions(reductions[0])[-1] + 1 :])  # of neighbours
    row = Var("row", below=length).expr

    def roots(result: Dim) -> list[Place]:
        return inputs_at(reductions, result, row) + results_at(fusion.outputs, result)

    sizes = [dtype.bytes for op in reductions for dtype in accumulator_dtypes(op)]
    threads = min(block or BLOCK, power_of_two_above(max(1, _SHARED_BYTES // sum(sizes)) + 1) // 2)
    most = max(1, min(WIDEST_ACCESS // max(sizes), _SHARED_BYTES // (2 * threads * sum(sizes))))
    most = power_of_two_above(most + 1) // 2
    while results % most != 0:
        most //= 2
    lanes, _ = vector_lanes(fusion, results, roots, most, reductions)
    # Where the run is short, a block takes all of it, so that a warp reads on into the next rows.
    vectors = or_large(run) // lanes
    first = _shaped(results, length, lanes, max(1, vectors) if vectors < min(2 * WARP, threads) else WARP, threads)
    # What fusion left in a loop kernel is too small to be worth a second launch.
    wanted = -(-_BLOCKS // max(1, estimate(first.tiles))) if fusion.kind == "split" else 1
    parts = max(1, min(wanted, or_large(length) // (first.down * _SHORTEST_COLUMN)))
    first = replace(first, parts=parts, unroll=2 if is_heavy(fusion, reductions) else 8)
    narrowest = max(1, SECTOR // min(sizes))
    wide_enough = max(narrowest, power_of_two_above(4 * threads // parts))  # about four parts a thread
    final = _shaped(results, parts, 1, max(1, min(or_large(results), wide_enough, WARP)), threads)
    then = f", then the fold of {parts} parts by {final.describe()}" if parts > 1 else ""
    return GpuColumnSchedule(
        summary=f"column reduction: {first.describe()}, {counted(lanes, 'lane')}{then}",
        reason="neighbours in memory go to different results, so a warp runs across the results; "
        "the threads of one column meet in shared memory",
        scratch=_partials(reductions, results, parts),
        reductions=reductions,
        first=first,
        final=final,
    )


def _shaped(results: Dim, length: Dim, lanes: int, across: int, threads: int) -> Columns:
    across = min(across, threads)
    down = power_of_two_above(min(threads // across, max(1, or_large(length) // 2)) + 1) // 2
    return Columns(results, length, lanes, across, down)


def _partials(reductions: Sequence[Instruction], results: Dim, parts: int) -> list[ArrayShape]:
    dtypes = [dtype for op in reductions for dtype in accumulator_dtypes(op)]
    return [ArrayShape(dtype, (results * parts,)) for dtype in dtypes] if parts > 1 else []
