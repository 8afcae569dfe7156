"""Index expressions as LLVM instructions: outer loops' terms first, and each part once."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager

from explorer.base.dtypes import DType
from explorer.base.symbolic import Atom, Binary, Dim, Expr, Var, bounds
from explorer.compiler.llvm import arithmetic
from explorer.compiler.llvm.writer import Operand, Writer, register_type, scalar_type, suffix
from explorer.compiler.loops.ir import Type

Bindings = Mapping[Var, tuple[Operand, Type]]
_Part = tuple[Operand, int]  # with its lanes: scalar parts are summed before they are splatted


class IndexWriter:
    def __init__(self, w: Writer) -> None:
        self.w = w
        self._known: ChainMap[Hashable, Operand] = ChainMap()

    @contextmanager
    def scope(self) -> Iterator[None]:
        self._known = self._known.new_child()
        yield
        self._known = self._known.parents

    def write(self, expr: Dim, type: Type, bindings: Bindings) -> Operand:
        self._dtype: DType = type.dtype
        self._bindings = bindings
        return self._widen(self._sum(expr), type.lanes)

    def _sum(self, expr: Dim) -> _Part:
        if not isinstance(expr, Expr):
            return Operand(scalar_type(self._dtype), str(expr)), 1
        terms = []
        for monomial, coefficient in expr.ordered_terms():
            term = self._atom(monomial[0])
            for atom in monomial[1:]:
                term = self._binary("mul nsw", term, self._atom(atom))
            terms.append(term if coefficient == 1 else self._binary("mul nsw", term, self._sum(coefficient)))
        terms += [self._sum(expr.constant)] if expr.constant else []
        total, *rest = sorted(terms, key=lambda term: term[1])
        for term in rest:
            total = self._binary("add nsw", total, term)
        return total

    def _atom(self, atom: Atom) -> _Part:
        if isinstance(atom, Binary):
            return self._operation(atom)
        value, given = self._bindings[atom]
        wanted = Type(self._dtype, given.lanes)
        if given.lanes == 1 and not value.name.startswith("%"):
            return Operand(register_type(wanted), value.name), 1
        convert = lambda: arithmetic.prim(self.w, "convert", [value], given, wanted)  # noqa: E731
        return self._once((value, wanted), convert), given.lanes

    def _operation(self, atom: Binary) -> _Part:
        left, right = self._sum(atom.left), self._sum(atom.right)
        if atom.op in ("min", "max"):
            return self._binary(f"llvm.s{atom.op}", left, right)
        if bounds(atom.right)[0] < 1:
            right = self._binary("llvm.smax", right, self._sum(1))  # hoisted out of a loop that never runs
        if bounds(atom.left)[0] >= 0:
            return self._binary("udiv" if atom.op == "//" else "urem", left, right)
        # Round down: for negative x, x // d is ~(~x // d).
        sign = self._binary("ashr", left, self._sum(self._dtype.bits - 1))
        quotient = self._binary("xor", self._binary("udiv", self._binary("xor", left, sign), right), sign)
        return quotient if atom.op == "//" else self._binary("sub", left, self._binary("mul", quotient, right))

    def _binary(self, op: str, left: _Part, right: _Part) -> _Part:
        lanes = max(left[1], right[1])
        x, y = self._widen(left, lanes), self._widen(right, lanes)

        def write() -> Operand:
            if op.startswith("llvm."):
                return self.w.call(x.type, f"{op}.{suffix(Type(self._dtype, lanes))}", x, y, label="index")
            return self.w.let(x.type, f"{op} {x}, {y.name}", "index")

        return self._once((op, x, y), write), lanes

    def _widen(self, part: _Part, lanes: int) -> Operand:
        return part[0] if part[1] == lanes else self._once((part[0], lanes), lambda: self.w.splat(part[0], lanes))

    def _once(self, key: Hashable, write: Callable[[], Operand]) -> Operand:
        if key not in self._known:
            self._known[key] = write()
        return self._known[key]
