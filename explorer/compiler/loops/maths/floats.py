"""The parts of an f32 or f64, sums that lose nothing, and polynomials."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from explorer.base.dtypes import DType
from explorer.compiler.loops.ir import Operand, Value
from explorer.compiler.loops.maths.notation import bitcast, bits_of, constant, fma


class Format(NamedTuple):
    fraction: int  # bits
    bias: int
    least_normal: float

    @property
    def rounder(self) -> float:
        """Adding this rounds a small number to an integer, and leaves that integer in the last bits of the sum."""
        return 1.5 * 2.0**self.fraction


@cache
def _format(dtype: DType) -> Format:
    info = dtype.limits
    return Format(int(info.nmant), int(info.maxexp) - 1, float(info.tiny))


def format_of(x: Value) -> Format:
    return _format(x.dtype)


def from_exponent_field(field: Value, dtype: DType) -> Value:
    """The power of two whose biased exponent is in the last bits of this integer."""
    return bitcast(field << _format(dtype).fraction, dtype)


def split(x: Value, least: float) -> tuple[Value, Value]:
    """m and the integer k with x = m 2^k, for a positive normal x. m lies from `least` to twice that."""
    fraction, start = format_of(x).fraction, bits_of(constant(least, x))
    distance = bits_of(x) - start
    return bitcast((distance & ((1 << fraction) - 1)) + start, x.dtype), distance >> fraction


def fast_two_sum(large: Operand, small: Value) -> tuple[Value, Value]:
    """The rounded sum and what the rounding lost, where the first term is zero or the larger."""
    total = large + small
    return total, (large - total) + small


def two_sum(x: Value, y: Value) -> tuple[Value, Value]:
    total = x + y
    from_y = total - x
    return total, (x - (total - from_y)) + (y - from_y)


def two_product(x: Value, y: Operand) -> tuple[Value, Value]:
    product = x * y
    return product, fma(x, y, -product)


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """The coefficients start at the lowest power.

    Horner's rule is one chain of steps, on which the processor waits. So the higher terms of a long polynomial, whose
    rounding hardly shows, go in pairs with steps of x^2.
    """
    count = len(coefficients)
    if count < 8:
        return _horner(x, [*coefficients[:-1], constant(coefficients[-1], x)])
    alone = 2 - count % 2
    pairs = [fma(x, coefficients[k + 1], coefficients[k]) for k in range(alone, count, 2)]
    return _horner(x, [*coefficients[:alone], _horner(x * x, pairs)])


def _horner(x: Value, terms: Sequence[Operand]) -> Value:
    total = terms[-1]
    assert isinstance(total, Value)
    for term in reversed(terms[:-1]):
        total = fma(total, x, term)
    return total
