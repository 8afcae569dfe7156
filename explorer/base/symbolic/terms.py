"""Index expressions as plain data, which the viewer evaluates too (extension/src/tabs/elements/terms.ts)."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, Literal, TypeAlias

import numpy as np

from explorer.base.dtypes import Array
from explorer.base.symbolic.expr import Atom, Dim, Var, terms_of

Operation = Literal["+", "*", "//", "%", "min", "max"]
Term: TypeAlias = (
    int | tuple[Literal["var"], int] | tuple[Literal["at"], int, "Term"] | tuple[Operation, "Term", "Term"]
)
"""A number, a variable by its number, a table's value at a position, or an operation on two terms."""

_OPERATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
    "min": np.minimum,
    "max": np.maximum,
}


def encode(dim: Dim, variable: Callable[[Var], Term]) -> Term:
    def factor(atom: Atom) -> Term:
        if isinstance(atom, Var):
            return variable(atom)
        return _apply(atom.op, encode(atom.left, variable), encode(atom.right, variable))

    products = (
        reduce(lambda a, b: _apply("*", a, b), [*map(factor, atoms), *[scale] * (scale != 1 or not atoms)])
        for atoms, scale in terms_of(dim)
    )
    return reduce(lambda a, b: _apply("+", a, b), list(products) or [0])


def _apply(operation: Operation, left: Term, right: Term) -> Term:
    if operation in ("//", "%") and right == 0:  # only in an empty array
        return 0
    if isinstance(left, int) and isinstance(right, int):
        return int(_OPERATIONS[operation](left, right))
    return (operation, left, right)


def evaluate(term: Term, values: Sequence[Any], table: Callable[[int], Array] | None = None) -> Any:
    """The values may be arrays. A position outside a table is one that a guard rules out, so any value will do."""
    if isinstance(term, int):
        return term
    if term[0] == "var":
        return values[term[1]]
    if term[0] == "at":
        assert table
        return table(term[1]).take(evaluate(term[2], values, table), mode="clip")
    return _OPERATIONS[term[0]](evaluate(term[1], values, table), evaluate(term[2], values, table))
