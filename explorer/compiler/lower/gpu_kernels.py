"""The code of loop kernels on a GPU."""

from __future__ import annotations

from explorer.base.symbolic import Dim, Index, variables
from explorer.compiler.loops import ir
from explorer.compiler.loops.ir import Value
from explorer.compiler.loops.rewriter import Rewriter
from explorer.compiler.lower.kernel import Kernel, kernel_of
from explorer.compiler.plan.gpu_loops import GpuLoopSchedule, SideBySideSchedule, side_by_side


@kernel_of(GpuLoopSchedule)
def loop(kernel: Kernel, schedule: GpuLoopSchedule) -> None:
    with kernel.launch() as g:
        g.loops.each(schedule.grid, lambda index: g.write_outputs(index, schedule.grid.dims))
    _branch_by_vectors(kernel, schedule)


@kernel_of(SideBySideSchedule)
def concatenate(kernel: Kernel, schedule: SideBySideSchedule) -> None:
    def visit(index: Index) -> None:
        pairs = side_by_side(kernel.fusion.heroes[0], index[0])
        for target, element in [(target, g.read(*source)) for source, target in pairs]:
            g.write(*target, [element])

    with kernel.launch() as g:
        g.loops.each(schedule.grid, visit)
    _branch_by_vectors(kernel, schedule)


def _branch_by_vectors(kernel: Kernel, schedule: GpuLoopSchedule) -> None:
    if schedule.grid.lanes > 1 and any(op.opcode in ("pad", "concatenate") for op in kernel.fusion.body.instructions):
        kernel.functions[-1] = _WholeVectors(kernel.functions[-1], schedule.grid.lanes).run()


class _WholeVectors(Rewriter):
    """Makes `4*i + lane < 64` into `i < 16`. All lanes then take a branch together, and need no mask."""

    def __init__(self, function: ir.Function, lanes: int) -> None:
        super().__init__(function)
        self.lanes = lanes
        self.lane: Dim = 0

    def enter(self, loop: ir.For, index: Dim) -> None:
        super().enter(loop, index)
        if loop.kind == "vector":
            self.lane = index

    def value(self, node: Value, args: list[Value]) -> Value:
        if isinstance(node, ir.Prim) and node.op == "lt" and isinstance(node.args[0], ir.Index):
            bound, lane = node.args[1], variables(self.lane)
            if isinstance(bound, ir.Index) or (isinstance(bound, ir.Const) and bound.dtype.is_signed):
                left, right = self.expr(node.args[0]), self.expr(bound)
                vectors = (left - right % self.lanes) // self.lanes
                if lane & variables(left) and not lane & (variables(vectors) | variables(right)):
                    return self.b.less(vectors, right // self.lanes)
        return super().value(node, args)
