"""cholesky and triangular-solve. Both make one row after another, each from the rows before it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from explorer.base.options import Options
from explorer.base.symbolic import Dim, ceil_div, estimate, product
from explorer.base.units import counted
from explorer.compiler.loops.machine import WARP, Machine
from explorer.compiler.plan.heroes.contraction import product_dtype
from explorer.compiler.plan.heroes.table import HEROES, Access, Hero
from explorer.compiler.plan.nests import BLOCK, Nest, lanes_for, share
from explorer.compiler.plan.schedule import Schedule
from explorer.compiler.plan.sizes import elements, power_of_two_above
from explorer.hlo.shapes import ArrayShape

if TYPE_CHECKING:
    from explorer.compiler.plan.facts import Fusion


@dataclass(kw_only=True)
class RowByRowSchedule(Schedule):
    """The scratch holds the rows made so far, unrounded, as [matrix, panel, row, column in the panel]."""

    nest: Nest


@dataclass(kw_only=True)
class CholeskySchedule(RowByRowSchedule):
    """`nest` counts the matrices, and `result` their elements."""

    result: Nest


@dataclass(kw_only=True)
class SolveSchedule(RowByRowSchedule):
    """`nest` counts the matrices and the right-hand sides."""


def _rows_so_far(fusion: Fusion, machine: Machine, size: Dim, columns: Dim, gpu_width: int) -> tuple[ArrayShape, int]:
    op = fusion.heroes[0]
    dtype = product_dtype(op)
    widest = gpu_width if machine.is_gpu else machine.lanes(dtype) * (2 if dtype.is_complex else 4)
    width = min(widest, power_of_two_above(estimate(columns)))
    return ArrayShape(dtype, (product(op.dims[:-2]), ceil_div(columns, width), size, width)), width


def _cholesky(fusion: Fusion, machine: Machine, options: Options) -> Schedule:
    op = fusion.heroes[0]
    matrices, size = product(op.dims[:-2]), op.dims[-1]
    rows, width = _rows_so_far(fusion, machine, size, size, BLOCK)
    dims = (matrices, size, size)
    nest = share(machine, (matrices,), 1, elements((*dims, size)) // 4)
    workers = f"a block of {width} threads a matrix" if machine.is_gpu else counted(nest.parts, "task")
    return CholeskySchedule(
        summary=f"cholesky by rows: {workers}, {counted(width, 'column')} at a time",
        reason="a row of the factor needs all before it, but its elements and the matrices do not depend on each other",
        scratch=[rows],
        nest=nest,
        result=share(machine, dims, min(width, lanes_for(machine, dims, rows.dtype)), 4 * elements(dims)),
    )


def _solve(fusion: Fusion, machine: Machine, options: Options) -> Schedule:
    op = fusion.heroes[0]
    size, sides = op.dims[-2:] if op["left_side"] else reversed(op.dims[-2:])
    rows, width = _rows_so_far(fusion, machine, size, sides, WARP)
    dims = (product(op.dims[:-2]), sides)
    nest = share(machine, dims, 1 if machine.is_gpu else width, elements((*dims, size, size)))
    return SolveSchedule(
        summary=f"triangular solve by substitution: {nest.describe(machine)}",
        reason="an unknown needs all before it, but the right-hand sides do not depend on each other",
        scratch=[rows],
        nest=nest,
    )


HEROES["cholesky"] = Hero(_cholesky, lambda op, k: Access.MANY)
HEROES["triangular-solve"] = Hero(_solve, lambda op, k: Access.ONCE if k else Access.MANY)
