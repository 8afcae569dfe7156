"""Instructions with operators, so that an expander's formulas read as formulas."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from explorer.base.dtypes import DType
from explorer.hlo.builder import Builder
from explorer.hlo.ir import Instruction


def _operator(opcode: str) -> Callable[[Term, Term | float], Term]:
    return lambda x, y: x.apply(opcode, y)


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

    __add__ = _operator("add")
    __sub__ = _operator("subtract")
    __mul__ = _operator("multiply")
    __truediv__ = _operator("divide")
    __and__ = _operator("and")
    __or__ = _operator("or")
    __xor__ = _operator("xor")
    __lshift__ = _operator("shift-left")
    __rshift__ = _operator("shift-right-logical")


def size_of(b: Builder, x: Instruction, dimensions: list[int], dtype: DType) -> Term:
    """The product of some dimensions of x, as a scalar, whether they are known now or only in the run."""
    known = math.prod(size for d in dimensions if isinstance(size := x.dims[d], int))
    total = Term(b, b.constant(known, dtype))
    for d in dimensions:
        if not isinstance(x.dims[d], int):
            total = total * Term(b, b.add("get-dimension-size", x, dimensions=[d])).to(dtype)
    return total
