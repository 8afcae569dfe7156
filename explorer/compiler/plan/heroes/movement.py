"""Kernels that copy blocks: concatenate, and dynamic-update-slice in place."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from explorer.base.options import Options
from explorer.base.symbolic import Index, product
from explorer.base.units import counted
from explorer.compiler.loops.machine import Machine
from explorer.compiler.plan.heroes.table import HEROES, Access, Hero
from explorer.compiler.plan.nests import Nest, lanes_for, share
from explorer.compiler.plan.schedule import Schedule
from explorer.compiler.plan.sizes import elements, squeezed
from explorer.hlo.ir import Instruction

if TYPE_CHECKING:
    from explorer.compiler.plan.facts import Fusion

_MOST_SIDE_BY_SIDE = 4


@dataclass(kw_only=True)
class ConcatenateSchedule(Schedule):
    blocks: list[Nest]  # one for each operand, or one for all of them


@dataclass(kw_only=True)
class UpdateSchedule(Schedule):
    update: Nest


def is_interleaved(op: Instruction) -> bool:
    """Whether it is a concatenation of a few blocks of one shape, which are then made together."""
    if op.opcode != "concatenate" or len(op.operands) > _MOST_SIDE_BY_SIDE:
        return False
    return all(x.dims == op.operands[0].dims for x in op.operands)


def _block(fusion: Fusion, machine: Machine, dims: Index, contiguous_from: int, together: int = 1) -> Nest:
    """A block that is computed from plain reads is copied in runs as long as its place in the result allows."""
    if all(op.opcode in ("parameter", "reshape") for op in fusion.body.instructions[:-1]):
        dims = (*dims[:contiguous_from], product(dims[contiguous_from:]))
    dims = squeezed(dims)
    work = together * elements(dims) * max(2, len(fusion.body.instructions) // len(fusion.heroes[0].operands))
    return share(machine, dims, lanes_for(machine, dims, fusion.widest, registers=2), work)


def _concatenate(fusion: Fusion, machine: Machine, options: Options) -> Schedule:
    op = fusion.heroes[0]
    if is_interleaved(op):
        return ConcatenateSchedule(
            summary=f"concatenate: {counted(len(op.operands), 'block')} side by side",
            reason="the blocks have one shape, so one loop writes them all, and reads what they share once",
            blocks=[_block(fusion, machine, op.operands[0].dims, op["dimensions"][0], len(op.operands))],
        )
    return ConcatenateSchedule(
        summary=f"concatenate: {counted(len(op.operands), 'block')}",
        reason="each operand is written straight to its place, with no branch for each element",
        blocks=[_block(fusion, machine, operand.dims, op["dimensions"][0]) for operand in op.operands],
    )


def _update(fusion: Fusion, machine: Machine, options: Options) -> Schedule:
    whole, update = fusion.heroes[0].operands[:2]
    partial = [d for d, (size, extent) in enumerate(zip(whole.dims, update.dims)) if size != extent]
    nest = _block(fusion, machine, update.dims, max(partial, default=0))
    return UpdateSchedule(
        summary=f"update in place: {nest.describe(machine)}",
        reason="the result takes over the operand's buffer, so only the update is written",
        update=nest,
    )


HEROES["concatenate"] = Hero(_concatenate, lambda op, k: Access.ONCE)
HEROES["dynamic-update-slice"] = Hero(_update, lambda op, k: Access.ONCE if k else Access.IN_PLACE)
