"""Where a kernel would touch memory if its loops ran a given way. Schedules try an index here before they choose it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from itertools import accumulate
from typing import NamedTuple

from explorer.base.symbolic import Dim, Index, Var, delinearise, linearise, variables
from explorer.compiler.plan.groups import Read, operand_reads
from explorer.compiler.plan.indexing import interleave
from explorer.compiler.plan.reductions import reduced_dimensions, reduced_dims
from explorer.compiler.plan.sizes import dims_of
from explorer.hlo.ir import Instruction


class Place(NamedTuple):
    """One element of an instruction."""

    op: Instruction
    at: Index

    @property
    def offset(self) -> Dim:
        return linearise(self.at, dims_of(self.op))

    def varies_with(self, var: Var) -> bool:
        return any(var in variables(coordinate) for coordinate in self.at)


Needs = dict[Place, list[Place]]  # for each element, those that it reads
Roots = Callable[[Dim], list[Place]]  # the elements that a kernel computes at a position


def results_at(ops: Iterable[Instruction], position: Dim) -> list[Place]:
    return [Place(op, delinearise(position, dims_of(op))) for op in ops]


def reduced_at(op: Instruction, row: Dim, column: Dim) -> Index:
    """The index of element `column` among those that a reduction folds into its result `row`."""
    return interleave(delinearise(row, dims_of(op)), delinearise(column, reduced_dims(op)), reduced_dimensions(op))


def inputs_at(reductions: Iterable[Instruction], row: Dim, column: Dim) -> list[Place]:
    return [Place(x, reduced_at(op, row, column)) for op in reductions for x in op.operands[: len(op.operands) // 2]]


def needs(roots: Iterable[Place], known: Collection[Instruction] = ()) -> Needs:
    """For every element that the roots are made from. The walk stops at `known`."""
    found: Needs = {}
    pending = list(roots)
    while pending:
        op, at = place = pending.pop()
        if place in found:
            continue
        if op in known:
            found[place] = []
        elif op.opcode == "get-tuple-element":
            found[place] = [Place(op.operands[0], at)]
        else:
            found[place] = [Place(operand, read.at) for operand, read in operand_reads(op, Read(at, ()))]
        pending += found[place]
    return found


def borders(place: Place) -> list[Dim]:
    """The numbers whose signs decide which operand an element is read from."""
    op, at = place
    if op.opcode == "concatenate":
        (d,) = op["dimensions"]
        return [at[d] - end for end in accumulate(operand.dims[d] for operand in op.operands[:-1])]
    found: list[Dim] = []
    if op.opcode == "pad":
        for i, size, (low, high, interior) in zip(at, op.operands[0].dims, op["padding"]):
            found += [i - low] * (low > 0) + [i - low - size] * (high > 0) + [i % (interior + 1) - 1]
    if op.opcode == "reduce-window":
        for i, w in zip(at, op["window"]):
            if w.low > 0 or w.high > 0 or w.base_dilation > 1:
                found += [i, i - 1]  # a window's own steps put the border at any lane
    return found
