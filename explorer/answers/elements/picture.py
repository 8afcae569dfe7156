"""An element map at known sizes, as plain data."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Literal

import numpy as np

from explorer.answers.elements.maps import ArrayRead, ElementMap, IndexTable, array_name, extent_of, outermost
from explorer.base import symbolic
from explorer.base.dtypes import Array
from explorer.base.errors import HloError
from explorer.base.results import Result
from explorer.base.symbolic import Dim, Expr, Index, Var, linearise, variables
from explorer.base.symbolic.terms import Term, encode, evaluate
from explorer.hlo.ir import Instruction
from explorer.hlo.shapes import leaves

_MOST_READS = 1 << 22


class ArrayGrid(Result):
    name: str
    shape: str
    dims: list[int]
    plane: list[int]  # the one or two dimensions that show the most of what the op does
    margins: list[tuple[int, int]]  # for each dimension, how much padding is read before it and after it
    table_: int | None  # the table that holds its own values


class ReadFormula(Result):
    """Its variables are the result's coordinates, and then the ranges."""

    operand: int
    formula: str
    at: list[Term]
    ranges: list[int]
    drives: list[int | None]  # for each range, a coordinate that is linear in it and has no other range
    guards: list[tuple[Literal["if", "unless", "padding"], list[tuple[Term, Term, Term]]]]  # tests: value, low, high
    is_framed: bool


class Picture:
    def __init__(self, whole: ElementMap, sizes: Mapping[Var, int]) -> None:
        self._whole, self._sizes = whole, sizes
        self.tables: list[IndexTable] = []
        positions = {op: k for k, op in enumerate(dict.fromkeys(whole.op.operands))}
        self.arrays = list(dict.fromkeys((read.op, read.leaf) for read in whole.reads))
        self.arrays.sort(key=lambda array: positions[array[0]])
        self._numbers = {array: k for k, array in enumerate(self.arrays)}
        self.readings = [self._reading(read) for read in whole.reads]
        # A coordinate that is more than a plain variable is where something happens.
        busy = (dim for read in whole.reads for dim in read.at if not self._is_plain(dim))
        tested = (dim for read in whole.reads for guard in read.guards for test in guard.tests for dim in test)
        self._busy = set(whole.variables_in([*busy, *tested]))
        dims = self._dims(whole.shape.dims)
        plane = self._plane(dims, [whole.index])
        self.result = ArrayGrid(whole.op.name, str(whole.shape), dims, plane, [(0, 0)] * len(dims), None)
        by_operand: list[list[tuple[ArrayRead, ReadFormula]]] = [[] for _ in self.arrays]
        for read, reading in zip(whole.reads, self.readings):
            by_operand[reading.operand].append((read, reading))
        self.operands = [self._operand(*array, reads) for array, reads in zip(self.arrays, by_operand)]

    def read_by(
        self, index: Sequence[int], table: Callable[[int], Array]
    ) -> tuple[dict[str, list[tuple[int, ...]]], int]:
        """The elements of each operand that one element reads, in order, and how many of its reads are of padding."""
        found: dict[str, set[tuple[int, ...]]] = {operand.name: set() for operand in self.operands}
        padding = 0
        for reading in self.readings:
            if math.prod(reading.ranges) > _MOST_READS:
                raise HloError(f"that is more than {_MOST_READS:,} elements: {reading.formula}")
            values = [*index, *np.indices(reading.ranges, sparse=True)]
            happens = np.ones(reading.ranges, bool)
            for kind, tests in reading.guards:
                holds = np.ones(reading.ranges, bool)
                for value, low, high in ([evaluate(term, values, table) for term in test] for test in tests):
                    holds &= (low <= value) & (value <= high)
                padding += int(np.count_nonzero(happens & ~holds)) if kind == "padding" else 0
                happens &= ~holds if kind == "unless" else holds
            coordinates = (np.broadcast_to(evaluate(term, values, table), happens.shape) for term in reading.at)
            at = [coordinate[happens].tolist() for coordinate in coordinates]
            found[self.operands[reading.operand].name].update(zip(*at) if at else [()] * bool(happens.any()))
        return {name: sorted(elements) for name, elements in found.items()}, padding

    def _dims(self, dims: Sequence[Dim]) -> list[int]:
        return [symbolic.evaluate(dim, self._sizes) for dim in dims]

    def _is_plain(self, dim: Dim) -> bool:
        return not isinstance(dim, Expr) or (isinstance(dim.atom, Var) and dim.atom not in self._whole.lookups)

    def _reading(self, read: ArrayRead) -> ReadFormula:
        whole = self._whole
        ranges = whole.ranges(read)
        numbers = {var: k for k, var in enumerate([*whole.counters, *ranges])}

        def variable(var: Var) -> Term:
            if var not in whole.lookups:
                return ("var", numbers[var]) if var in numbers else self._sizes[var]
            table, at, limit = whole.lookups[var]
            if (table := outermost(table)) not in self.tables:
                self.tables.append(table)
            index: Term = ("at", self.tables.index(table), term(linearise(at, table.dims)))
            return index if limit is None else ("min", ("max", index, 0), term(limit))

        def term(dim: Dim) -> Term:
            return encode(dim, variable)

        def drives(var: Var) -> int | None:
            for d, dim in enumerate(read.at):
                step = dim.terms.get((var,), 0) if isinstance(dim, Expr) else 0
                if step and set(whole.variables_in([dim - step * var.expr])).isdisjoint(ranges):
                    return d
            return None

        return ReadFormula(
            self._numbers[read.op, read.leaf],
            whole.formula(read),
            [term(dim) for dim in read.at],
            self._dims([extent_of(var) for var in ranges]),
            [drives(var) for var in ranges],
            [(kind, [(term(x), term(low), term(high)) for x, low, high in tests]) for kind, tests in read.guards],
            read.is_framed and whole.lookups.keys().isdisjoint(whole.variables_in(read.at)),
        )

    def _operand(self, op: Instruction, leaf: int, reads: Sequence[tuple[ArrayRead, ReadFormula]]) -> ArrayGrid:
        shape = leaves(op.shape)[leaf]
        dims, own = self._dims(shape.dims), IndexTable(op, (), False)
        margins = [(0, 0)] * len(dims)
        for _, reading in reads:
            if reading.is_framed:
                ends = (([0] * len(box), [n - 1 for n in box]) for box in (self.result.dims, reading.ranges))
                for outer, inner in itertools.product(*ends):
                    for d, (size, term) in enumerate(zip(dims, reading.at)):
                        at = int(evaluate(term, [*outer, *inner]))
                        margins[d] = max(margins[d][0], -at), max(margins[d][1], at + 1 - size)
        plane = self._plane(dims, [read.at for read, _ in reads])
        table = self.tables.index(own) if own in self.tables else None
        return ArrayGrid(array_name(op, leaf), str(shape), dims, plane, margins, table)

    def _plane(self, dims: Sequence[int], indices: Sequence[Index]) -> list[int]:
        def interest(d: int) -> tuple[bool, bool, bool, int]:
            used = {var for index in indices for var in variables(index[d])}
            return dims[d] > 1, not used.isdisjoint(self._busy), not used <= set(self._whole.counters), d

        return sorted(sorted(range(len(dims)), key=interest)[-2:])
