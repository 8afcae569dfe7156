"""The code of a row kernel's phases, for whatever worker takes the row."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from explorer.base.symbolic import Dim, Index, delinearise, linearise, product, reshape_index
from explorer.compiler.loops.ir import Buffer, Value
from explorer.compiler.lower import elements
from explorer.compiler.lower.kernel import KernelFunction
from explorer.compiler.lower.reducers import Reducers
from explorer.compiler.plan.phases import Phase
from explorer.hlo.ir import Instruction

AlongRow = Callable[[Index, Dim], Sequence[Value]]
"""Gets an element's index, and its slot among those that one worker sees. Gives what is to be reduced."""
Traversal = Callable[[Reducers, AlongRow], list[Value]]
"""Visits the elements of a row, and gives what the reducers make of them."""


class Row:
    def __init__(self, g: KernelFunction, position: Dim) -> None:
        self.g, self.dims = g, g.fusion.row_dims
        self.index = delinearise(position, self.dims)
        self._kept: dict[Instruction, Buffer] = {}

    def run(
        self,
        phase: Phase,
        loops: Index,
        traverse: Traversal,
        keeps: Sequence[Instruction],
        slots: Dim,
        ahead: Sequence[Instruction] = (),
    ) -> None:
        """One phase, whose `loops` may merge columns. It leaves `slots` elements of each of `keeps` for later ones.

        It fetches the next row of the inputs in `ahead` into the cache, and this row of the outputs there.
        """
        g, b, kept, earlier = self.g, self.g.b, self._kept, dict(self._kept)
        reducers, dims = Reducers(g, phase.reductions), (*self.dims, *phase.columns)

        def visit(merged: Index, slot: Dim) -> list[Value]:
            column = reshape_index(merged, loops, phase.columns)
            index = (*self.index, *column)
            for op, buffer in earlier.items():
                g.sources[op] = lambda index, op=op, buffer=buffer: [elements.load(b, buffer, slot, op.dtype)]  # type: ignore[misc]
            for op in keeps:
                element = g.read(op, reshape_index(index, dims, op.dims))
                with b.at(op.lineage, op.name):
                    elements.store(b, kept[op], slot, element)
            for op in ahead:
                g.prefetch(op, linearise(index, dims) + (product(phase.columns) if op in g.inputs else 0))
            g.write_outputs(index, dims, phase.outputs)
            return reducers.read(self.index, self.dims, column, phase.columns)

        owner = (phase.reductions or phase.outputs)[0]
        with b.at(owner.lineage, owner.name):
            for op in keeps:
                assert isinstance(slots, int)
                with b.at(op.lineage, f"{op.name}.kept"):
                    kept[op] = b.alloc(op.dtype.part, slots * (1 + op.dtype.is_complex))
            reducers.provide(traverse(reducers, visit))

    def write(self, outputs: Sequence[Instruction]) -> None:
        """Those that have one element a row."""
        self.g.write_outputs(self.index, self.dims, outputs)
