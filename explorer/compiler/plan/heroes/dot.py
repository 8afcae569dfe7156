"""A dot as a contraction, and the choice of a schedule for any contraction."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from explorer.base.options import Options
from explorer.compiler.loops.machine import WARP, Machine
from explorer.compiler.plan import indexing
from explorer.compiler.plan.heroes.contraction import Contraction, ContractionSchedule, Factor, Place
from explorer.compiler.plan.heroes.dot_cpu import schedule_for_cpu
from explorer.compiler.plan.heroes.dot_gpu import ENOUGH_THREADS, by_warps, in_shared_tiles
from explorer.compiler.plan.heroes.dot_library import library_schedule
from explorer.compiler.plan.heroes.table import HEROES, Access, Hero
from explorer.compiler.plan.nests import BLOCK, Nest, lanes_for, share
from explorer.compiler.plan.schedule import Schedule
from explorer.compiler.plan.sizes import elements, squeezed
from explorer.hlo.ir import Instruction

if TYPE_CHECKING:
    from explorer.compiler.plan.facts import Fusion

# Up to these, a dot is a few more instructions in the kernel that reads it.
_SHALLOW = 4
_TINY = 512  # products

_SHORT_SUM = 64  # products; no thread of a GPU gets fewer by a split
_MOST_SPLITS = 128


@dataclass(kw_only=True)
class DirectSchedule(ContractionSchedule):
    """A lane or a thread takes one sum, from its start to its end."""

    nest: Nest


def direct(c: Contraction, machine: Machine, reason: str) -> Schedule:
    splits = 1
    if machine.is_gpu and c.work:
        splits = max(1, min(ENOUGH_THREADS // elements(c.dims), elements(c.depth) // _SHORT_SUM, _MOST_SPLITS))
    dims = squeezed((splits, *c.dims))
    nest = share(machine, dims, 1 if machine.is_gpu else lanes_for(machine, dims, c.dtype, registers=4), 2 * c.work)
    return DirectSchedule(
        summary=f"{c.op.opcode}, a sum for each result: {nest.describe(machine)}",
        reason=reason,
        contraction=c,
        splits=splits,
        nest=nest,
    )


def schedule_contraction(c: Contraction, machine: Machine) -> Schedule:
    if c.work <= _TINY:
        return direct(c, machine, "it has too few products for tiles to pay")
    if not machine.is_gpu:
        return schedule_for_cpu(c.oriented(), machine)
    if 1 in (c.rows, c.columns):
        thin = c if c.rows == 1 else c.swapped()
        if thin.lies_along_depth(thin.right, 1) and elements(c.depth) >= WARP:
            return by_warps(thin)
        return direct(c, machine, "one factor is a vector, so no element of the other is used twice")
    if elements((c.rows, c.columns)) < BLOCK and elements(c.depth) <= _SHORT_SUM:
        return direct(c, machine, "its matrices are too small to fill a tile")
    return in_shared_tiles(c.oriented(), machine)


def as_contraction(op: Instruction) -> Contraction:
    depth, batch = indexing.contracted_dims(op), len(op["lhs_batch_dims"])
    end_of_lhs = len(op.operands[0].dims) - len(depth)

    def factor(k: int, free: range) -> Factor:
        return Factor(op.operands[k], tuple(free), lambda index, step: Place(indexing.dot_operands(op, index, step)[k]))

    left, right = factor(0, range(batch, end_of_lhs)), factor(1, range(end_of_lhs, len(op.dims)))
    return Contraction(op, op.dims, tuple(range(batch)), depth, left, right)


def _is_worth_a_kernel(op: Instruction) -> bool:
    depth = indexing.contracted_dims(op)
    return elements(depth) > _SHALLOW and elements((*op.dims, *depth)) > _TINY


def _schedule(fusion: Fusion, machine: Machine, options: Options) -> Schedule:
    c = as_contraction(fusion.heroes[0])
    call = library_schedule(c, fusion) if options.library_calls and not machine.is_gpu else None
    return call or schedule_contraction(c, machine)


HEROES["dot"] = Hero(_schedule, lambda op, k: Access.MANY, _is_worth_a_kernel, has_epilogue=True)
