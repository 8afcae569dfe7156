"""Row kernels. The threads of a team read neighbours in a row, and fold by shuffles."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from explorer.base.symbolic import Dim, Var, estimate, product, variables
from explorer.base.units import counted
from explorer.compiler.gpu.grids import BUSY, SECTOR, streamed_bytes
from explorer.compiler.gpu.teams import RowSweep, Teams, serial_reductions, sweep_for
from explorer.compiler.kernels.rows import Row
from explorer.compiler.loops.machine import WARP, Machine
from explorer.compiler.lower.kernel import KernelBuilder
from explorer.compiler.lower.schedule import Schedule, takes
from explorer.compiler.plan.accesses import Place, inputs_at, needs, results_at
from explorer.compiler.plan.facts import Fusion
from explorer.compiler.plan.phases import Phase, find_phases, worth_keeping
from explorer.compiler.plan.reductions import reduced_dims, reduces_minor
from explorer.compiler.plan.sizes import or_large, power_of_two_above, squeezed, volume
from explorer.hlo.ir import Instruction

_THREAD_ELEMENTS = 32  # of one row, until the team is as large as it may be
_LARGEST_TEAM = 512  # threads; for a larger block, ptxas gives each so few registers that they spill
_HELD_REGISTERS = 64
_LONGEST_CODE = 4096  # elements a thread times instructions: holding a row unrolls its loops
_CACHE_LINE = 128  # bytes
_LONGEST_OWN_ROW = 4  # elements; one thread reads so few in about one access
_FEWEST_SHORT_ROWS = 1024


@takes("rows")
def rows_by_teams(fusion: Fusion, machine: Machine) -> Schedule:
    return _by_teams(fusion, *find_phases(fusion), machine.block_size)


@takes("loop", precedence=2)
def short_rows(fusion: Fusion, machine: Machine) -> Schedule | None:
    """Where the serial loop for each result of a reduction would scatter a warp's reads."""
    reductions = serial_reductions(fusion)
    if not reductions or not reduces_minor(reductions[0]):
        return None
    columns, results = squeezed(reduced_dims(reductions[0])), or_large(product(fusion.dims))
    if volume(columns) <= _LONGEST_OWN_ROW or results < _FEWEST_SHORT_ROWS or not _streams(fusion, reductions):
        return None
    return _by_teams(fusion, [Phase(columns, reductions, [])], fusion.outputs, machine.block_size)


def _streams(fusion: Fusion, reductions: list[Instruction]) -> bool:
    """Whether each result has a run of an input to itself."""
    row = Var("row", below=product(fusion.dims))
    column = Var("column", below=product(reduced_dims(reductions[0])))
    size = volume(reductions[0].operands[0].dims)
    places = needs(inputs_at(reductions, row.expr, column.expr))
    offsets = (place.offset for place in places if place.op.opcode == "parameter" and volume(place.op.dims) >= size)
    return any(variables(offset - column.expr) == {row} for offset in offsets)


def _by_teams(fusion: Fusion, phases: list[Phase], row_outputs: list[Instruction], block: int | None) -> Schedule:
    rows, known = product(fusion.row_dims), [op for phase in phases for op in phase.reductions]
    sweeps = [_sweep(fusion, known, rows, phase) for phase in phases]
    longest = max(sweeps, key=lambda sweep: estimate(sweep.length))
    team = _team(fusion, rows, longest, any(sweep.has_edges for sweep in sweeps))
    teams = Teams(rows, block if block and team > WARP else team, block)
    keeps = worth_keeping(fusion, phases, lambda dims: volume(dims) > estimate(rows), keeps_inputs=True)
    registers = max(sum(-(-op.dtype.bytes // 4) for op in keeps if k in keeps[op]) for k in range(len(phases)))
    slots = -(-or_large(longest.length) // (teams.team * longest.lanes)) * longest.lanes
    is_static = all(isinstance(sweep.length, int) for sweep in sweeps)
    fits = slots * registers <= _HELD_REGISTERS and slots * len(fusion.body.instructions) <= _LONGEST_CODE
    held, memory = list(reversed(keeps)) if is_static and fits else [], "memory is read once"
    if held:
        sweeps = [_unrolled(sweep, sweeps, teams.team) for sweep in sweeps]
        stay = f"{', '.join(op.name for op in held)} stay{'s' * (len(held) == 1)}"
        memory = f"{stay} in registers between phases, so {memory}"
    elif keeps:
        memory = f"the row {'is too long' if is_static else 'has no fixed length'} for registers"
        memory += ", so later phases read it again, mostly from the cache"

    def emit(kernel: KernelBuilder) -> None:
        with kernel.launch() as g, teams.each_row(g.b) as team:
            row = Row(g, team.row)
            for k, (phase, sweep) in enumerate(zip(phases, sweeps)):
                own = [op for op in held if keeps[op].start == k]
                row.run(phase, (sweep.length,), partial(team.along, sweep, 0), own, team.slots(sweep))
            if row_outputs:
                with team.once():
                    row.write(row_outputs)

    summary = f"rows: {counted(len(phases), 'phase')}, {teams.describe()}, {counted(sweeps[0].lanes, 'lane')}"
    folding = "by shuffles" + " and through shared memory" * (teams.team > WARP)
    return Schedule(summary, f"neighbouring threads read neighbours in a row, and fold {folding}; {memory}", emit)


def _sweep(fusion: Fusion, known: Sequence[Instruction], rows: Dim, phase: Phase) -> RowSweep:
    length = product(phase.columns)

    def roots(row: Dim, column: Dim) -> list[Place]:
        return inputs_at(phase.reductions, row, column) + results_at(phase.outputs, row * length + column)

    return sweep_for(fusion, known, rows, length, roots)


def _unrolled(sweep: RowSweep, sweeps: Sequence[RowSweep], team: int) -> RowSweep:
    """A slot is a register only if all who name it agree on the lanes, and no loop is left."""
    lanes = min(other.lanes for other in sweeps if other.length == sweep.length)
    return sweep._replace(lanes=lanes, unroll=max(1, -(-estimate(sweep.length) // (team * lanes))))


def _team(fusion: Fusion, rows: Dim, sweep: RowSweep, has_edges: bool) -> int:
    count, length, size = estimate(rows), estimate(sweep.length), streamed_bytes(fusion)
    vectors = -(-length // sweep.lanes)
    team = min(WARP, power_of_two_above(vectors))
    # A smaller team has fewer shuffles and more loads in flight, as long as it still reads whole cache lines.
    if sweep.length * size % SECTOR == 0 and not has_edges:
        while team * sweep.lanes * size > _CACHE_LINE and vectors < 4 * team and count * team >= 4 * BUSY:
            team //= 2
    while WARP <= team < min(_LARGEST_TEAM, vectors) and (length > team * _THREAD_ELEMENTS or count * team < 2 * BUSY):
        team *= 2
    return max(team, WARP) if has_edges else team  # each element at an edge needs a thread
