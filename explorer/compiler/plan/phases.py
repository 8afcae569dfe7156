"""The phases of a row kernel, and the values that are worth keeping between them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from explorer.base.symbolic import Index, estimate, product
from explorer.compiler.plan.facts import Fusion
from explorer.compiler.plan.reductions import reduced_dims
from explorer.compiler.plan.roles import cost
from explorer.compiler.plan.sizes import dims_of, squeezed
from explorer.hlo.ir import Instruction
from explorer.hlo.shapes import ArrayShape

WORTH_KEEPING = 8  # in the units of `cost`


class Phase(NamedTuple):
    """One pass along the row."""

    columns: Index
    reductions: list[Instruction]
    outputs: list[Instruction]


def find_phases(fusion: Fusion) -> tuple[list[Phase], list[Instruction]]:
    """The phases in order, and the outputs that have one element a row."""
    rank = fusion.group.row_rank
    level: dict[Instruction, int] = {}  # how many reductions must end, one after another, before it is known
    for op in fusion.body.instructions:
        level[op] = max((level[operand] for operand in op.operands), default=0) + (op in fusion.heroes)
    by_key: dict[tuple[int, Index], Phase] = {}

    def phase(at_level: int, columns: Index) -> Phase:
        return by_key.setdefault((at_level, columns), Phase(columns, [], []))

    for op in fusion.heroes:
        phase(level[op] - 1, squeezed(reduced_dims(op))).reductions.append(op)
    row_outputs = [op for op in fusion.outputs if len(squeezed(dims_of(op))) == rank]
    for op in fusion.outputs:
        if op not in row_outputs:
            phase(level[op], squeezed(dims_of(op))[rank:]).outputs.append(op)
    return [by_key[key] for key in sorted(by_key, key=lambda key: key[0])], row_outputs


def worth_keeping(
    fusion: Fusion,
    phases: Sequence[Phase],
    varies: Callable[[Index], bool],
    keeps_inputs: bool = False,
    room: int | None = None,
) -> dict[Instruction, range]:
    """What several phases would have to work for, last ops first, each with the phases after which it is still needed.

    `varies` says whether an array of such dimensions varies along the row, and `room` is the bytes that all may take.
    """
    body = fusion.body.instructions
    along_row = {op for op in body if op.opcode != "tuple" and varies(dims_of(op))}
    again: dict[Instruction, int] = {}  # what computing it anew costs
    for op in body:
        own = WORTH_KEEPING if keeps_inputs and op.opcode == "parameter" else cost(op)
        again[op] = min(WORTH_KEEPING, own + sum(again[x] for x in set(op.operands) if x in along_row))
    users: dict[Instruction, set[int]] = defaultdict(set)  # the phases that need it
    for k, phase in enumerate(phases):
        for op in [*phase.outputs, *(x for reduction in phase.reductions for x in reduction.operands)]:
            users[op].add(k)
    keeps, used = {}, 0
    for op in (op for op in reversed(body) if op in along_row):
        columns = squeezed(dims_of(op))[fusion.group.row_rank :]
        is_own = op in fusion.whole and all(phases[k].columns == columns for k in users[op])
        if len(users[op]) > 1 and again[op] >= WORTH_KEEPING and is_own and isinstance(op.shape, ArrayShape):
            size = product(columns) * op.dtype.bytes
            if room is None or (isinstance(size, int) and used + size <= room):
                used += estimate(size)
                keeps[op] = range(min(users[op]), max(users[op]))
                users[op] = {keeps[op].start}
        for operand in op.operands:
            users[operand] |= users[op]
    return keeps
