"""Which schedule a kernel gets on a GPU."""

from __future__ import annotations

from explorer.base.symbolic import Var, product, variables
from explorer.compiler.loops.machine import Machine
from explorer.compiler.plan import gpu_rows, gpu_splits
from explorer.compiler.plan.accesses import inputs_at, needs
from explorer.compiler.plan.facts import Fusion
from explorer.compiler.plan.gpu_loops import BUSY, MULTIPROCESSORS, or_large, schedule_concatenate, schedule_loop
from explorer.compiler.plan.nests import Nest
from explorer.compiler.plan.reductions import may_reorder, reduced_dimensions, reduced_dims, reduces_minor
from explorer.compiler.plan.rows import Phase, find_phases
from explorer.compiler.plan.schedule import Schedule
from explorer.compiler.plan.sizes import elements, squeezed
from explorer.compiler.plan.transposes import schedule_transpose
from explorer.hlo.ir import Instruction

_LONGEST_OWN_ROW = 4  # elements; one thread reads so few in about one access
_LONGEST_OWN_COLUMN = 64
_LONGEST_LONE_ROW = 1 << 15  # that one block reads while multiprocessors stand idle
_FEWEST_SHORT_ROWS = 1024
_MOST_TOGETHER = 8


def schedule_for_gpu(fusion: Fusion, machine: Machine) -> Schedule | None:
    """None where the kernel's hero knows best."""
    block = machine.block_size
    if fusion.kind == "hero":
        return schedule_concatenate(fusion, block) if fusion.heroes[0].opcode == "concatenate" else None
    if fusion.kind == "rows":
        return _rows(fusion, machine)
    if fusion.kind == "split":
        is_minor = reduces_minor(fusion.heroes[0])
        return gpu_splits.split_rows(fusion, block) if is_minor else gpu_splits.columns(fusion, fusion.heroes, block)
    return _shared_reductions(fusion, block) or schedule_transpose(fusion, machine) or schedule_loop(fusion, block)


def _rows(fusion: Fusion, machine: Machine) -> Schedule:
    rows, (phases, row_outputs) = product(fusion.dims[: fusion.group.row_rank]), find_phases(fusion, machine)
    only_reduces = len(phases) == 1 and not phases[0].outputs
    if only_reduces and 0 < or_large(rows) < MULTIPROCESSORS and elements(phases[0].columns) > _LONGEST_LONE_ROW:
        return gpu_splits.split_rows(fusion, machine.block_size)
    return gpu_rows.schedule_rows(fusion, rows, phases, row_outputs, machine.block_size)


def _shared_reductions(fusion: Fusion, block: int | None) -> Schedule | None:
    """Fusion is the same for every machine, and leaves a short or small reduction as a serial loop for each result.

    On a GPU that loop may scatter a warp's reads, or leave all but a few threads idle.
    """
    own = [op for op in fusion.body.instructions if op.opcode == "reduce" and op in fusion.whole and may_reorder(op)]
    alike = [op for op in own if _space(op) == _space(own[0])][:_MOST_TOGETHER]
    if not alike:
        return None
    results, columns = product(fusion.dims), squeezed(reduced_dims(alike[0]))
    if not reduces_minor(alike[0]):
        is_starved = elements(columns) > _LONGEST_OWN_COLUMN and 0 < or_large(results) < BUSY
        return gpu_splits.columns(fusion, alike, block) if is_starved else None
    if elements(columns) > _LONGEST_OWN_ROW and or_large(results) >= _FEWEST_SHORT_ROWS and _streams(fusion, alike):
        return gpu_rows.schedule_rows(fusion, results, [Phase(columns, Nest(columns), alike)], fusion.outputs, block)
    return None


def _space(op: Instruction) -> object:
    return op.operands[0].dims, reduced_dimensions(op)


def _streams(fusion: Fusion, reductions: list[Instruction]) -> bool:
    """Whether each result has a run of an input to itself."""
    row = Var("row", below=product(fusion.dims))
    column = Var("column", below=product(reduced_dims(reductions[0])))
    size = elements(reductions[0].operands[0].dims)
    places = needs(inputs_at(reductions, row.expr, column.expr))
    offsets = (place.offset for place in places if place.op.opcode == "parameter" and elements(place.op.dims) >= size)
    return any(variables(offset - column.expr) == {row} for offset in offsets)
