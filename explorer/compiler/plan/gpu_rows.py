"""Row kernels on a GPU. A team of threads takes a row: part of a warp, a warp or a block."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from explorer.base.symbolic import Dim, Index, Var, ceil_div, estimate, product
from explorer.base.units import counted
from explorer.compiler.loops.machine import WARP
from explorer.compiler.plan.accesses import Place, inputs_at, results_at
from explorer.compiler.plan.facts import Fusion
from explorer.compiler.plan.gpu_loops import (
    BUSY,
    MULTIPROCESSORS,
    SECTOR,
    is_heavy,
    launch_size,
    or_large,
    streamed_bytes,
    vector_lanes,
)
from explorer.compiler.plan.nests import BLOCK, Nest
from explorer.compiler.plan.roles import cost
from explorer.compiler.plan.rows import Phase, RowSchedule
from explorer.compiler.plan.sizes import dims_of, elements, power_of_two_above, squeezed
from explorer.hlo.ir import Instruction
from explorer.hlo.shapes import ArrayShape

_LONG_ROW = 256  # elements; from here on it pays to take a ragged start and end apart
_THREAD_ELEMENTS = 32  # of one row, until the team is as large as it may be
_LARGEST_TEAM = 512  # threads; for a larger block, ptxas gives each so few registers that they spill
_HELD_REGISTERS = 64
_LONGEST_CODE = 4096  # elements a thread times instructions: holding a row unrolls its loops
_WORTH_KEEPING = 8  # in the units of `cost`
_CACHE_LINE = 128  # bytes


@dataclass(frozen=True, slots=True)
class Teams(Nest):
    """Rows, each taken by `team` threads. A team that is larger than a warp is a whole block."""

    team: int = WARP
    block: int | None = None  # the size that the user chose

    @property
    def threads(self) -> int:
        if self.team > WARP:
            return self.team
        wanted = power_of_two_above(or_large(self.dims[0]) * self.team // MULTIPROCESSORS)
        return self.block or min(BLOCK, max(WARP, wanted))

    @property
    def blocks(self) -> Dim:
        return ceil_div(self.dims[0], self.threads // self.team)

    @property
    def spread(self) -> str:
        team = "a block" if self.team > WARP else "a warp" if self.team == WARP else counted(self.team, "thread")
        return f"{team} a row, {launch_size(self.blocks, self.threads)}"


@dataclass(frozen=True, slots=True)
class Sweep(Nest):
    """One pass along a row, whose vectors go in turn to the threads of `teams` teams, `unroll` turns at a time.

    The vectors start where the position in the whole array is a multiple of `align`. The elements before and after
    them are taken one by one.
    """

    align: int = 1
    unroll: int = 1
    teams: int = 1

    def start(self, row: Dim) -> Dim:
        """Written so that the row's own offset cancels, which shows that the accesses are aligned."""
        return ceil_div(row * self.dims[0], self.align) * self.align - row * self.dims[0]

    @property
    def has_edges(self) -> bool:
        return self.align > 1 or self.dims[0] % self.lanes != 0


