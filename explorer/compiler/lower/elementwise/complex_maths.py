"""Transcendental functions of complex numbers, from those of real ones.

The inverse functions and tanh use Kahan's formulas, in which the sign of a zero picks the side of each cut.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from explorer.base.dtypes import F64, DType
from explorer.compiler.loops.ir import Value
from explorer.compiler.loops.maths.notation import (
    constant,
    convert,
    copysign,
    equal,
    fma,
    is_finite,
    is_infinite,
    is_nan,
    prim,
    sqrt,
    where,
)
from explorer.compiler.lower.elements import Complex, Element
from explorer.compiler.lower.elementwise.complex_arithmetic import (
    add,
    direction_of_infinity,
    divide,
    has_infinity,
    is_zero,
    modulus,
    multiply,
    negate,
    one,
    pick,
    root,
    scaled,
)


def _times_i(z: Complex) -> Complex:
    return Complex(-z.imag, z.real)


def _over_i(z: Complex) -> Complex:
    return Complex(z.imag, -z.real)


def _near_overflow(x: Value) -> Value:
    """Whether e^x is close to the largest float, or beyond."""
    return x > math.log(x.dtype.limits.max) - 1


def _grown(z: Complex, power: Value, share: float = 1) -> Complex:
    """z e^power times `share`, where the exponential alone may overflow. A part that is zero stays so."""
    is_large = _near_overflow(power)
    factor = prim("exp", where(is_large, power * 0.25, power))
    again = where(is_large, factor, 1)
    real, imag = (where(equal(part, 0), part, part * (factor * share) * again * again * again) for part in z)
    return Complex(where(equal(power, math.inf) & is_nan(real), math.inf, real), imag)


def _on_circle(angle: Value) -> Complex:
    return Complex(prim("cos", angle), prim("sin", angle))


def _exp(z: Complex) -> Complex:
    return pick(equal(z.real, -math.inf) & ~is_finite(z.imag), (0, 0), _grown(_on_circle(z.imag), z.real))


def _expm1(z: Complex) -> Complex:
    whole, half_sine = _exp(z), prim("sin", z.imag * 0.5)
    near_zero = fma(prim("expm1", z.real), prim("cos", z.imag), half_sine * half_sine * -2)
    return Complex(where(abs(z.real) < 1, near_zero, whole.real - 1), whole.imag)


def _log(z: Complex, less_one: Complex | None = None) -> Complex:
    """`less_one` is z - 1, for a caller who has it more exactly than z."""
    x, y = abs(z.real), abs(z.imag)
    large, small = pick((x < y) | equal(y, math.inf), (y, x), Complex(x, y))
    ratio = where(equal(small, 0) | equal(large, math.inf), 0, small / large)
    near_one = (large > 0.5) & (large < 2)
    excess = fma(small, small, fma(large, large, -1))  # |z|^2 - 1
    if less_one is not None:
        excess = fma(y, y, fma(less_one.real, less_one.real, less_one.real * 2))
    rest = prim("log1p", where(near_one, excess, ratio * ratio))
    return Complex(fma(rest, 0.5, where(near_one, 0, prim("log", large))), prim("atan2", z.imag, z.real))


def _logistic(z: Complex) -> Complex:
    is_left = z.real < 0
    x, y = pick(is_left, z, negate(z))
    small, half_cosine = _exp(Complex(x, y)), prim("cos", y * 0.5)
    near_pole = fma(prim("expm1", x), prim("cos", y), half_cosine * half_cosine * 2)
    divisor = Complex(where(small.real < -0.5, near_pole, small.real + 1), small.imag)
    return divide(pick(is_left, small, one(z)), divisor)


def _converted(z: Complex, part: DType) -> Complex:
    return Complex(convert(z.real, part), convert(z.imag, part))


def _power(base: Complex, exponent: Complex) -> Complex:
    """In f64, since the exponential magnifies the error of the logarithm."""
    (size, angle), (c, d) = _log(_converted(base, F64)), _converted(exponent, F64)
    power = _exp(Complex(fma(c, size, -d * angle), fma(c, angle, where(equal(d, 0), 0, d * size))))
    is_one = is_zero(exponent) | (equal(base.real, 1) & equal(base.imag, 0))
    return pick(is_one, (1, 0), _converted(power, base.real.dtype))


def _hyperbolic(z: Complex, first: str, second: str) -> Complex:
    """first(x) cos y + i second(x) sin y, where those are sinh and cosh in either order."""
    is_large = _near_overflow(abs(z.real))
    signs = {"sinh": copysign(1, z.real), "cosh": constant(1, z.real)}
    parts = []
    for name, circular in zip((first, second), _on_circle(z.imag)):
        factor = where(is_large, signs[name], prim(name, z.real))
        product = where(equal(factor, 0) & is_nan(circular), factor, factor * circular)
        parts.append(where(equal(circular, 0) & is_nan(factor), circular, product))
    return pick(is_large, _grown(Complex(*parts), abs(z.real), 0.5), Complex(*parts))


def _sinh(z: Complex) -> Complex:
    return _hyperbolic(z, "sinh", "cosh")


def _cosh(z: Complex) -> Complex:
    return _hyperbolic(z, "cosh", "sinh")


def _tanh(z: Complex) -> Complex:
    tangent, sinh = prim("tan", z.imag), prim("sinh", z.real)
    secant_squared = fma(tangent, tangent, 1)
    divisor = fma(secant_squared * sinh, sinh, 1)
    near = Complex(secant_squared * sqrt(fma(sinh, sinh, 1)) * sinh / divisor, tangent / divisor)
    fading = where(is_infinite(z.real), 0, tangent * 4 / secant_squared * prim("exp", abs(z.real) * -2))
    result = pick((abs(z.real) > z.real.dtype.bits / 3) & ~is_nan(fading), (copysign(1, z.real), fading), near)
    return Complex(*(where(equal(given, 0), given, part) for given, part in zip(z, result)))


def _arcs(z: Complex) -> tuple[Value, Value, Value]:
    """The real parts of asin z and acos z, and the imaginary part of asin z, which is minus that of acos z."""
    # Far out, the angles depend on the direction alone, and the rest grows as the logarithm of the size.
    largest = float(z.real.dtype.limits.max)
    is_huge, is_endless = abs(z.real) + abs(z.imag) > largest / 4, has_infinity(z)
    x, y = pick(is_endless, scaled(direction_of_infinity(z), largest / 4), pick(is_huge, scaled(z, 0.25), z))
    taken_out = where(is_endless, math.inf, where(is_huge, math.log(4), constant(0, x)))
    below, above = root(Complex(1 - x, -y)), root(Complex(1 + x, y))
    height = prim("asinh", abs(below.real * above.imag - below.imag * above.real)) + taken_out
    angles = prim("atan2", x, multiply(below, above).real), prim("atan2", below.real, above.real) * 2
    asin, acos = pick(is_nan(z.real) | is_nan(z.imag), (math.nan, math.nan), Complex(*angles))
    asin, acos = pick(equal(z.real, 0), (z.real, math.pi / 2), Complex(asin, acos))
    return asin, acos, copysign(height, y)


def _asin(z: Complex) -> Complex:
    real, _, imag = _arcs(z)
    return Complex(real, imag)


def _acos(z: Complex) -> Complex:
    _, real, imag = _arcs(z)
    return Complex(real, -imag)


def _acosh(z: Complex) -> Complex:
    _, angle, height = _arcs(z)
    return Complex(abs(height), copysign(angle, z.imag))


def _atanh(z: Complex) -> Complex:
    info = z.real.dtype.limits
    x, y = abs(z.real), z.imag
    distance = modulus(Complex(1 - x, y))  # to the pole at 1
    at_pole = (math.log(2) - prim("log", distance)) * 0.5
    real = where(distance < float(info.eps), at_pole, prim("log1p", x / distance * 4 / distance) * 0.25)
    imag = prim("atan2", y + y, fma(-y, y, (1 - x) * (1 + x))) * 0.5
    half = modulus(scaled(z, 0.5))
    far = where(has_infinity(z), 0, x * 0.25 / half / half), where(is_nan(y), y, copysign(math.pi / 2, y))
    real, imag = pick(distance > 4 / float(info.eps), far, Complex(real, imag))
    return Complex(copysign(where(equal(x, 0), 0, real), z.real), imag)


def _side(a: Value, b: Value, c: Value, d: Value, usual: Value) -> Value:
    """Has the sign of ab + cd, even if both products underflow or overflow. Where they tie, it is `usual`."""
    lead = sqrt(abs(a)) * sqrt(abs(b)) - sqrt(abs(c)) * sqrt(abs(d))
    return where(abs(lead) > 0, where(lead > 0, a * b, c * d), usual)


def _atan2(y: Complex, x: Complex) -> Complex:
    """-i log((x + iy) / sqrt(x^2 + y^2)), which does not change when both are scaled to about 1."""
    part, x, y = x.real.dtype, _converted(x, F64), _converted(y, F64)
    size = prim("max", prim("max", abs(x.real), abs(x.imag)), prim("max", abs(y.real), abs(y.imag)))
    u, v = (Complex(z.real / size, z.imag / size) for z in (x, y))
    square = add(multiply(u, u), multiply(v, v))
    # Scaled, the part that picks the side of the root's cut may underflow.
    side = where(equal(square.imag, 0), copysign(0, _side(*x, *y, x.real * x.imag + y.real * y.imag)), square.imag)
    angle = _over_i(_log(divide(add(u, _times_i(v)), root(Complex(square.real, side)))))
    # The logarithm of nearly 1 or -1 has lost the digits of the small angle. The arctangent keeps them.
    small = _over_i(_atanh(_times_i(divide(y, x))))
    half_turn = copysign(
        math.pi, where(equal(small.real, 0), _side(x.real, y.real, x.imag, y.imag, small.real), small.real)
    )
    angle = pick(abs(angle.real) > 3, (small.real - half_turn, small.imag), angle)
    return _converted(pick(modulus(angle) < 1, small, angle), part)


OPS: dict[str, Callable[..., Element]] = {
    "exponential": _exp,
    "exponential-minus-one": _expm1,
    "log": _log,
    "log-plus-one": lambda z: _log(Complex(z.real + 1, z.imag), z),
    "logistic": _logistic,
    "power": _power,
    "sinh": _sinh,
    "cosh": _cosh,
    "tanh": _tanh,
    "sine": lambda z: _over_i(_sinh(_times_i(z))),
    "cosine": lambda z: _cosh(_times_i(z)),
    "tan": lambda z: _over_i(_tanh(_times_i(z))),
    "asin": _asin,
    "acos": _acos,
    "asinh": lambda z: _over_i(_asin(_times_i(z))),
    "acosh": _acosh,
    "atanh": _atanh,
    "atan2": _atan2,
}
