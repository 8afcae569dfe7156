"""The maximum or minimum of many f32 values, on x86. An exact one of two takes five dependent instructions there.

Three independent ones do instead: the greatest of the bits as signed integers, and the least and the greatest as
unsigned ones. These settle the result, with its NaN and the sign of its zero.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from explorer.base.dtypes import F32, S32, U32
from explorer.compiler.loops import ir
from explorer.compiler.loops.ir import Value
from explorer.compiler.loops.maths.notation import bitcast, prim, where
from explorer.compiler.loops.rewriter import Rewriter

_INFINITY, _SIGN = 0x7F800000, 0x80000000


class _Seen(NamedTuple):
    signed_most: Value
    least: Value
    most: Value

    @classmethod
    def of(cls, x: Value) -> _Seen:
        return cls(bitcast(x, S32), bitcast(x, U32), bitcast(x, U32))

    def and_also(self, other: _Seen) -> _Seen:
        return _Seen(*(prim(op, x, y) for op, x, y in zip(("max", "min", "max"), self, other)))

    def result(self, op: str) -> Value:
        signed_most = bitcast(self.signed_most, U32)
        if op == "max":
            number = where(self.signed_most < 0, self.least, signed_most)
            return bitcast(where(self.most > _SIGN | _INFINITY, self.most, number), F32)
        number = where(bitcast(self.most, S32) < 0, self.most, self.least)
        return bitcast(where(self.signed_most > _INFINITY, signed_most, number), F32)


def folded_by(loop: ir.Node) -> dict[int, str]:
    """For each carried vector of f32 that the loop only folds into, "max" or "min"."""
    if not isinstance(loop, ir.For):
        return {}
    inner: dict[Value, tuple[ir.For, int]] = {
        result: (node, k)
        for node in loop.body.nodes
        if isinstance(node, ir.For)
        for k, result in enumerate(node.results)
    }
    found = {}
    for k, (carried, last) in enumerate(zip(loop.carried, loop.body.yields)):
        ops: set[str | None] = set()
        while last is not carried and None not in ops and carried.dtype is F32 and carried.type.lanes > 1:
            if last in inner:
                node, slot = inner[last]
                ops.add(folded_by(node).get(slot))
                last = node.args[1 + slot]
            elif isinstance(last, ir.Prim) and last.op in ("max", "min") and last.block is loop.body:
                ops.add(last.op)
                last = last.args[last.args[1] is carried]
            else:
                ops.add(None)
        if len(ops) == 1 and (op := ops.pop()):
            found[k] = op
    return found


class Extremes(Rewriter):
    """What is not needed of the code that this leaves is dead."""

    def __init__(self, function: ir.Function, is_wanted: bool) -> None:
        super().__init__(function)
        self._is_wanted = is_wanted
        self._seen: dict[tuple[Value, str], _Seen] = {}  # by the new value that stands for them

    def value(self, node: Value, args: list[Value]) -> Value:
        if isinstance(node, ir.Prim) and self._seen and any((x, node.op) in self._seen for x in args):
            return self._settled(self._behind(args[0], node.op).and_also(self._behind(args[1], node.op)), node.op)
        return super().value(node, args)

    def control(self, node: ir.Control, args: list[Value]) -> Sequence[Value]:
        ops = folded_by(node) if self._is_wanted else {}
        if not ops or not isinstance(node, ir.For):
            return super().control(node, args)

        def opened(values: Sequence[Value]) -> list[Value]:
            return [part for k, x in enumerate(values) for part in (self._behind(x, ops[k]) if k in ops else [x])]

        def closed(values: Sequence[Value]) -> list[Value]:
            parts = iter(values)
            return [
                self._settled(_Seen(next(parts), next(parts), next(parts)), ops[k]) if k in ops else next(parts)
                for k in range(len(node.carried))
            ]

        with self.b.loop(node.var.name, self.expr(node.args[0]), node.kind, opened(args[1:])) as loop:
            self.enter(node, loop.index)
            loop.yields = opened(self._with(node.carried, closed(loop.carried), node.body))
        return closed(loop.results)

    def _behind(self, x: Value, op: str) -> _Seen:
        return self._seen.get((x, op)) or _Seen.of(x)

    def _settled(self, seen: _Seen, op: str) -> Value:
        result = seen.result(op)
        self._seen[result, op] = seen
        return result
