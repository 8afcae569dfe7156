"""The circular functions and their inverses."""

from __future__ import annotations

import math

from explorer.compiler.loops.ir import Value
from explorer.compiler.loops.maths.angles import Angle
from explorer.compiler.loops.maths.coefficients import ASIN, ATAN, COS, HALF_PI, SIN
from explorer.compiler.loops.maths.floats import fast_two_sum, polynomial, two_product
from explorer.compiler.loops.maths.notation import bitcast, bits_of, constant, copysign, equal, fma, is_nan, sqrt, where


def _sine_tail(r: Value, low: Value) -> Value:
    """sin(r + low) - r."""
    z = r * r
    return fma(z * r, polynomial(z, SIN[r.dtype]), low)


def _sine(quarters: Value, r: Value, low: Value) -> Value:
    z = r * r
    cosine = 1 + fma(z, polynomial(z, (-0.5, *COS[r.dtype])), -r * low)
    result = where(equal(quarters & 1, 0), r + _sine_tail(r, low), cosine)
    return _times_sign(result, quarters << (r.dtype.bits - 2))


def _times_sign(x: Value, bits: Value) -> Value:
    """x, negated where the top one of the bits is set."""
    return bitcast(bits_of(x) ^ (bits & (1 << x.dtype.bits - 1)), x.dtype)


def sin(x: Value, angle: Angle) -> Value:
    return _times_sign(_sine(*angle), bits_of(x))


def cos(x: Value, angle: Angle) -> Value:
    return _sine(angle.quarters + 1, angle.high, angle.low)


def tan(x: Value, angle: Angle) -> Value:
    """The quotient of sine and cosine, each a sum of two floats."""
    quarters, r, low = angle
    z, z_low = two_product(r, r)
    sine = fast_two_sum(r, _sine_tail(r, fma(z * -0.5, low, low)))
    rough, lost = fast_two_sum(1, z * -0.5)
    cosine = fast_two_sum(rough, fma(z * z, polynomial(z, COS[x.dtype]), fma(z_low, -0.5, fma(-r, low, lost))))
    is_even = equal(quarters & 1, 0)
    top, top_low = (where(is_even, s, -c) for s, c in zip(sine, cosine))
    bottom, bottom_low = (where(is_even, c, s) for s, c in zip(sine, cosine))
    inverse = 1 / bottom
    quotient = top * inverse
    remainder = fma(-quotient, bottom_low, fma(-quotient, bottom, top) + top_low)
    return _times_sign(fma(remainder, inverse, quotient), bits_of(x))


def _from_quarters(quarters: Value, sign: Value, high: Value, tail: Value) -> Value:
    """quarters * pi/2 + sign * (high + tail), where the products are exact."""
    first, second, _ = HALF_PI[high.dtype]
    total, lost = fast_two_sum(quarters * first, sign * high)
    return total + fma(sign, tail, fma(quarters, second, lost))


def _arcsine(x: Value) -> tuple[Value, Value, Value]:
    """Whether |x| > 1/2, and as a sum of two floats asin |x| or, if so, half of acos |x|."""
    is_outer = abs(x) > 0.5
    z = where(is_outer, fma(abs(x), -0.5, 0.5), x * x)
    s = where(is_outer, sqrt(z), abs(x))
    return is_outer, s, s * z * polynomial(z, ASIN[x.dtype])


def asin(x: Value) -> Value:
    is_outer, *arc = _arcsine(x)
    one = constant(1, x)
    return copysign(_from_quarters(where(is_outer, one, 0), where(is_outer, -2, one), *arc), x)


def acos(x: Value) -> Value:
    is_outer, *arc = _arcsine(x)
    sign = copysign(1, x)
    return _from_quarters(where(is_outer, 1 - sign, 1), where(is_outer, sign + sign, -sign), *arc)


def atan2(y: Value, x: Value) -> Value:
    is_steep, side = abs(y) > abs(x), copysign(1, x)
    ratio = where(is_steep, abs(x), abs(y)) / where(is_steep, abs(y), abs(x))
    # Two zeros count as flat, and two infinities as a diagonal.
    ratio = where(equal(abs(x), abs(y)) & is_nan(ratio), where(equal(x, 0), 0, constant(1, x)), ratio)
    z = ratio * ratio
    tail = ratio * z * polynomial(z, ATAN[x.dtype])
    angle = _from_quarters(where(is_steep, 1, 1 - side), where(is_steep, -side, side), ratio, tail)
    diagonal = where(x < 0, 3 * math.pi / 4, constant(math.pi / 4, x))  # the polynomial may miss it by an ulp
    return copysign(where(equal(ratio, 1), diagonal, angle), y)
