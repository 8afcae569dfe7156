"""Floor division, remainder, minimum and maximum, simplified by what the ranges prove.

Divisors are positive. Division rounds down and remainders are never negative, as in Python.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar, cast

from explorer.base.symbolic import expr as e

F = TypeVar("F", bound=Callable[..., object])


def remembered(function: F) -> F:
    """A kernel asks the same few questions for every element that it reads."""
    return cast(F, lru_cache(4096, typed=True)(function))


def floor_div(value: e.Dim, divisor: e.Dim) -> e.Dim:
    if isinstance(value, int) and isinstance(divisor, int):
        return value // divisor
    return value if divisor == 1 else _floor_div(value, divisor)


@remembered
def _floor_div(value: e.Dim, divisor: e.Dim) -> e.Dim:
    whole, rest = _split(value, divisor)
    if (bucket := _only_quotient(rest, divisor)) is not None:
        return whole + bucket
    if factored := _common_factor(rest, divisor):
        factor, scaled, _ = factored
        return whole + floor_div(scaled, _split(divisor, factor)[0])
    inner = rest.atom if isinstance(rest, e.Expr) else None
    if isinstance(inner, e.Binary) and inner.op == "//":
        return whole + floor_div(inner.left, inner.right * divisor)
    if isinstance(inner, e.Binary) and inner.op == "%":
        ratio, leftover = _split(inner.right, divisor)
        if leftover == 0:
            return whole + modulo(floor_div(inner.left, divisor), ratio)
    low, high = e.bounds(rest)
    least = max(1, e.bounds(divisor)[0])
    low = _down(low, least) if low < 0 or isinstance(divisor, int) else 0
    high = _down(high, least) if high >= 0 or isinstance(divisor, int) else -1
    return whole + e.Binary("//", rest, divisor, low, high).expr


@remembered
def modulo(value: e.Dim, divisor: e.Dim) -> e.Dim:
    if isinstance(value, int) and isinstance(divisor, int):
        return value % divisor
    _, rest = _split(value, divisor)
    if (bucket := _only_quotient(rest, divisor)) is not None:
        return rest - divisor * bucket
    if factored := _common_factor(rest, divisor):
        factor, scaled, small = factored
        return modulo(scaled, _split(divisor, factor)[0]) * factor + small
    inner = rest.atom if isinstance(rest, e.Expr) else None
    if isinstance(inner, e.Binary) and inner.op == "%" and _split(inner.right, divisor)[1] == 0:
        return modulo(inner.left, divisor)
    return e.Binary("%", rest, divisor, 0, max(0, e.bounds(divisor)[1] - 1)).expr


def ceil_div(value: e.Dim, divisor: e.Dim) -> e.Dim:
    return floor_div(value + divisor - 1, divisor)


def minimum(a: e.Dim, b: e.Dim) -> e.Dim:
    if e.provably_less(a, b + 1):
        return a
    if e.provably_less(b, a + 1):
        return b
    (a_low, a_high), (b_low, b_high) = e.bounds(a), e.bounds(b)
    return e.Binary("min", a, b, min(a_low, b_low), min(a_high, b_high)).expr


def maximum(a: e.Dim, b: e.Dim) -> e.Dim:
    if e.provably_less(b, a + 1):
        return a
    if e.provably_less(a, b + 1):
        return b
    (a_low, a_high), (b_low, b_high) = e.bounds(a), e.bounds(b)
    return e.Binary("max", a, b, max(a_low, b_low), max(a_high, b_high)).expr


@remembered
def recombine(value: e.Dim) -> e.Dim:
    """Join the digits of a split index again: (i // 8)*8 + i % 8 is i."""
    while isinstance(value, e.Expr):
        joined = next(filter(lambda result: result is not None, _joins(value)), None)
        if joined is None:
            break
        value = joined
    return value


def _joins(value: e.Expr) -> list[e.Dim | None]:
    remainders = [
        (atom, e.polynomial([(monomial[:k] + monomial[k + 1 :], coefficient)]))
        for monomial, coefficient in value.terms.items()
        for k, atom in enumerate(monomial)
        if isinstance(atom, e.Binary) and atom.op == "%"
    ]
    return [_join(value, atom, scale, [other.right for other, _ in remainders]) for atom, scale in remainders]


def _join(value: e.Expr, digit: e.Binary, scale: e.Dim, moduli: list[e.Dim]) -> e.Dim | None:
    """`value` with the term `scale * digit` and the digit above it made one, if that digit is there."""
    for above, modulus in itertools.product(_quotients(digit.left, digit.right), (None, *moduli)):
        upper = (above if modulus is None else modulo(above, modulus)) * digit.right * scale
        if isinstance(upper, e.Expr) and all(value.terms.get(m) == c for m, c in upper.terms.items()):
            both = digit.left if modulus is None else modulo(digit.left, digit.right * modulus)
            joined = value - upper + (both - digit.expr) * scale
            if divisions(joined) < divisions(value):
                return joined
    return None


def _quotients(value: e.Dim, divisor: e.Dim) -> list[e.Dim]:
    """The ways to write value // divisor: (x // a + y) // b is (x + a*y) // (a*b) too."""
    inner = (monomial[0] for monomial, coefficient in e.terms_of(value) if coefficient == len(monomial) == 1)
    merged = [
        floor_div(atom.left + (value - atom.expr) * atom.right, atom.right * divisor)
        for atom in inner
        if isinstance(atom, e.Binary) and atom.op == "//" and value != atom.expr
    ]
    return [floor_div(value, divisor), *merged]


def divisions(value: e.Dim) -> int:
    """How many operations beyond sums and products the expression takes."""
    atoms = (atom for monomial, _ in e.terms_of(value) for atom in monomial if isinstance(atom, e.Binary))
    return sum(1 + divisions(atom.left) for atom in atoms)


def _down(bound: float, divisor: float) -> float:
    return bound if math.isinf(bound) else bound // divisor


def _split(value: e.Dim, divisor: e.Dim) -> tuple[e.Dim, e.Dim]:
    """`whole` and `rest` with value == whole*divisor + rest, where `whole` takes the terms that divide exactly."""
    if value == divisor:
        return 1, 0
    divisor_terms = e.terms_of(divisor)
    if len(divisor_terms) != 1:
        return 0, value
    factors, scale = divisor_terms[0]
    whole, rest = [], []
    for monomial, coefficient in e.terms_of(value):
        remaining = _without(monomial, factors)
        if remaining is not None and (coefficient % scale == 0 or not monomial):
            whole.append((remaining, coefficient // scale))
            rest.append((monomial, coefficient % scale))
        else:
            rest.append((monomial, coefficient))
    return e.polynomial(whole), e.polynomial(rest)


def _without(monomial: e.Monomial, factors: e.Monomial) -> e.Monomial | None:
    remaining = list(monomial)
    for factor in factors:
        if factor not in remaining:
            return None
        remaining.remove(factor)
    return tuple(remaining)


def _only_quotient(value: e.Dim, divisor: e.Dim) -> int | None:
    """value // divisor, if it is the same over the whole range."""
    low, high = e.bounds(value)
    if isinstance(divisor, int) and math.isfinite(low) and _down(low, divisor) == _down(high, divisor):
        return int(low // divisor)
    return 0 if low >= 0 and e.provably_less(value, divisor) else None


def _common_factor(value: e.Dim, divisor: e.Dim) -> tuple[int, e.Dim, e.Dim] | None:
    """A factor g of the divisor with value == g*scaled + small and 0 <= small < g: (g, scaled, small)."""
    if not isinstance(value, e.Expr) or len(divisor_terms := e.terms_of(divisor)) != 1:
        return None
    for factor in sorted({math.gcd(c, divisor_terms[0][1]) for c in value.terms.values()} - {1}, reverse=True):
        scaled, small = _split(value, factor)
        if e.bounds(small)[0] >= 0 and e.provably_less(small, factor) and factor != divisor:
            return factor, scaled, small
    return None
