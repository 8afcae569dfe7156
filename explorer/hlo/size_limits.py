"""Products and quotients of run-time sizes can double in length with every line. This refuses them beforehand."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from explorer.base.errors import HloError, Span
from explorer.base.symbolic import Atom, Dim, Expr, Var, variables

MAX_PARTS = 4000
MAX_SIZES = 256  # code for a concatenation grows with the square of this
_Extent = tuple[int, int]  # terms, and the names and divisions in all of them


def check_product(dims: Iterable[Dim], span: Span | None, values: Mapping[Var, Dim] | None = None) -> None:
    """With `values` in the place of their variables, and without multiplying anything out."""
    if _product(_extent(dim, values or {}) for dim in dims)[1] > MAX_PARTS:
        cause = f"the run-time size of this array has more than {MAX_PARTS:,} parts when it is multiplied out"
        raise HloError(cause, span, "Give some of its dimensions a fixed size.")


def check_dimension(dim: Dim, span: Span | None) -> None:
    if len(variables(dim)) > MAX_SIZES:
        hint = "Give sizes that are equal one name, as in f32[n]."
        raise HloError(f"a dimension can depend on at most {MAX_SIZES} run-time sizes", span, hint)


def _extent(dim: Dim, values: Mapping[Var, Dim]) -> _Extent:
    if not isinstance(dim, Expr):
        return 1, 0
    extents = [_product(_of_atom(atom, values) for atom in monomial) for monomial in dim.terms]
    return bool(dim.constant) + sum(terms for terms, _ in extents), sum(parts for _, parts in extents)


def _of_atom(atom: Atom, values: Mapping[Var, Dim]) -> _Extent:
    if isinstance(atom, Var):
        return _extent(values[atom], {}) if atom in values else (1, 1)
    return 1, 1 + _extent(atom.left, values)[1] + _extent(atom.right, values)[1]


def _product(factors: Iterable[_Extent]) -> _Extent:
    terms, parts = 1, 0
    for more_terms, more_parts in factors:
        terms, parts = terms * more_terms, parts * more_terms + more_parts * terms
        if parts > MAX_PARTS:
            break
    return terms, parts
