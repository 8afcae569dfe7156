"""Put values or other expressions in the place of variables."""

from __future__ import annotations

from collections.abc import Mapping

from explorer.base.symbolic.expr import Atom, Dim, Expr, Var, floor_div, maximum, minimum, modulo, variables
from explorer.base.symbolic.indexing import recombine

OPERATIONS = {"//": floor_div, "%": modulo, "min": minimum, "max": maximum}
# What a run-time size is taken to be. A wrong guess costs speed, never a result.
_TYPICAL_SIZE = 1024


def substitute(value: Dim, replacements: Mapping[Var, Dim]) -> Dim:
    """`value` with its variables replaced, and simplified anew."""
    if not isinstance(value, Expr) or not any(var in replacements for var in variables(value)):
        return value
    total: Dim = value.constant
    for monomial, coefficient in value.terms.items():
        term: Dim = coefficient
        for atom in monomial:
            term = term * _substitute_atom(atom, replacements)
        total = total + term
    return recombine(total)


def evaluate(value: Dim, sizes: Mapping[Var, int]) -> int:
    result = substitute(value, sizes)
    if isinstance(result, Expr):
        raise KeyError(f"{result} has no value")
    return result


def estimate(size: Dim) -> int:
    """The size, with a typical value for each variable."""
    if isinstance(size, int):
        return size
    return max(1, evaluate(size, typical_values(size)))


def typical_values(size: Dim) -> dict[Var, int]:
    return {var: int(min(var.high, _TYPICAL_SIZE)) for var in variables(size)}


def _substitute_atom(atom: Atom, replacements: Mapping[Var, Dim]) -> Dim:
    if isinstance(atom, Var):
        return replacements.get(atom, atom.expr)
    left, right = substitute(atom.left, replacements), substitute(atom.right, replacements)
    if right == 0 and atom.op in ("//", "%"):
        return 0  # only an empty array has a zero to divide by, and nothing reads its indices
    return OPERATIONS[atom.op](left, right)
