"""Integer expressions in one canonical form, a polynomial over atoms, so that equal sums compare equal.

An expression that is constant is a plain int, and static shapes never pay for symbols. Divisors are positive.
Division rounds down and remainders are never negative, as in Python. Both are simplified by what the ranges prove.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, Literal, TypeAlias, TypeVar, cast

Bound: TypeAlias = float  # an int, or an infinity
F = TypeVar("F", bound=Callable[..., object])
_serials = itertools.count()


class Var:
    """An unknown integer from `low` to `high`, both included. Two are equal only if they are one object.

    `below` is a bound that may itself be symbolic: the extent of the loop that the variable counts.
    """

    __slots__ = ("below", "high", "key", "low", "name", "variables")

    def __init__(self, name: str, low: Bound = 0, high: Bound = math.inf, below: Dim | None = None) -> None:
        self.name = name
        self.low = low
        self.high = high if below is None else max(low, min(high, bounds(below)[1] - 1))
        self.below = below
        self.key: tuple[Any, ...] = (0, next(_serials))
        self.variables = frozenset([self])

    @property
    def expr(self) -> Dim:
        return int(self.low) if self.low == self.high else Expr({(self,): 1}, 0)

    def __repr__(self) -> str:
        return self.name


class Binary:
    """An operation that a polynomial cannot hold. The functions below make one only after simplifying."""

    __slots__ = ("_hash", "high", "key", "left", "low", "op", "right", "variables")

    def __init__(self, op: Literal["//", "%", "min", "max"], left: Dim, right: Dim, low: Bound, high: Bound) -> None:
        self.op, self.left, self.right, self.low, self.high = op, left, right, low, high
        self.key: tuple[Any, ...] = (1, op, _sort_key(left), _sort_key(right))
        self.variables: frozenset[Var] = variables(left) | variables(right)
        self._hash = hash((op, left, right))

    @property
    def expr(self) -> Dim:
        return int(self.low) if self.low == self.high else Expr({(self,): 1}, 0)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Binary) and self._hash == other._hash and self.key == other.key)


Atom: TypeAlias = Var | Binary
Monomial: TypeAlias = tuple[Atom, ...]


class Expr:
    """A sum of monomials with coefficients, plus a constant. It is never constant itself."""

    __slots__ = ("_bounds", "_hash", "_variables", "constant", "terms")

    def __init__(self, terms: dict[Monomial, int], constant: int) -> None:
        self.terms = terms
        self.constant = constant
        self._hash: int | None = None
        self._bounds: tuple[Bound, Bound] | None = None
        self._variables: frozenset[Var] | None = None

    @property
    def atom(self) -> Atom | None:
        """The atom, if the expression is nothing more."""
        if self.constant or len(self.terms) != 1:
            return None
        ((monomial, coefficient),) = self.terms.items()
        return monomial[0] if coefficient == 1 and len(monomial) == 1 else None

    def ordered_terms(self) -> list[tuple[Monomial, int]]:
        """The terms with the oldest variables, those of the outer loops, first."""
        return sorted(self.terms.items(), key=lambda term: (_newest(term[0]), [atom.key for atom in term[0]]))

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash((frozenset(self.terms.items()), self.constant))
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expr) and self.constant == other.constant and self.terms == other.terms

    def __add__(self, other: Dim) -> Dim:
        if not isinstance(other, Expr):
            return Expr(self.terms, self.constant + other) if other else self
        terms, constant = self.terms | other.terms, self.constant + other.constant
        if len(terms) == len(self.terms) + len(other.terms):
            return Expr(terms, constant)
        return polynomial(itertools.chain(self.terms.items(), other.terms.items()), constant)

    def __mul__(self, other: Dim) -> Dim:
        if not isinstance(other, Expr):
            if other in (0, 1):
                return self if other else 0
            return Expr({monomial: c * other for monomial, c in self.terms.items()}, self.constant * other)
        pairs = itertools.product(terms_of(self), terms_of(other))
        return polynomial((tuple(sorted(a + b, key=lambda atom: atom.key)), c * d) for (a, c), (b, d) in pairs)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + other * -1

    def __rsub__(self, other: int) -> Dim:
        return self * -1 + other

    def __floordiv__(self, other: Dim) -> Dim:
        return floor_div(self, other)

    def __rfloordiv__(self, other: int) -> Dim:
        return floor_div(other, self)

    def __mod__(self, other: Dim) -> Dim:
        return modulo(self, other)

    def __rmod__(self, other: int) -> Dim:
        return modulo(other, self)

    def __repr__(self) -> str:
        return show(self)


Dim: TypeAlias = int | Expr


def polynomial(terms: Iterable[tuple[Monomial, int]], constant: int = 0) -> Dim:
    """The sum of the terms. The empty monomial stands for 1."""
    total: dict[Monomial, int] = {}
    for monomial, coefficient in terms:
        total[monomial] = total.get(monomial, 0) + coefficient
    constant += total.pop((), 0)
    total = {monomial: coefficient for monomial, coefficient in total.items() if coefficient}
    return Expr(total, constant) if total else constant


def terms_of(value: Dim) -> list[tuple[Monomial, int]]:
    """All terms, with the constant, unless it is zero, under the empty monomial."""
    if isinstance(value, Expr):
        return [*value.terms.items(), ((), value.constant)] if value.constant else list(value.terms.items())
    return [((), value)] if value else []


def variables(value: Dim) -> frozenset[Var]:
    if not isinstance(value, Expr):
        return frozenset()
    if value._variables is None:
        value._variables = frozenset().union(*(atom.variables for monomial in value.terms for atom in monomial))
    return value._variables


def bounds(value: Dim) -> tuple[Bound, Bound]:
    """The least and the greatest value, both included. They may be wider than the truth, never narrower."""
    if not isinstance(value, Expr):
        return value, value
    if value._bounds is None:
        low: Bound = value.constant
        high: Bound = value.constant
        for monomial, coefficient in value.terms.items():
            least: Bound = coefficient
            most: Bound = coefficient
            for atom in monomial:
                corners = [a * b if a and b else 0 for a in (least, most) for b in (atom.low, atom.high)]
                least, most = min(corners), max(corners)
            low, high = low + least, high + most
        value._bounds = low, high
    return value._bounds


def provably_less(left: Dim, right: Dim) -> bool:
    """Whether left < right for certain, also where the proof needs a symbolic bound such as i < n."""
    gap = left - right
    if bounds(gap)[1] < 0:
        return True
    if not isinstance(gap, Expr):
        return False
    largest: Dim = gap.constant
    for monomial, coefficient in gap.terms.items():
        grows = coefficient > 0 and all(atom.low >= 0 for atom in monomial)
        term: Dim = coefficient
        for atom in monomial:
            term = term * (_symbolic_maximum(atom) if grows else atom.expr)
        largest = largest + term
    return bounds(largest)[1] < 0


def _symbolic_maximum(atom: Atom) -> Dim:
    below = atom.below if isinstance(atom, Var) else atom.right if atom.op == "%" else None
    return atom.expr if below is None else below - 1


def remembered(function: F) -> F:
    """A kernel asks the same few questions for every element that it reads."""
    return cast(F, lru_cache(4096, typed=True)(function))


def floor_div(value: Dim, divisor: Dim) -> Dim:
    if isinstance(value, int) and isinstance(divisor, int):
        return value // divisor
    return value if divisor == 1 else _floor_div(value, divisor)


@remembered
def _floor_div(value: Dim, divisor: Dim) -> Dim:
    whole, rest = _split(value, divisor)
    if (bucket := _only_quotient(rest, divisor)) is not None:
        return whole + bucket
    if factored := _common_factor(rest, divisor):
        factor, scaled, _ = factored
        return whole + floor_div(scaled, _split(divisor, factor)[0])
    inner = rest.atom if isinstance(rest, Expr) else None
    if isinstance(inner, Binary) and inner.op == "//":
        return whole + floor_div(inner.left, inner.right * divisor)
    if isinstance(inner, Binary) and inner.op == "%":
        ratio, leftover = _split(inner.right, divisor)
        if leftover == 0:
            return whole + modulo(floor_div(inner.left, divisor), ratio)
    low, high = bounds(rest)
    least = max(1, bounds(divisor)[0])
    low = _down(low, least) if low < 0 or isinstance(divisor, int) else 0
    high = _down(high, least) if high >= 0 or isinstance(divisor, int) else -1
    return whole + Binary("//", rest, divisor, low, high).expr


@remembered
def modulo(value: Dim, divisor: Dim) -> Dim:
    if isinstance(value, int) and isinstance(divisor, int):
        return value % divisor
    _, rest = _split(value, divisor)
    if (bucket := _only_quotient(rest, divisor)) is not None:
        return rest - divisor * bucket
    if factored := _common_factor(rest, divisor):
        factor, scaled, small = factored
        return modulo(scaled, _split(divisor, factor)[0]) * factor + small
    inner = rest.atom if isinstance(rest, Expr) else None
    if isinstance(inner, Binary) and inner.op == "%" and _split(inner.right, divisor)[1] == 0:
        return modulo(inner.left, divisor)
    return Binary("%", rest, divisor, 0, max(0, bounds(divisor)[1] - 1)).expr


def ceil_div(value: Dim, divisor: Dim) -> Dim:
    return floor_div(value + divisor - 1, divisor)


def minimum(a: Dim, b: Dim) -> Dim:
    if provably_less(a, b + 1):
        return a
    if provably_less(b, a + 1):
        return b
    (a_low, a_high), (b_low, b_high) = bounds(a), bounds(b)
    return Binary("min", a, b, min(a_low, b_low), min(a_high, b_high)).expr


def maximum(a: Dim, b: Dim) -> Dim:
    if provably_less(b, a + 1):
        return a
    if provably_less(a, b + 1):
        return b
    (a_low, a_high), (b_low, b_high) = bounds(a), bounds(b)
    return Binary("max", a, b, max(a_low, b_low), max(a_high, b_high)).expr


def _down(bound: float, divisor: float) -> float:
    return bound if math.isinf(bound) else bound // divisor


def _split(value: Dim, divisor: Dim) -> tuple[Dim, Dim]:
    """`whole` and `rest` with value == whole*divisor + rest, where `whole` takes the terms that divide exactly."""
    if value == divisor:
        return 1, 0
    divisor_terms = terms_of(divisor)
    if len(divisor_terms) != 1:
        return 0, value
    factors, scale = divisor_terms[0]
    whole, rest = [], []
    for monomial, coefficient in terms_of(value):
        remaining = _without(monomial, factors)
        if remaining is not None and (coefficient % scale == 0 or not monomial):
            whole.append((remaining, coefficient // scale))
            rest.append((monomial, coefficient % scale))
        else:
            rest.append((monomial, coefficient))
    return polynomial(whole), polynomial(rest)


def _without(monomial: Monomial, factors: Monomial) -> Monomial | None:
    remaining = list(monomial)
    for factor in factors:
        if factor not in remaining:
            return None
        remaining.remove(factor)
    return tuple(remaining)


def _only_quotient(value: Dim, divisor: Dim) -> int | None:
    """value // divisor, if it is the same over the whole range."""
    low, high = bounds(value)
    if isinstance(divisor, int) and math.isfinite(low) and _down(low, divisor) == _down(high, divisor):
        return int(low // divisor)
    return 0 if low >= 0 and provably_less(value, divisor) else None


def _common_factor(value: Dim, divisor: Dim) -> tuple[int, Dim, Dim] | None:
    """A factor g of the divisor with value == g*scaled + small and 0 <= small < g: (g, scaled, small)."""
    if not isinstance(value, Expr) or len(divisor_terms := terms_of(divisor)) != 1:
        return None
    for factor in sorted({math.gcd(c, divisor_terms[0][1]) for c in value.terms.values()} - {1}, reverse=True):
        scaled, small = _split(value, factor)
        if bounds(small)[0] >= 0 and provably_less(small, factor) and factor != divisor:
            return factor, scaled, small
    return None


def show(value: Dim, name: Callable[[Var], str] = repr) -> str:
    """The expression as a person would write it."""
    if not isinstance(value, Expr):
        return str(value)

    def operand(part: Dim) -> str:
        plain = not isinstance(part, Expr) or isinstance(part.atom, Var)
        return show(part, name) if plain else f"({show(part, name)})"

    def factor(atom: Atom) -> str:
        if isinstance(atom, Var):
            return name(atom)
        if atom.op in ("min", "max"):
            return f"{atom.op}({show(atom.left, name)}, {show(atom.right, name)})"
        text = f"{operand(atom.left)} {atom.op} {operand(atom.right)}"
        return text if value.atom else f"({text})"

    terms = [*value.ordered_terms(), ((), value.constant)]
    if terms[0][1] < 0:
        terms.sort(key=lambda term: term[1] < 0)
    text = ""
    for monomial, coefficient in terms:
        if coefficient:
            scale = [str(abs(coefficient))] if abs(coefficient) != 1 or not monomial else []
            sign = (" - " if text else "-") if coefficient < 0 else (" + " if text else "")
            text += sign + "*".join([*map(factor, monomial), *scale])
    return text


def _newest(monomial: Monomial) -> int:
    return max(int(var.key[1]) for atom in monomial for var in atom.variables)


def _sort_key(value: Dim) -> tuple[Any, ...]:
    return tuple(sorted((tuple(atom.key for atom in monomial), c) for monomial, c in terms_of(value)))