def sweep_for(
    fusion: Fusion, known: Sequence[Instruction], rows: Dim, length: Dim, roots: Callable[[Dim, Dim], list[Place]]
) -> Sweep:
    """`roots` gives what is computed at a row and a column."""
    sector, row = min(16, SECTOR // streamed_bytes(fusion)), Var("row", below=rows).expr
    is_long = or_large(length) >= _LONG_ROW
    sweep = Sweep((length,), align=sector if is_long and rows != 1 and length % sector != 0 else 1)
    most = 16 if is_long else estimate(length) & -estimate(length)
    lanes, _ = vector_lanes(fusion, length, lambda column: roots(row, sweep.start(row) + column), most, known)
    return replace(sweep, lanes=lanes, unroll=(2 if is_heavy(fusion, known) else 4) * (1 + (lanes == 1)))


def schedule_rows(
    fusion: Fusion, rows: Dim, phases: list[Phase], row_outputs: list[Instruction], block: int | None
) -> RowSchedule:
    """Gives each phase its sweep, and the values that it keeps."""
    known = [op for phase in phases for op in phase.reductions]
    sweeps = [_sweep(fusion, known, rows, phase) for phase in phases]
    longest = _longest(sweeps)
    keeps, registers = _keeps(fusion, phases)
    team = _team(fusion, rows, sweeps)
    if block and team > WARP:
        team = block
    slots = -(-or_large(longest.dims[0]) // (team * longest.lanes)) * longest.lanes
    is_static = all(isinstance(sweep.dims[0], int) for sweep in sweeps)
    fits = slots * registers <= _HELD_REGISTERS and slots * len(fusion.body.instructions) <= _LONGEST_CODE
    is_held = bool(keeps) and is_static and fits
    for k, (phase, sweep) in enumerate(zip(phases, sweeps)):
        phase.keeps = [op for op in reversed(keeps) if keeps[op] == k] if is_held else []
        if is_held:  # a slot is a register only if all who name it agree on the lanes, and no loop is left
            lanes = min(other.lanes for other in sweeps if other.dims == sweep.dims)
            sweep = replace(sweep, lanes=lanes, unroll=max(1, -(-estimate(sweep.dims[0]) // (team * lanes))))
        phase.nest = sweep
    teams = Teams((rows,), team=team, block=block)
    if is_held:
        memory = f"{', '.join(op.name for op in reversed(keeps))} stay{'s' * (len(keeps) == 1)} in registers"
        memory += " between phases, so memory is read once"
    elif keeps:
        memory = f"the row {'is too long' if is_static else 'has no fixed length'} for registers"
        memory += ", so later phases read it again, mostly from the cache"
    else:
        memory = "memory is read once"
    return RowSchedule(
        summary=f"rows: {counted(len(phases), 'phase')}, {teams.spread}, {counted(phases[0].nest.lanes, 'lane')}",
        reason=f"neighbouring threads read neighbours in a row, and fold by shuffles"
        f"{' and through shared memory' * (team > WARP)}; {memory}",
        rows=teams,
        phases=phases,
        row_outputs=row_outputs,
    )


def _sweep(fusion: Fusion, known: Sequence[Instruction], rows: Dim, phase: Phase) -> Sweep:
    length = product(phase.columns)

    def roots(row: Dim, column: Dim) -> list[Place]:
        return inputs_at(phase.reductions, row, column) + results_at(phase.outputs, row * length + column)

    return sweep_for(fusion, known, rows, length, roots)


def _longest(sweeps: Sequence[Sweep]) -> Sweep:
    return max(sweeps, key=lambda sweep: elements(sweep.dims))


def _team(fusion: Fusion, rows: Dim, sweeps: Sequence[Sweep]) -> int:
    sweep, has_edges = _longest(sweeps), any(sweep.has_edges for sweep in sweeps)
    count, length, size = estimate(rows), elements(sweep.dims), streamed_bytes(fusion)
    vectors = -(-length // sweep.lanes)
    team = min(WARP, power_of_two_above(vectors))
    # A smaller team has fewer shuffles and more loads in flight, as long as it still reads whole cache lines.
    if sweep.dims[0] * size % SECTOR == 0 and not has_edges:
        while team * sweep.lanes * size > _CACHE_LINE and vectors < 4 * team and count * team >= 4 * BUSY:
            team //= 2
    while WARP <= team < min(_LARGEST_TEAM, vectors) and (length > team * _THREAD_ELEMENTS or count * team < 2 * BUSY):
        team *= 2
    return max(team, WARP) if has_edges else team  # each element at an edge needs a thread


def _keeps(fusion: Fusion, phases: list[Phase]) -> tuple[dict[Instruction, int], int]:
    """What several phases would have to load or work for, each with the first of them, last ops first.

    Also the registers that one element of the row then takes.
    """
    rank, body = fusion.group.row_rank, fusion.body.instructions
    if len(phases) == 1 or fusion.kind != "rows":
        return {}, 0
    rows = elements(fusion.dims[:rank])
    along_row = {op for op in body if op.opcode != "tuple" and elements(dims_of(op)) > rows}
    again: dict[Instruction, int] = {}
    for op in body:
        own = _WORTH_KEEPING if op.opcode == "parameter" else cost(op)
        again[op] = min(_WORTH_KEEPING, own + sum(again[x] for x in set(op.operands) if x in along_row))
    users: dict[Instruction, set[int]] = defaultdict(set)
    for k, phase in enumerate(phases):
        for op in [*phase.outputs, *(x for reduction in phase.reductions for x in reduction.operands)]:
            users[op].add(k)
    keeps, live = {}, [0] * len(phases)
    for op in reversed(body):
        if op not in along_row:
            continue
        columns: Index = squeezed(dims_of(op))[rank:]
        is_own = op in fusion.whole and all(phases[k].columns == columns for k in users[op])
        if len(users[op]) > 1 and again[op] >= _WORTH_KEEPING and is_own and isinstance(op.shape, ArrayShape):
            keeps[op] = first = min(users[op])
            for k in range(first, max(users[op])):
                live[k] += -(-op.dtype.bytes // 4)
            users[op] = {first}
        for operand in op.operands:
            users[operand] |= users[op]
    return keeps, max(live)
