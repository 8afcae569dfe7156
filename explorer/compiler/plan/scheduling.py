"""Choose each kernel's schedule. Those of loop kernels and split reductions stand here."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from explorer.base.options import Options
from explorer.base.symbolic import Dim, Index, ceil_div, estimate, product, substitute
from explorer.base.units import counted
from explorer.compiler.loops.machine import Machine
from explorer.compiler.plan import reductions
from explorer.compiler.plan.facts import Fusion
from explorer.compiler.plan.gpu_scheduling import schedule_for_gpu
from explorer.compiler.plan.heroes import hero_of
from explorer.compiler.plan.nests import Nest, cut, lanes_for, share
from explorer.compiler.plan.roles import WITH_LOOPS
from explorer.compiler.plan.rows import STREAMED, bundle_for, fold_lanes, registers_for_picks, schedule_rows
from explorer.compiler.plan.schedule import Schedule
from explorer.compiler.plan.sizes import elements
from explorer.compiler.plan.transposes import schedule_transpose
from explorer.hlo.ir import Instruction
from explorer.hlo.shapes import ArrayShape

_LONG_CHAIN = 24  # in the units of `roles.cost`
_LONG_CODE = 160
_LONG_RUN = 512  # bytes
_MANY_ROWS = 64
_WITH_BRANCHES = {"pad", "concatenate", "gather", *WITH_LOOPS}
_MOST_SEAMS = 4  # each is one more copy of the kernel's code
_PART_OF_ROW = 1 << 15  # elements
_ACCUMULATORS = 4096  # of a column task: they stay in the first-level cache
_COLUMN_TASKS = 16


@dataclass(kw_only=True)
class LoopSchedule(Schedule):
    nest: Nest
    ahead: Sequence[Instruction] = ()  # slices whose next row is fetched into the cache


@dataclass(kw_only=True)
class SplitSchedule(Schedule):
    """A first launch leaves `parts` partial results for each output in the scratch, and `final` folds them."""

    parts: Dim
    final: Nest


@dataclass(kw_only=True)
class SplitRowSchedule(SplitSchedule):
    row: Nest


@dataclass(kw_only=True)
class ColumnSchedule(SplitSchedule):
    columns: Nest
    chunk: int  # rows in one part


def schedule(fusion: Fusion, machine: Machine, options: Options) -> Schedule:
    if machine.is_gpu and (chosen := schedule_for_gpu(fusion, machine)):
        return chosen
    if fusion.kind == "hero":
        hero = hero_of(fusion.heroes[0])
        assert hero is not None
        return hero.schedule(fusion, machine, options)
    if fusion.kind == "rows":
        return schedule_rows(fusion, machine)
    if fusion.kind == "split":
        return (_split_rows if reductions.reduces_minor(fusion.heroes[0]) else _columns)(fusion, machine)
    if tiled := schedule_transpose(fusion, machine):
        return tiled
    dims = fusion.merged(fusion.group.loops)
    # A long chain of arithmetic needs more of them in flight, unless its code is long already.
    registers = 4 if _LONG_CHAIN < fusion.group.work / max(1, elements(dims)) < _LONG_CODE else 2
    registers = registers_for_picks(fusion, machine) or registers
    nest = share(machine, dims, lanes_for(machine, dims, fusion.widest, registers), fusion.group.work)
    if not machine.is_gpu and (joined := _with_rows_joined(fusion, machine, dims, nest.lanes)):
        reason = f"its rows are too short to fill a vector, so each holds {joined.lanes // estimate(dims[-1])} of them"
        return LoopSchedule(summary=f"loop: {joined.describe(machine)}", reason=reason, nest=joined)
    merged = f"; {len(fusion.dims)} loops became {len(dims)}" if len(dims) < len(fusion.dims) else ""
    reason = f"its elements do not depend on each other{merged}"
    seams, is_whole = fusion.seams(), nest.chunk is None or nest.split < len(nest.dims) - 1
    if 0 < len(seams) <= _MOST_SEAMS and is_whole and dims[-1] == fusion.dims[-1]:
        nest = replace(nest, seams=tuple(seams))
        reason += f"; the last loop is cut at {', '.join(map(str, seams))}, so that its lanes need no masks"
    if ahead := [] if machine.is_gpu else [op for op in fusion.body.instructions if _skips(op) and op in fusion.whole]:
        reason += "; it reads parts of rows, which the processor does not foresee, so later rows are fetched ahead"
    return LoopSchedule(summary=f"loop: {nest.describe(machine)}", reason=reason, nest=nest, ahead=ahead)


def _with_rows_joined(fusion: Fusion, machine: Machine, dims: Index, lanes: int) -> Nest | None:
    """The last two loops as one, if every array is read in order, or once a row, or the same for all rows."""
    row, one = dims[-1] if len(dims) > 1 else None, machine.lanes(fusion.widest)
    lanes = max(lanes, machine.lanes(fusion.widest, 4))
    if not isinstance(row, int) or row % one == 0 or 2 * row > lanes or estimate(dims[-2]) < _MANY_ROWS:
        return None
    if row != fusion.dims[-1] or any(op.opcode in _WITH_BRANCHES for op in fusion.body.instructions):
        return None
    outer, inner = fusion.group.loops[-2:]
    for position in fusion.positions:
        steps = tuple(substitute(position, {var: var.expr + 1}) - position for var in (outer, inner))
        if steps not in ((row, 1), (1, 0), (0, 1), (0, 0)):
            return None
    rows = max(range(lanes // row // 2 + 1, lanes // row + 1), key=lambda count: count * row / -(-count * row // one))
    return share(machine, (*dims[:-2], dims[-2] * row), rows * row, fusion.group.work)


def _skips(op: Instruction) -> bool:
    """Whether it takes a long run, but at most half, of each row of a large array."""
    if op.opcode != "slice" or len(op.dims) < 2 or op.operands[0].opcode != "parameter" or op["slice"][-1][2] != 1:
        return False
    run, x = estimate(op.dims[-1]), op.operands[0]
    return run * op.dtype.bytes >= _LONG_RUN and 2 * run <= estimate(x.dims[-1]) and elements(x.dims) >= STREAMED


def _partials(fusion: Fusion, parts: Dim) -> list[ArrayShape]:
    return [
        ArrayShape(dtype, (parts, *fusion.dims)) for op in fusion.heroes for dtype in reductions.accumulator_dtypes(op)
    ]


def _final(fusion: Fusion, machine: Machine, parts: Dim) -> Nest:
    dims = fusion.merged(fusion.group.loops)
    return share(machine, dims, lanes_for(machine, dims, fusion.widest, 2), elements([*dims, parts]))


def _split_rows(fusion: Fusion, machine: Machine) -> Schedule:
    dims = fusion.merged(fusion.group.columns(reductions.reduced_dims(fusion.heroes[0]))) or (1,)
    lanes = fold_lanes(machine, dims, fusion)
    row = cut(dims, lanes, max(_PART_OF_ROW, elements(dims) // 1024))
    row = replace(row, bundle=bundle_for(fusion, fusion.heroes, row))
    return SplitRowSchedule(
        summary=f"split reduction: {counted(row.parts, 'part')} a row, {counted(lanes, 'lane')}, then their fold",
        reason="the rows are too few or too long for one worker each; the parts are fixed by the shape alone",
        scratch=_partials(fusion, row.parts),
        parts=row.parts,
        final=_final(fusion, machine, row.parts),
        row=row,
    )


def _columns(fusion: Fusion, machine: Machine) -> Schedule:
    dims = fusion.merged(fusion.group.loops)
    length = product(reductions.reduced_dims(fusion.heroes[0]))
    lanes = lanes_for(machine, dims, fusion.widest, registers_for_picks(fusion, machine) or 4)
    columns = cut(dims, lanes, _ACCUMULATORS)
    wanted = -(-_COLUMN_TASKS // estimate(columns.parts))
    chunk = -(-min(4096, max(64, -(-estimate(length) // wanted))) // 8) * 8
    parts = ceil_div(length, chunk)
    return ColumnSchedule(
        summary=f"columns: {counted(parts, 'part')} of {chunk} rows, {counted(lanes, 'lane')}, then their fold",
        reason="neighbours in memory go to different results, so the lanes run across the results",
        scratch=_partials(fusion, parts),
        parts=parts,
        final=_final(fusion, machine, parts),
        columns=columns,
        chunk=chunk,
    )
