"""Powers, roots and remainders."""

from __future__ import annotations

import math
from collections.abc import Callable

from explorer.base.dtypes import F32, F64
from explorer.compiler.loops.ir import Value
from explorer.compiler.loops.maths import floats
from explorer.compiler.loops.maths.coefficients import CBRT, EXP_SHORT, LN2, LOG_RATIO_LONG, LOG_RATIO_SHORT, TWO_THIRDS
from explorer.compiler.loops.maths.exponentials import exp_of_sum
from explorer.compiler.loops.maths.logarithms import mantissa_and_exponent
from explorer.compiler.loops.maths.notation import (
    at_least,
    at_most,
    bitcast,
    bits_of,
    builder_of,
    constant,
    convert,
    copysign,
    equal,
    fma,
    is_finite,
    is_infinite,
    prim,
    sqrt,
    where,
)

_LARGEST_MULTIPLIED = 64  # exponent

# Their roundings add up to 2 ulp at most, and no step overflows unless the result does.
_SHORT_POWERS: dict[float, Callable[[Value], Value]] = {
    0: lambda x: constant(1, x),
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    -1: lambda x: 1 / x,
    -2: lambda x: 1 / x / x,
    0.25: lambda x: sqrt(sqrt(x)),
    0.5: sqrt,
    1.5: lambda x: x * sqrt(x),
    -0.5: lambda x: prim("rsqrt", x),
    -1.5: lambda x: 1 / sqrt(x) / x,
}


def constant_power(x: Value, y: float) -> Value | None:
    """By roots and products, where those are as exact as `power` and give its zeros, infinities and NaN."""
    if y not in _SHORT_POWERS and not (x.dtype is F32 and abs(y) <= _LARGEST_MULTIPLIED and (4 * y).is_integer()):
        return None
    if not y.is_integer():
        x = where(equal(x, -math.inf), math.inf, x + 0)
    return _SHORT_POWERS[y](x) if y in _SHORT_POWERS else convert(_multiplied(convert(x, F64), y), F32)


def _multiplied(x: Value, y: float) -> Value:
    """One factor for each binary digit of the exponent."""
    count = abs(y)
    while not count.is_integer():
        x, count = sqrt(x), 2 * count
    result = x
    for digit in f"{int(count):b}"[1:]:
        result = result * result * x if digit == "1" else result * result
    return result if y > 0 else 1 / result


def _single_power(size: Value, y: Value) -> Value:
    """In f64, which has the digits to spare that the exponential eats."""
    m, k = (convert(part, F64) for part in mantissa_and_exponent(size))
    s = (m - 1) / (m + 1)
    log2 = fma(s, floats.polynomial(s * s, [c / math.log(2) for c in (2, *LOG_RATIO_SHORT[F64])]), k)
    exponent = at_least(at_most(log2 * convert(y, F64), 200), -200)
    rounder = floats.format_of(m).rounder + floats.format_of(m).bias
    rounded = exponent + rounder
    near_one = floats.polynomial(exponent - (rounded - rounder), (1, *EXP_SHORT[F64]))
    return convert(near_one * floats.from_exponent_field(bits_of(rounded), F64), F32)


def _long_log(m: Value, k: Value) -> tuple[Value, Value]:
    """log m + k ln 2 as a sum of two floats, to about 64 bits."""
    f = m - 1
    divisor, divisor_low = floats.fast_two_sum(2, f)
    s = f / divisor
    s_low = fma(-s, divisor_low, fma(-s, divisor, f)) / divisor
    z, z_low = floats.two_product(s, s)
    cube, cube_low = floats.two_product(z, s)
    two_thirds, two_thirds_low = TWO_THIRDS[F64]
    term, term_low = floats.two_product(cube, two_thirds)
    term_low = fma(fma(z_low, s, cube_low), two_thirds, fma(cube, two_thirds_low, term_low))
    rest = fma(s_low + s_low, fma(z, z, z) + 1, term_low)
    rest = fma(cube * z, floats.polynomial(z, LOG_RATIO_LONG[F64]), rest)
    near, near_low = floats.fast_two_sum(s + s, term)
    whole, whole_low = floats.two_product(k, LN2[F64][0])
    total, total_low = floats.fast_two_sum(whole, near)
    return floats.fast_two_sum(total, (near_low + rest) + (fma(k, LN2[F64][1], whole_low) + total_low))


def _double_power(size: Value, y: Value) -> Value:
    m, k = mantissa_and_exponent(size)
    log, log_low = _long_log(m, k)
    exponent, low = floats.two_product(where(is_finite(k), log, k), y)
    return exp_of_sum(at_most(exponent, 711), where(abs(exponent) < 1000, fma(log_low, y, low), 0))


def power(x: Value, y: Value) -> Value:
    size = abs(x)
    result = (_single_power if x.dtype is F32 else _double_power)(size, y)
    result = where(equal(y, 0) | equal(x, 1) | (equal(size, 1) & is_infinite(y)), 1, result)
    is_whole, half = equal(prim("trunc", y), y), y * 0.5
    result = where(is_whole & ~equal(prim("trunc", half), half), copysign(result, x), result)
    return where((x < 0) & (x > -math.inf) & ~is_whole, math.nan, result)


def cbrt(x: Value) -> Value:
    m, k = mantissa_and_exponent(abs(x))
    rounder = floats.format_of(x).rounder + floats.format_of(x).bias
    third = fma(k, 1 / 3, rounder)
    m = m * floats.from_exponent_field(bits_of(fma(third - rounder, -3, k) + rounder), x.dtype)
    root = floats.polynomial(m, CBRT[x.dtype])
    for _ in range(2 if x.dtype is F32 else 3):  # Newton's steps, each of which doubles the digits
        square = root * root
        root = root - fma(square, root, -m) / (square * 3)
    return where(is_finite(k), copysign(root * floats.from_exponent_field(bits_of(third), x.dtype), x), x)


def hypot(x: Value, y: Value) -> Value:
    """An infinity wins over a NaN."""
    bias, size = floats.format_of(x).bias, abs(x) + abs(y)
    safe, far = 2.0 ** (bias // 3), 2.0 ** (bias * 3 // 4)
    scale = where(size > safe, 1 / far, where(size < 1 / safe, far, constant(1, x)))
    a, b = x * scale, y * scale
    return where(is_infinite(x) | is_infinite(y), math.inf, sqrt(fma(a, a, b * b)) / scale)


def fmod(x: Value, y: Value) -> Value:
    """Long division, with digits that just fit a float. One step does for quotients below 2^21."""
    b, fraction, divisor = builder_of(x), floats.format_of(x).fraction, abs(y)
    mantissa, _ = floats.split(where(divisor < 1, divisor * 2.0**fraction, divisor), 1)

    def step(carried: list[Value]) -> list[Value]:
        (rest,) = carried
        leading = bitcast(bits_of(rest) & bits_of(constant(math.inf, x)), x.dtype)
        multiple = at_least(leading * 2.0 ** (1 - fraction) * mantissa, divisor)
        less = fma(-prim("trunc", rest / multiple), multiple, rest)
        # The quotient may have been rounded up to the next integer.
        return [where(rest >= divisor, where(less < 0, less + multiple, less), rest)]

    start = where(is_finite(x) & (divisor > 0), abs(x), math.nan)
    return copysign(b.repeat([start], lambda carried: b.any(carried[0] >= divisor), step)[0], x)
