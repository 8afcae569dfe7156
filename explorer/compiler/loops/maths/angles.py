"""An angle as whole quarter turns and a small rest, exactly enough for any float."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from explorer.base.dtypes import F32, F64, S32
from explorer.compiler.loops.ir import Value
from explorer.compiler.loops.maths.coefficients import HALF_PI, TWO_OVER_PI
from explorer.compiler.loops.maths.floats import fast_two_sum, format_of, from_exponent_field, two_product, two_sum
from explorer.compiler.loops.maths.notation import bits_of, builder_of, constant, convert, fma, prim, rarely

_DIGIT_BITS = 48
_DIGITS_USED = 5  # 53 bits of the angle, 61 that may cancel, 56 for the rest, and up to a digit of misalignment
_THREE_TERMS_DO_UP_TO = {F32: 2.0**17, F64: 2.0**30}


class Angle(NamedTuple):
    """quarters * pi/2 + high + low. Only the last two bits of the integer `quarters` count."""

    quarters: Value
    high: Value
    low: Value


def reduced(x: Value) -> Angle:
    """Of the size of x: the functions put its sign back."""
    size, rounder = abs(x), format_of(x).rounder
    first, second, third = HALF_PI[x.dtype]
    rounded = fma(size, 2 / math.pi, rounder)
    n = rounded - rounder
    rough = fma(n, -first, size)  # exact
    high = rough - n * second
    usual = [bits_of(rounded), high, fma(n, -third, fma(n, -second, rough - high))]
    return Angle(*rarely(size > _THREE_TERMS_DO_UP_TO[x.dtype], lambda: _of_huge(size), usual))


def _of_huge(size: Value) -> Angle:
    """Payne and Hanek's method: multiply by just those digits of 2/pi that do not give whole turns."""
    b, x = builder_of(size), convert(size, F64)
    fraction, bias, _ = format_of(x)
    exponent = convert(bits_of(x) >> fraction, S32) - bias
    skipped = prim("max", exponent - (fraction + 2), 0) / _DIGIT_BITS
    scaled = x * from_exponent_field(convert(bias - skipped * _DIGIT_BITS, bits_of(x).dtype), F64)
    digits, zero = b.table(np.array(TWO_OVER_PI, np.float64), F64), constant(0, x)
    with b.loop("digit", _DIGITS_USED, carry=[scaled, zero, zero, zero]) as loop:
        scaled, quarters, high, low = loop.carried
        scaled = scaled * 2.0**-_DIGIT_BITS
        for term in two_product(scaled, b.load(digits, skipped + b.index(loop.index, S32))):
            total, lost = two_sum(high, fma(prim("roundeven", term * 0.25), -4, term))
            whole = prim("roundeven", total)
            quarters, (high, low) = quarters + whole, two_sum(total - whole, low + lost)
        loop.yields = [scaled, quarters, high, low]
    _, quarters, high, low = loop.results
    first, second, _ = HALF_PI[F64]
    rest, lost = two_product(high, first)
    high, low = fast_two_sum(rest, fma(low, first, fma(high, second, lost)))
    if size.dtype is F32:
        low = convert(high - convert(convert(high, F32), F64), F32)
    return Angle(bits_of(convert(quarters, size.dtype) + format_of(size).rounder), convert(high, size.dtype), low)
