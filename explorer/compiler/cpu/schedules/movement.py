"""Kernels that copy blocks: concatenate, and dynamic-update-slice in place."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from explorer.base.symbolic import Index, reshape_index
from explorer.base.units import counted
from explorer.compiler.cpu.tasks import TaskNest, spread
from explorer.compiler.kernels.movement import PlacedBlock, block_nest, concatenate_blocks, launch_each, update_in_place
from explorer.compiler.loops.machine import Machine
from explorer.compiler.lower.kernel import KernelBuilder, KernelFunction, over
from explorer.compiler.lower.schedule import Schedule, takes
from explorer.compiler.plan import indexing
from explorer.compiler.plan.facts import Fusion
from explorer.compiler.plan.heroes import is_interleaved


@takes("concatenate", precedence=1)
def side_by_side(fusion: Fusion, machine: Machine) -> Schedule | None:
    op = fusion.heroes[0]
    if not is_interleaved(op):
        return None
    (d,), dims = op["dimensions"], op.operands[0].dims
    nest = block_nest(fusion, machine, spread, dims, d, len(op.operands))

    def visit(g: KernelFunction, merged: Index) -> None:
        index = reshape_index(merged, nest.dims, dims)
        for k, element in enumerate([g.read(block, index) for block in op.operands]):
            g.write(op, indexing.replace(index, d, index[d] + k * dims[d]), [element])

    reason = "the blocks have one shape, so one loop writes them all, and reads what they share once"
    return Schedule(f"concatenate: {counted(len(op.operands), 'block')} side by side", reason, over(nest, visit))


@takes("concatenate")
def block_by_block(fusion: Fusion, machine: Machine) -> Schedule:
    """Blocks that are worth sharing out get a launch each, and the rest one together."""

    def emit(blocks: Sequence[PlacedBlock], kernel: KernelBuilder) -> None:
        small = {k: x.nest for k, x in enumerate(blocks) if isinstance(x.nest, TaskNest) and x.nest.parts == 1}
        launch_each([block for k, block in enumerate(blocks) if k not in small], kernel)
        with kernel.launch() as g:
            for k, nest in small.items():
                nest.each_in(g.b, 0, partial(blocks[k].copy, g))

    return concatenate_blocks(fusion, machine, spread, emit)


@takes("dynamic-update-slice")
def update(fusion: Fusion, machine: Machine) -> Schedule:
    return update_in_place(fusion, machine, spread)
