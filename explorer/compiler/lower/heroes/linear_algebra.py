"""The code of cholesky and triangular-solve."""

from __future__ import annotations

import math
from collections.abc import Callable

from explorer.base.symbolic import Dim, Index, delinearise, estimate, linearise, minimum
from explorer.compiler.loops.ir import Value
from explorer.compiler.lower import elements, elementwise
from explorer.compiler.lower.elements import Complex, Element, flatten, regroup
from explorer.compiler.lower.folds import multiply_add
from explorer.compiler.lower.gpu_loops import GpuLoops
from explorer.compiler.lower.kernel import Kernel, Launch, kernel_of
from explorer.compiler.plan.heroes.linear_algebra import CholeskySchedule, RowByRowSchedule, SolveSchedule
from explorer.hlo.ir import Instruction


class _Rows:
    """The rows of one matrix that are made so far."""

    def __init__(self, g: Launch, schedule: RowByRowSchedule, matrix: Dim) -> None:
        self.g, self.b, self.matrix, self.op = g, g.b, matrix, g.fusion.heroes[0]
        self.dims, self.dtype = schedule.scratch[0].dims, schedule.scratch[0].dtype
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


@kernel_of(CholeskySchedule)
def cholesky(kernel: Kernel, schedule: CholeskySchedule) -> None:
    """The rows are those of the upper factor. A pivot that is not positive makes NaN of all rows from its own on."""
    op = kernel.fusion.heroes[0]
    size, (matrices, panels, _, _) = op.dims[-1], schedule.scratch[0].dims

    def on_cpu(index: Index) -> None:
        b, rows = g.b, _Rows(g, schedule, index[0])
        with b.loop("row", size) as j, b.loop("panel", panels - j.index // rows.width) as panel:  # noqa: SIM117
            with b.loop("lane", rows.width, "vector") as lane:
                _factor_element(rows, j.index, (j.index // rows.width + panel.index) * rows.width + lane.index)

    with kernel.launch("rows") as g:
        if isinstance(g.loops, GpuLoops):
            width = estimate(schedule.scratch[0].dims[-1])
            with g.loops.threads(matrices, width) as (matrix, thread), g.b.loop("row", size) as j:
                with g.b.loop("panel", panels - j.index // width) as panel:
                    column = (j.index // width + panel.index) * width + thread
                    _factor_element(_Rows(g, schedule, matrix), j.index, column)
                g.b.barrier()
        else:
            g.loops.each(schedule.nest, on_cpu)

    def write(index: Index) -> None:
        b, rows = g.b, _Rows(g, schedule, index[0])
        row, column = reversed(index[1:]) if op["lower"] else index[1:]
        zero, nan = (
            elements.constant(b, x, rows.dtype)
            for x in (0, complex(math.nan, math.nan) if op.dtype.is_complex else math.nan)
        )
        parts = b.choose(b.less(column, row), lambda: flatten([zero]), lambda: flatten([rows.load(row, column)]))
        has_factor = _real_part(rows.load(size - 1, size - 1)) > 0
        rows.write(row, column, op["lower"], elements.select(b, has_factor, regroup(parts, [rows.dtype])[0], nan))

    with kernel.launch("result") as g:
        g.loops.each(schedule.result, write)


def _factor_element(rows: _Rows, row: Dim, column: Dim) -> None:
    """Each lane or thread works the pivot out for itself, which is cheaper than waiting for it."""
    b, op = rows.b, rows.op
    given = [rows.read(op.operands[0], row, j, op["lower"]) for j in (row, minimum(column, op.dims[-1] - 1))]

    def pairs(k: Dim) -> list[tuple[Element, Element]]:
        above = rows.load(k, row)
        return [(_conjugate(above), above), (_conjugate(above), rows.load(k, column))]

    square, rest = rows.less_products(given, row, pairs)
    pivot = b.select(_real_part(square) > 0, b.prim("sqrt", _real_part(square)), math.nan)
    diagonal = elementwise.convert(b, pivot, pivot.dtype, rows.dtype)
    (scaled,) = regroup([part / pivot for part in flatten([rest])], [rows.dtype])
    rows.store(row, column, elements.select(b, b.less(row, column), scaled, diagonal))


@kernel_of(SolveSchedule)
def triangular_solve(kernel: Kernel, schedule: SolveSchedule) -> None:
    """x op(a) = b is solved as its transpose."""
    op = kernel.fusion.heroes[0]
    a, sides = op.operands
    size, on_right = a.dims[-1], not op["left_side"]
    transposed = (op["transpose_a"] in ("TRANSPOSE", "ADJOINT")) != on_right

    def in_order(step: Dim) -> Dim:
        return step if op["lower"] != transposed else size - 1 - step

    def solve(index: Index) -> None:
        rows, side = _Rows(g, schedule, index[0]), index[1]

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

    with kernel.launch() as g:
        g.loops.each(schedule.nest, solve)
