"""cholesky and triangular-solve, with the lanes along a row."""

from __future__ import annotations

from functools import partial

from explorer.base.symbolic import Index
from explorer.base.units import counted
from explorer.compiler.cpu.tasks import share
from explorer.compiler.kernels import linear_algebra
from explorer.compiler.loops.machine import Machine
from explorer.compiler.lower.kernel import KernelFunction
from explorer.compiler.lower.schedule import Schedule, takes
from explorer.compiler.plan.facts import Fusion
from explorer.compiler.plan.reductions import product_dtype
from explorer.compiler.plan.sizes import volume
from explorer.hlo.ir import Instruction


def _widest(op: Instruction, machine: Machine) -> int:
    dtype = product_dtype(op)
    return machine.lanes(dtype) * (2 if dtype.is_complex else 4)


@takes("cholesky")
def cholesky(fusion: Fusion, machine: Machine) -> Schedule:
    op = fusion.heroes[0]
    size = op.dims[-1]
    scratch, width = linear_algebra.rows_so_far(op, size, size, _widest(op, machine))
    matrices, panels = scratch.dims[:2]
    dims = (matrices, size, size)
    nest = share((matrices,), 1, volume((*dims, size)) // 4)

    def factor(g: KernelFunction, index: Index) -> None:
        with g.b.loop("row", size) as j, g.b.loop("panel", panels - j.index // width) as panel:  # noqa: SIM117
            with g.b.loop("lane", width, "vector") as lane:
                column = (j.index // width + panel.index) * width + lane.index
                linear_algebra.factor_element(g, scratch, index[0], j.index, column)

    result = share(dims, min(width, machine.lanes(scratch.dtype, 1)), 4 * volume(dims))
    workers = counted(nest.parts, "task")
    return linear_algebra.cholesky_by_rows(op, scratch, workers, lambda g: nest.each(g.b, partial(factor, g)), result)


@takes("triangular-solve")
def triangular_solve(fusion: Fusion, machine: Machine) -> Schedule:
    op = fusion.heroes[0]
    size, sides = linear_algebra.unknowns_and_sides(op)
    scratch, width = linear_algebra.rows_so_far(op, size, sides, _widest(op, machine))
    dims = (scratch.dims[0], sides)
    return linear_algebra.solve_by_substitution(op, scratch, share(dims, width, volume((*dims, size, size))))
