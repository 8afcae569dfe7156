"""Between coordinates and positions in row-major order."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence

from explorer.base.symbolic.expr import Binary, Dim, Expr, floor_div, modulo, polynomial, remembered, terms_of

Index = tuple[Dim, ...]


def product(dims: Iterable[Dim]) -> Dim:
    total: Dim = 1
    for dim in dims:
        total = total * dim
    return total


def linearise(index: Sequence[Dim], dims: Sequence[Dim]) -> Dim:
    position: Dim = 0
    for coordinate, dim in zip(index, dims, strict=True):
        position = position * dim + coordinate
    return recombine(position)


def delinearise(position: Dim, dims: Sequence[Dim]) -> Index:
    """The coordinates of a position that lies inside the array."""
    if 0 in dims:
        return (0,) * len(dims)
    first = next((d for d, dim in enumerate(dims) if dim != 1), len(dims))
    coordinates: list[Dim] = [0] * len(dims)
    stride: Dim = 1
    for d in reversed(range(first, len(dims))):
        quotient = floor_div(position, stride)
        coordinates[d] = quotient if d == first else modulo(quotient, dims[d])
        stride = stride * dims[d]
    return tuple(coordinates)


def reshape_index(index: Sequence[Dim], dims: Sequence[Dim], new_dims: Sequence[Dim]) -> Index:
    """The same element's coordinates in another shape. Runs of dimensions with equal products are mapped alone."""
    result: list[Dim] = []
    start = 0
    for end in range(1, len(dims) + 1):
        size, first = product(dims[start:end]), len(result)
        last = next((k for k in range(first + 1, len(new_dims) + 1) if product(new_dims[first:k]) == size), None)
        if last is not None:
            result += delinearise(linearise(index[start:end], dims[start:end]), new_dims[first:last])
            start = end
    return (*result, *delinearise(linearise(index[start:], dims[start:]), new_dims[len(result) :]))


@remembered
def recombine(value: Dim) -> Dim:
    """Join the digits of a split index again: (i // 8)*8 + i % 8 is i."""
    while isinstance(value, Expr) and (joined := next(_joins(value), None)) is not None:
        value = joined
    return value


def _joins(value: Expr) -> Iterator[Dim]:
    """`value` with the term `scale * digit` and the digit above it made one, wherever that digit is there."""
    remainders = [
        (atom, polynomial([(monomial[:k] + monomial[k + 1 :], coefficient)]))
        for monomial, coefficient in value.terms.items()
        for k, atom in enumerate(monomial)
        if isinstance(atom, Binary) and atom.op == "%"
    ]
    moduli = [None, *(digit.right for digit, _ in remainders)]
    for digit, scale in remainders:
        for above, modulus in itertools.product(_quotients(digit.left, digit.right), moduli):
            upper = (above if modulus is None else modulo(above, modulus)) * digit.right * scale
            if isinstance(upper, Expr) and all(value.terms.get(m) == c for m, c in upper.terms.items()):
                both = digit.left if modulus is None else modulo(digit.left, digit.right * modulus)
                joined = value - upper + (both - digit.expr) * scale
                if divisions(joined) < divisions(value):
                    yield joined


def _quotients(value: Dim, divisor: Dim) -> list[Dim]:
    """The ways to write value // divisor: (x // a + y) // b is (x + a*y) // (a*b) too."""
    inner = (monomial[0] for monomial, coefficient in terms_of(value) if coefficient == len(monomial) == 1)
    merged = [
        floor_div(atom.left + (value - atom.expr) * atom.right, atom.right * divisor)
        for atom in inner
        if isinstance(atom, Binary) and atom.op == "//" and value != atom.expr
    ]
    return [floor_div(value, divisor), *merged]


def divisions(value: Dim) -> int:
    """How many operations beyond sums and products the expression takes."""
    atoms = (atom for monomial, _ in terms_of(value) for atom in monomial if isinstance(atom, Binary))
    return sum(1 + divisions(atom.left) for atom in atoms)
