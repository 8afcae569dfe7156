"""cholesky with a block for each matrix, and triangular-solve with a thread for each right-hand side."""

from __future__ import annotations

from explorer.compiler.gpu.grids import BLOCK, ThreadGrid, each_thread, lanes_for
from explorer.compiler.kernels import linear_algebra
from explorer.compiler.loops.machine import WARP, Machine
from explorer.compiler.lower.kernel import KernelFunction
from explorer.compiler.lower.schedule import Schedule, takes
from explorer.compiler.plan.facts import Fusion


@takes("cholesky")
def cholesky(fusion: Fusion, machine: Machine) -> Schedule:
    op = fusion.heroes[0]
    size = op.dims[-1]
    scratch, width = linear_algebra.rows_so_far(op, size, size, BLOCK)
    matrices, panels = scratch.dims[:2]

    def factor(g: KernelFunction) -> None:
        with each_thread(g.b, matrices, width) as (matrix, thread), g.b.loop("row", size) as j:
            with g.b.loop("panel", panels - j.index // width) as panel:
                column = (j.index // width + panel.index) * width + thread
                linear_algebra.factor_element(g, scratch, matrix, j.index, column)
            g.b.barrier()

    result = ThreadGrid((matrices, size, size), min(width, lanes_for((size,), scratch.dtype)))
    return linear_algebra.cholesky_by_rows(op, scratch, f"a block of {width} threads a matrix", factor, result)


@takes("triangular-solve")
def triangular_solve(fusion: Fusion, machine: Machine) -> Schedule:
    op = fusion.heroes[0]
    size, sides = linear_algebra.unknowns_and_sides(op)
    scratch, _ = linear_algebra.rows_so_far(op, size, sides, WARP)
    return linear_algebra.solve_by_substitution(op, scratch, ThreadGrid((scratch.dims[0], sides)))
