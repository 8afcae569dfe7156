"""cholesky and triangular-solve. Both make one row after another, each from the rows before it."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from explorer.base.symbolic import Dim, Index, ceil_div, delinearise, estimate, linearise, minimum, product
from explorer.base.units import counted
from explorer.compiler.loops.ir import Value
from explorer.compiler.lower import elements, elementwise
from explorer.compiler.lower.elements import Complex, Element, flatten, regroup
from explorer.compiler.lower.folds import multiply_add
from explorer.compiler.lower.kernel import KernelBuilder, KernelFunction, Nest, over
from explorer.compiler.lower.schedule import Schedule
from explorer.compiler.plan.reductions import product_dtype
from explorer.compiler.plan.sizes import power_of_two_above
from explorer.hlo.ir import Instruction
from explorer.hlo.shapes import ArrayShape


def rows_so_far(op: Instruction, size: Dim, columns: Dim, widest: int) -> tuple[ArrayShape, int]:
    """The scratch that holds them unrounded, as [matrix, panel, row, column in the panel], and a panel's width."""
    width = min(widest, power_of_two_above(estimate(columns)))
    return ArrayShape(product_dtype(op), (product(op.dims[:-2]), ceil_div(columns, width), size, width)), width


class _FactorRows:
    """The rows of one matrix that are made so far."""

    def __init__(self, g: KernelFunction, scratch: ArrayShape, matrix: Dim) -> None:
        self.g, self.b, self.matrix, self.op = g, g.b, matrix, g.fusion.heroes[0]
        self.dims, self.dtype = scratch.dims, scratch.dtype
        self.width = estimate(self.dims[-1])

    def load(self, row: Dim, column: Dim) -> Element:
        return elements.load(self.b, self.g.scratch[0], self._position(row, column), self.dtype)

    def store(self, row: Dim, column: Dim, element: Element) -> None:
        elements.store(self.b, self.g.scratch[0], self._position(row, column), element)

    def read(self, operand: Instruction, row: Dim, column: Dim, transposed: bool) -> Element:
        element = self.g.read(operand, self._index(row, column, transposed))
        return elementwise.convert(self.b, element, operand.dtype, self.dtype)

    def write(self, row: Dim, column: Dim, transposed: bool, element: Element) -> None:
        rounded = elementwise.convert(self.b, element, self.dtype, self.op.dtype)
        self.g.write(self.op, self._index(row, column, transposed), [rounded])

    def less_products(
        self, firsts: list[Element], count: Dim, pairs: Callable[[Dim], list[tuple[Element, Element]]]
    ) -> list[Element]:
        """Each of `firsts`, less the `count` products of its own pairs."""
        dtypes = [self.dtype] * len(firsts)
        with self.b.loop("k", count, carry=flatten(firsts)) as k:
            k.yields = flatten(
                multiply_add(self.g, self.dtype, self.apply("negate", x), y, total)
                for (x, y), total in zip(pairs(k.index), regroup(k.carried, dtypes))
            )
        return regroup(k.results, dtypes)

    def apply(self, opcode: str, *operands: Element) -> Element:
        return elementwise.apply(self.b, opcode, self.dtype, operands, self.g.options)

    def _position(self, row: Dim, column: Dim) -> Dim:
        return linearise((self.matrix, column // self.width, row, column % self.width), self.dims)

    def _index(self, row: Dim, column: Dim, transposed: bool) -> Index:
        return *delinearise(self.matrix, self.op.dims[:-2]), *((column, row) if transposed else (row, column))


def _conjugate(element: Element) -> Element:
    return Complex(element.real, -element.imag) if isinstance(element, Complex) else element


def _real_part(element: Element) -> Value:
    return flatten([element])[0]


def cholesky_by_rows(
    op: Instruction, scratch: ArrayShape, workers: str, factor: Callable[[KernelFunction], None], result: Nest
) -> Schedule:
    """`factor` makes the rows of the upper factor, and `result` then runs over the matrices' elements.

    A pivot that is not positive makes NaN of all rows from its own on.
    """
    size = op.dims[-1]

    def write(g: KernelFunction, index: Index) -> None:
        b, rows = g.b, _FactorRows(g, scratch, index[0])
        row, column = reversed(index[1:]) if op["lower"] else index[1:]
        no_number = complex(math.nan, math.nan) if op.dtype.is_complex else math.nan
        zero, nan = (elements.constant(b, x, rows.dtype) for x in (0, no_number))
        parts = b.choose(b.less(column, row), lambda: flatten([zero]), lambda: flatten([rows.load(row, column)]))
        has_factor = _real_part(rows.load(size - 1, size - 1)) > 0
        rows.write(row, column, op["lower"], elements.select(b, has_factor, regroup(parts, [rows.dtype])[0], nan))

    def emit(kernel: KernelBuilder) -> None:
        with kernel.launch("rows") as g:
            factor(g)
        with kernel.launch("result") as g:
            result.each(g.b, partial(write, g))

    summary = f"cholesky by rows: {workers}, {counted(scratch.dims[-1], 'column')} at a time"
    reason = "a row of the factor needs all before it, but its elements and the matrices do not depend on each other"
    return Schedule(summary, reason, emit, [scratch])


def factor_element(g: KernelFunction, scratch: ArrayShape, matrix: Dim, row: Dim, column: Dim) -> None:
    """Each lane or thread works the pivot out for itself, which is cheaper than waiting for it."""
    b, op, rows = g.b, g.fusion.heroes[0], _FactorRows(g, scratch, matrix)
    given = [rows.read(op.operands[0], row, j, op["lower"]) for j in (row, minimum(column, op.dims[-1] - 1))]

    def pairs(k: Dim) -> list[tuple[Element, Element]]:
        above = rows.load(k, row)
        return [(_conjugate(above), above), (_conjugate(above), rows.load(k, column))]

    square, rest = rows.less_products(given, row, pairs)
    pivot = b.select(_real_part(square) > 0, b.prim("sqrt", _real_part(square)), math.nan)
    diagonal = elementwise.convert(b, pivot, pivot.dtype, rows.dtype)
    (scaled,) = regroup([part / pivot for part in flatten([rest])], [rows.dtype])
    rows.store(row, column, elements.select(b, b.less(row, column), scaled, diagonal))


def unknowns_and_sides(op: Instruction) -> Index:
    """Of one triangular system: its size, and the number of right-hand sides."""
    return op.dims[-2:] if op["left_side"] else op.dims[-2:][::-1]


def solve_by_substitution(op: Instruction, scratch: ArrayShape, nest: Nest) -> Schedule:
    """The nest runs over the matrices and the right-hand sides. x op(a) = b is solved as its transpose."""
    a, sides = op.operands
    size, on_right = a.dims[-1], not op["left_side"]
    transposed = (op["transpose_a"] in ("TRANSPOSE", "ADJOINT")) != on_right

    def in_order(step: Dim) -> Dim:
        return step if op["lower"] != transposed else size - 1 - step

    def solve(g: KernelFunction, index: Index) -> None:
        rows, side = _FactorRows(g, scratch, index[0]), index[1]

        def coefficient(k: Dim) -> Element:
            element = rows.read(a, row, in_order(k), transposed)
            return _conjugate(element) if op["transpose_a"] == "ADJOINT" else element

        with g.b.loop("row", size) as step:
            row = in_order(step.index)
            given = rows.read(sides, row, side, on_right)
            (x,) = rows.less_products([given], step.index, lambda k: [(coefficient(k), rows.load(k, side))])
            x = x if op["unit_diagonal"] else rows.apply("divide", x, coefficient(step.index))
            rows.store(step.index, side, x)
            rows.write(row, side, on_right, x)

    reason = "an unknown needs all before it, but the right-hand sides do not depend on each other"
    return Schedule(f"triangular solve by substitution: {nest.describe()}", reason, over(nest, solve), [scratch])
