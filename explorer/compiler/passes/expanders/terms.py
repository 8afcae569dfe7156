"""Instructions with operators, so that an expander's formulas read as formulas."""

from __future__ import annotations

from dataclasses import dataclass

from explorer.base.dtypes import DType
from explorer.hlo.builder import Builder
from explorer.hlo.ir import Instruction


@dataclass(frozen=True, slots=True)
class Term:
    """A plain number or a scalar on the right of an operator is broadcast."""

    b: Builder
    op: Instruction

    def apply(self, opcode: str, *others: Term | float) -> Term:
        return Term(self.b, self.b.add(opcode, self.op, *map(self._alike, others)))

    def to(self, dtype: DType) -> Term:
        return self if self.op.dtype is dtype else Term(self.b, self.b.convert(self.op, dtype))

    def compare(self, direction: str, other: Term | float) -> Term:
        return Term(self.b, self.b.compare(self.op, self._alike(other), direction))

    def where(self, condition: Term, otherwise: Term | float) -> Term:
        return Term(self.b, self.b.select(self._alike(condition), self.op, self._alike(otherwise)))

    def _alike(self, other: Term | float) -> Instruction:
        if not isinstance(other, Term):
            return self.b.full(other, self.op.array)
        return self.b.broadcast(other.op, self.op.dims) if self.op.dims and not other.op.dims else other.op

    def __add__(self, other: Term | float) -> Term:
        return self.apply("add", other)

    def __sub__(self, other: Term | float) -> Term:
        return self.apply("subtract", other)

    def __mul__(self, other: Term | float) -> Term:
        return self.apply("multiply", other)

    def __truediv__(self, other: Term | float) -> Term:
        return self.apply("divide", other)

    def __and__(self, other: Term | int) -> Term:
        return self.apply("and", other)

    def __or__(self, other: Term | int) -> Term:
        return self.apply("or", other)

    def __xor__(self, other: Term | int) -> Term:
        return self.apply("xor", other)

    def __lshift__(self, count: int) -> Term:
        return self.apply("shift-left", count)

    def __rshift__(self, count: int) -> Term:
        return self.apply("shift-right-logical", count)


def size_of(b: Builder, x: Instruction, dimensions: list[int], dtype: DType) -> Term:
    """The product of some dimensions of x, as a scalar, whether they are known now or only in the run."""
    known = 1
    for d in dimensions:
        known *= size if isinstance(size := x.dims[d], int) else 1
    total = Term(b, b.constant(known, dtype))
    for d in dimensions:
        if not isinstance(x.dims[d], int):
            total = total * Term(b, b.add("get-dimension-size", x, dimensions=[d])).to(dtype)
    return total
