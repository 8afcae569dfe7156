"""The schedule of a row kernel: its phases, and the values that it keeps between them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from explorer.base.symbolic import Index, estimate, product
from explorer.base.units import counted
from explorer.compiler.loops.machine import Machine
from explorer.compiler.plan.facts import Fusion
from explorer.compiler.plan.nests import Nest, lanes_for, share
from explorer.compiler.plan.reductions import SHORT, position_input, reduced_dims
from explorer.compiler.plan.roles import WITH_LOOPS, cost
from explorer.compiler.plan.schedule import Schedule
from explorer.compiler.plan.sizes import dims_of, elements, power_of_two_above, squeezed
from explorer.hlo.ir import Instruction
from explorer.hlo.shapes import ArrayShape

_WORTH_KEEPING = 8  # in the units of `cost`
STREAMED = 1 << 18  # elements: an array this large is not in a core's own caches
_LONGEST_FETCHED = 1 << 14  # elements of a row
_MANY_ROWS = 1024
_MOST_UNROLLED = 1000  # in the units of `cost`
_BUNDLE = 2
_STACK_BYTES = 256 << 10


@dataclass(eq=False)
class Phase:
    """One pass along the row."""

    columns: Index
    nest: Nest
    reductions: list[Instruction] = field(default_factory=list)
    outputs: list[Instruction] = field(default_factory=list)
    keeps: list[Instruction] = field(default_factory=list)  # for later phases
    inputs_ahead: list[Instruction] = field(default_factory=list)  # whose next row it fetches into the cache
    outputs_ahead: list[Instruction] = field(default_factory=list)  # whose row it fetches for a later phase to write


@dataclass(kw_only=True)
class RowSchedule(Schedule):
    rows: Nest
    phases: list[Phase]
    row_outputs: list[Instruction]  # with one element a row


def registers_for_picks(fusion: Fusion, machine: Machine) -> int | None:
    """For a kernel with an argmax. With no mask registers, LLVM packs and unpacks each mask wider than one vector."""
    if all(position_input(op) is None for op in fusion.body.instructions):
        return None
    return 2 if "+avx512f" in machine.features else 1


def bundle_for(fusion: Fusion, reductions: Sequence[Instruction], nest: Nest) -> int:
    """Each step of an argmax waits for the last, unless there is other work to do meanwhile."""
    is_light = sum(cost(op) for op in fusion.body.instructions if op not in fusion.heroes) <= _WORTH_KEEPING
    is_long = estimate(nest.dims[-1]) >= 2 * _BUNDLE * nest.lanes
    return _BUNDLE if is_light and is_long and any(position_input(op) is not None for op in reductions) else 1


def fold_lanes(machine: Machine, dims: Index, fusion: Fusion) -> int:
    """A power of two, since the lanes are folded as a tree."""
    accumulators = sum(len(op.operands) // 2 for op in fusion.heroes) if fusion.kind == "split" else 1
    registers = registers_for_picks(fusion, machine) or (4 if accumulators == 1 else 2)
    lanes = lanes_for(machine, dims, fusion.widest, registers)
    if isinstance(dims[-1], int):
        while lanes > machine.lanes(fusion.widest) and dims[-1] < 2 * lanes:
            lanes //= 2
        lanes = min(lanes, power_of_two_above(dims[-1]))
    return lanes


def find_phases(fusion: Fusion, machine: Machine) -> tuple[list[Phase], list[Instruction]]:
    """The phases in order, and the outputs that have one element a row."""
    group, rank = fusion.group, fusion.group.row_rank
    level: dict[Instruction, int] = {}  # how many reductions must end, one after another, before it is known
    for op in fusion.body.instructions:
        level[op] = max((level[operand] for operand in op.operands), default=0) + (op in fusion.heroes)
    by_key: dict[tuple[int, Index], Phase] = {}

    def phase(at_level: int, columns: Index) -> Phase:
        dims = fusion.merged(group.columns(columns)) or (1,)
        return by_key.setdefault((at_level, columns), Phase(columns, Nest(dims, fold_lanes(machine, dims, fusion))))

    for op in fusion.heroes:
        phase(level[op] - 1, squeezed(reduced_dims(op))).reductions.append(op)
    row_outputs = [op for op in fusion.outputs if len(squeezed(dims_of(op))) == rank]
    for op in fusion.outputs:
        if op not in row_outputs:
            phase(level[op], squeezed(dims_of(op))[rank:]).outputs.append(op)
    return [by_key[key] for key in sorted(by_key, key=lambda key: key[0])], row_outputs


def schedule_rows(fusion: Fusion, machine: Machine) -> RowSchedule:
    group, rank = fusion.group, fusion.group.row_rank
    phases, row_outputs = find_phases(fusion, machine)
    if across := _across_rows(fusion, machine, phases):
        return RowSchedule(
            summary=f"rows: {counted(len(phases), 'phase')}, {across.describe(machine)}, one for each row",
            reason="the rows are short, so the lanes run across them and each row stays in registers",
            rows=across,
            phases=[replace(each, nest=Nest(each.nest.dims, is_unrolled=True)) for each in phases],
            row_outputs=row_outputs,
        )
    _choose_keeps(fusion, phases)
    fetches_ahead = _choose_prefetches(fusion, phases)
    for each in phases:
        each.nest = replace(each.nest, bundle=bundle_for(fusion, each.reductions, each.nest))

    rows = share(machine, (product(fusion.dims[:rank]),), 1, group.work)
    spread = f"{counted(rows.parts, 'task')}, {counted(phases[0].nest.lanes, 'lane')}"
    kept = ", ".join(op.name for each in phases for op in each.keeps)
    return RowSchedule(
        summary=f"rows: {counted(len(phases), 'phase')}, {spread}",
        reason="each row is finished while it is at hand, so memory is read once"
        + (f"; {kept} is kept between phases, since it costs more to compute again" if kept else "")
        + "; the next row is fetched while this one is computed" * fetches_ahead,
        rows=rows,
        phases=phases,
        row_outputs=row_outputs,
    )


def _across_rows(fusion: Fusion, machine: Machine, phases: Sequence[Phase]) -> Nest | None:
    """Each column then has code of its own."""
    rows, length = product(fusion.dims[: fusion.group.row_rank]), max(elements(each.columns) for each in phases)
    is_static = all(isinstance(product(each.columns), int) and len(each.nest.dims) == 1 for each in phases)
    if machine.is_gpu or not is_static or not 0 < length <= SHORT or estimate(rows) < _MANY_ROWS:
        return None
    others = [op for op in fusion.body.instructions if op not in fusion.heroes]
    if length * sum(map(cost, others)) > _MOST_UNROLLED or any(op.opcode in WITH_LOOPS for op in others):
        return None
    return share(machine, (rows,), lanes_for(machine, (rows,), fusion.widest, 1), fusion.group.work)


def _choose_keeps(fusion: Fusion, phases: list[Phase]) -> None:
    rank = fusion.group.row_rank
    along_row = {op for op in fusion.body.instructions if op.opcode != "tuple" and len(squeezed(dims_of(op))) > rank}
    again: dict[Instruction, int] = {}  # what computing it anew costs
    for op in fusion.body.instructions:
        again[op] = min(_WORTH_KEEPING, cost(op) + sum(again[x] for x in set(op.operands) if x in along_row))
    users: dict[Instruction, set[int]] = defaultdict(set)  # the phases that need it
    for k, each in enumerate(phases):
        for op in [*each.outputs, *(x for reduction in each.reductions for x in reduction.operands)]:
            users[op].add(k)
    room = _STACK_BYTES
    for op in reversed(fusion.body.instructions):
        if op not in along_row:
            continue
        if (
            len(users[op]) > 1
            and again[op] >= _WORTH_KEEPING
            and op in fusion.whole
            and isinstance(op.shape, ArrayShape)
        ):
            columns = squeezed(op.dims)[rank:]
            size = product(columns) * op.dtype.bytes
            if isinstance(size, int) and size <= room and all(phases[k].columns == columns for k in users[op]):
                room -= size
                users[op] = {min(users[op])}
                phases[min(users[op])].keeps.append(op)
        for operand in op.operands:
            users[operand] |= users[op]


def _choose_prefetches(fusion: Fusion, phases: list[Phase]) -> bool:
    """After the first phase the row is in the cache, and memory would be idle."""
    picks = any(position_input(op) is not None for op in fusion.heroes)  # which is too slow to keep memory busy
    busy = phases[min(1, len(phases) - 1)]
    if (len(phases) < 2 and not picks) or elements(busy.columns) > _LONGEST_FETCHED:
        return False
    dims = (*fusion.dims[: fusion.group.row_rank], *busy.columns)

    def is_streamed(op: Instruction) -> bool:
        return isinstance(op.shape, ArrayShape) and squeezed(op.dims) == dims and elements(dims) >= STREAMED

    busy.inputs_ahead = [op for op in fusion.body.parameters if op in fusion.whole and is_streamed(op)]
    busy.outputs_ahead = [op for later in phases[2:] for op in later.outputs if is_streamed(op)]
    return bool(busy.inputs_ahead)
