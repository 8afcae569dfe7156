"""Loop kernels, and a concatenation of a few operands of one shape, which is a loop over one of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from explorer.base.symbolic import Dim, Index, delinearise, product, variables
from explorer.compiler.gpu import grids
from explorer.compiler.loops import ir
from explorer.compiler.loops.ir import Value
from explorer.compiler.loops.machine import Machine
from explorer.compiler.loops.rewriter import Rewriter
from explorer.compiler.lower.kernel import KernelBuilder, KernelFunction, over
from explorer.compiler.lower.schedule import Schedule, takes
from explorer.compiler.plan import indexing
from explorer.compiler.plan.accesses import Place, Roots, results_at
from explorer.compiler.plan.facts import Fusion
from explorer.compiler.plan.sizes import or_large, power_of_two_above
from explorer.hlo.ir import Instruction

_MOST_STEPS = 4
_MOST_SIDE_BY_SIDE = 8


@takes("loop")
def loop(fusion: Fusion, machine: Machine) -> Schedule:
    grid, why = _grid(fusion, machine, product(fusion.dims), lambda position: results_at(fusion.outputs, position))
    emit = partial(_emit, grid, lambda g, index: g.write_outputs(index, grid.dims))
    return Schedule(f"loop: {grid.describe_vectors()}", f"its elements do not depend on each other; {why}", emit)


@takes("concatenate", precedence=1)
def side_by_side(fusion: Fusion, machine: Machine) -> Schedule | None:
    op = fusion.heroes[0]
    (d,), dims = op["dimensions"], op.operands[0].dims
    if len(op.operands) > _MOST_SIDE_BY_SIDE or any(x.dims != dims for x in op.operands):
        return None

    def pairs(position: Dim) -> list[tuple[Place, Place]]:
        """One element of each operand, with its place in the result."""
        at = delinearise(position, dims)
        return [
            (Place(x, at), Place(op, indexing.replace(at, d, at[d] + k * dims[d]))) for k, x in enumerate(op.operands)
        ]

    def visit(g: KernelFunction, index: Index) -> None:
        for target, element in [(target, g.read(*source)) for source, target in pairs(index[0])]:
            g.write(*target, [element])

    grid, why = _grid(fusion, machine, product(dims), lambda at: [x for pair in pairs(at) for x in pair], known=[op])
    reason = f"the operands have one shape, so a thread makes a part of each and reads once what they share; {why}"
    return Schedule(f"concatenate: {grid.describe_vectors()} of each operand", reason, partial(_emit, grid, visit))


def _grid(
    fusion: Fusion, machine: Machine, total: Dim, roots: Roots, known: Sequence[Instruction] = ()
) -> tuple[grids.ThreadGrid, str]:
    """With the reason for it."""
    size, block = or_large(total), machine.block_size
    most = power_of_two_above(size // grids.BUSY + 1) // 2 or 1  # elements a thread
    if most == 1:
        threads = block or min(grids.BLOCK, max(64, power_of_two_above(size // grids.MULTIPROCESSORS)))
        return grids.ThreadGrid((total,), threads=threads), "they are few, so each gets a thread"
    lanes, obstacle = grids.vector_lanes(fusion, total, roots, most, known, may_branch=True)
    access = lanes * grids.streamed_bytes(fusion)
    steps = 1 if fusion.is_heavy() else max(1, min(_MOST_STEPS, grids.WIDEST_ACCESS // access, most // lanes))
    why = f"a thread moves {8 * access} bits at once"
    if obstacle or access < grids.WIDEST_ACCESS:
        why += f", since {obstacle or 'more would leave the GPU short of threads or of registers'}"
    return grids.ThreadGrid((total,), lanes, threads=block or grids.BLOCK, steps=steps), why


def _emit(grid: grids.ThreadGrid, visit: Callable[[KernelFunction, Index], None], kernel: KernelBuilder) -> None:
    over(grid, visit)(kernel)
    if grid.lanes > 1 and any(op.opcode in ("pad", "concatenate") for op in kernel.fusion.body.instructions):
        kernel.functions[-1] = _WholeVectors(kernel.functions[-1], grid.lanes).run()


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
