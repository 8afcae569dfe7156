"""How many lanes a CPU kernel with reductions takes."""

from __future__ import annotations

from collections.abc import Sequence

from explorer.base.symbolic import Index, estimate
from explorer.compiler.cpu.tasks import lanes_for
from explorer.compiler.loops.machine import Machine
from explorer.compiler.lower.nests import Nest
from explorer.compiler.plan.facts import Fusion
from explorer.compiler.plan.phases import WORTH_KEEPING
from explorer.compiler.plan.reductions import position_input
from explorer.compiler.plan.roles import cost
from explorer.compiler.plan.sizes import power_of_two_above
from explorer.hlo.ir import Instruction

_BUNDLE = 2


def registers_for_picks(fusion: Fusion, machine: Machine) -> int | None:
    """For a kernel with an argmax. With no mask registers, LLVM packs and unpacks each mask wider than one vector."""
    if all(position_input(op) is None for op in fusion.body.instructions):
        return None
    return 2 if "+avx512f" in machine.features else 1


def bundle_for(fusion: Fusion, reductions: Sequence[Instruction], nest: Nest) -> int:
    """Each step of an argmax waits for the last, unless there is other work to do meanwhile."""
    is_light = sum(cost(op) for op in fusion.body.instructions if op not in fusion.heroes) <= WORTH_KEEPING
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
