"""Kernels that write blocks to their place in the result: concatenate, and dynamic-update-slice in place."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import NamedTuple

from explorer.base.symbolic import Index, product, reshape_index
from explorer.base.units import counted
from explorer.compiler.loops.machine import Machine
from explorer.compiler.lower.kernel import KernelBuilder, KernelFunction, Nest, NestMaker
from explorer.compiler.lower.movement import clamped_start
from explorer.compiler.lower.schedule import Schedule
from explorer.compiler.plan import indexing
from explorer.compiler.plan.facts import Fusion
from explorer.compiler.plan.sizes import squeezed, volume
from explorer.hlo.ir import Instruction


class PlacedBlock(NamedTuple):
    op: Instruction
    nest: Nest
    corner: Index

    def copy(self, g: KernelFunction, merged: Index) -> None:
        index = reshape_index(merged, self.nest.dims, self.op.dims)
        at = tuple(first + i for first, i in zip(self.corner, index))
        g.write(g.fusion.heroes[0], at, [g.read(self.op, index)])


def block_nest(
    fusion: Fusion, machine: Machine, spread: NestMaker, dims: Index, contiguous_from: int, together: int = 1
) -> Nest:
    """A block that is computed from plain reads is copied in runs as long as its place in the result allows."""
    if all(op.opcode in ("parameter", "reshape") for op in fusion.body.instructions[:-1]):
        dims = (*dims[:contiguous_from], product(dims[contiguous_from:]))
    dims = squeezed(dims)
    work = together * volume(dims) * max(2, len(fusion.body.instructions) // len(fusion.heroes[0].operands))
    return spread(machine, dims, fusion.widest, 2, work)


def concatenate_blocks(
    fusion: Fusion, machine: Machine, spread: NestMaker, emit: Callable[[Sequence[PlacedBlock], KernelBuilder], None]
) -> Schedule:
    op = fusion.heroes[0]
    (d,) = op["dimensions"]
    starts = accumulate((x.dims[d] for x in op.operands), initial=0)
    blocks = [
        PlacedBlock(x, block_nest(fusion, machine, spread, x.dims, d), indexing.replace((0,) * len(op.dims), d, start))
        for x, start in zip(op.operands, starts)
    ]
    reason = "each operand is written straight to its place, with no branch for each element"
    return Schedule(f"concatenate: {counted(len(blocks), 'block')}", reason, partial(emit, blocks))


def launch_each(blocks: Sequence[PlacedBlock], kernel: KernelBuilder) -> None:
    for k, block in enumerate(blocks):
        with kernel.launch(f"block{k}") as g:
            block.nest.each(g.b, partial(block.copy, g))


def update_in_place(fusion: Fusion, machine: Machine, spread: NestMaker) -> Schedule:
    whole, update, *starts = fusion.heroes[0].operands
    cut = [d for d, (size, extent) in enumerate(zip(whole.dims, update.dims)) if size != extent]
    nest = block_nest(fusion, machine, spread, update.dims, max(cut, default=0))

    def emit(kernel: KernelBuilder) -> None:
        with kernel.launch() as g:
            corner = indexing.slice_starts(starts, whole.dims, update.dims, clamped_start(g))
            nest.each(g.b, partial(PlacedBlock(update, nest, corner).copy, g))

    reason = "the result takes over the operand's buffer, so only the update is written"
    return Schedule(f"update in place: {nest.describe()}", reason, emit)
