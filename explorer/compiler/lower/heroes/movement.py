"""Kernels that write blocks to their place in the result."""

from __future__ import annotations

from explorer.base.symbolic import Dim, Index, reshape_index
from explorer.compiler.lower.kernel import Kernel, Launch, kernel_of
from explorer.compiler.lower.movement import clamped_start
from explorer.compiler.lower.traversal import CpuLoops
from explorer.compiler.plan import indexing
from explorer.compiler.plan.heroes.movement import ConcatenateSchedule, UpdateSchedule, is_interleaved
from explorer.compiler.plan.nests import Nest
from explorer.hlo.ir import Instruction


def _copy(g: Launch, block: Instruction, nest: Nest, corner: Index, merged: Index) -> None:
    index = reshape_index(merged, nest.dims, block.dims)
    g.write(g.fusion.heroes[0], tuple(first + i for first, i in zip(corner, index)), [g.read(block, index)])


@kernel_of(ConcatenateSchedule)
def concatenate(kernel: Kernel, schedule: ConcatenateSchedule) -> None:
    """Blocks that are worth sharing out get a launch each, and the rest one together."""
    op = kernel.fusion.heroes[0]
    (d,) = op["dimensions"]
    if is_interleaved(op):
        _side_by_side(kernel, schedule.blocks[0])
        return
    offset: Dim = 0
    shared: list[tuple[Instruction, Nest, Index]] = []
    small: list[tuple[Instruction, Nest, Index]] = []
    for operand, nest in zip(op.operands, schedule.blocks):
        block = operand, nest, indexing.replace((0,) * len(op.dims), d, offset)
        (shared if kernel.machine.is_gpu or nest.parts != 1 else small).append(block)
        offset += operand.dims[d]
    for k, (operand, nest, corner) in enumerate(shared):
        with kernel.launch(f"block{k}") as g:
            g.loops.each(nest, lambda index: _copy(g, operand, nest, corner, index))  # noqa: B023
    if small:
        with kernel.launch() as g:
            assert isinstance(g.loops, CpuLoops)
            for operand, nest, corner in small:
                g.loops.each_in(nest, 0, lambda index: _copy(g, operand, nest, corner, index))  # noqa: B023


def _side_by_side(kernel: Kernel, nest: Nest) -> None:
    op = kernel.fusion.heroes[0]
    (d,), dims = op["dimensions"], op.operands[0].dims

    def visit(merged: Index) -> None:
        index = reshape_index(merged, nest.dims, dims)
        for k, element in enumerate([g.read(block, index) for block in op.operands]):
            g.write(op, indexing.replace(index, d, index[d] + k * dims[d]), [element])

    with kernel.launch() as g:
        g.loops.each(nest, visit)


@kernel_of(UpdateSchedule)
def update(kernel: Kernel, schedule: UpdateSchedule) -> None:
    whole, block, *starts = kernel.fusion.heroes[0].operands
    with kernel.launch() as g:
        corner = indexing.slice_starts(starts, whole.dims, block.dims, clamped_start(g))
        g.loops.each(schedule.update, lambda index: _copy(g, block, schedule.update, corner, index))
