"""Arithmetic on complex numbers, and their roots. Nothing overflows on the way to a result that fits."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from explorer.compiler.loops.ir import Operand, Value
from explorer.compiler.loops.maths.notation import (
    constant,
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
from explorer.compiler.lower.elementwise.comparison import compare


def pick(condition: Value, if_true: tuple[Operand, Operand], if_false: Complex) -> Complex:
    return Complex(where(condition, if_true[0], if_false.real), where(condition, if_true[1], if_false.imag))


def one(like: Complex) -> Complex:
    return Complex(constant(1, like.real), constant(0, like.real))


def is_zero(z: Complex) -> Value:
    return equal(z.real, 0) & equal(z.imag, 0)


def has_infinity(z: Complex) -> Value:
    return is_infinite(z.real) | is_infinite(z.imag)


def direction_of_infinity(z: Complex) -> Complex:
    """Infinite parts as 1 and the others as 0, with their signs."""
    return Complex(*(copysign(where(is_infinite(part), constant(1, part), 0), part) for part in z))


def scaled(z: Complex, factor: Operand) -> Complex:
    return Complex(z.real * factor, z.imag * factor)


def add(z: Complex, w: Complex) -> Complex:
    return Complex(z.real + w.real, z.imag + w.imag)


def negate(z: Complex) -> Complex:
    return Complex(-z.real, -z.imag)


def multiply(z: Complex, w: Complex) -> Complex:
    return Complex(z.real * w.real - z.imag * w.imag, z.real * w.imag + z.imag * w.real)


def modulus(z: Complex) -> Value:
    return prim("hypot", *z)


def _into_range(z: Complex) -> Value:
    """An even power of two that takes `z` away from where sums overflow and from the subnormals."""
    info = z.real.dtype.limits
    size = abs(z.real) + abs(z.imag)
    up = where(size < float(info.tiny / info.eps), 4.0 ** (info.nmant + 1), constant(1, size))
    return where(size > float(info.max) / 4, 0.25, up)


def divide(z: Complex, w: Complex) -> Complex:
    """Smith's method, with the rules of C99 for zeros and infinities."""
    z_scale, w_scale = _into_range(z), _into_range(w)
    (a, b), (c, d) = scaled(z, z_scale), scaled(w, w_scale)
    # Turn both by a right angle where that makes the divisor's real part the larger.
    turn = abs(c) < abs(d)
    (a, b), (c, d) = pick(turn, (b, -a), Complex(a, b)), pick(turn, (d, -c), Complex(c, d))
    ratio = d / c
    divisor = fma(d, ratio, c)
    quotient = scaled(Complex(fma(b, ratio, a) / divisor, fma(-a, ratio, b) / divisor), w_scale / z_scale)

    huge_z, huge_w = has_infinity(z), has_infinity(w)
    (a, b), (c, d) = pick(huge_z, direction_of_infinity(z), z), pick(huge_w, direction_of_infinity(w), w)
    limit = scaled(multiply(Complex(a, b), Complex(c, -d)), where(huge_z, math.inf, constant(0, a)))
    limit = pick(is_zero(w), scaled(z, copysign(math.inf, w.real)), limit)
    has_limit = is_zero(w) | (huge_z & _is_finite(w)) | (huge_w & _is_finite(z))
    return pick(is_nan(quotient.real) & is_nan(quotient.imag) & has_limit, limit, quotient)


def _is_finite(z: Complex) -> Value:
    return is_finite(z.real) & is_finite(z.imag)


def root(z: Complex) -> Complex:
    """The square root with a real part of at least 0. On the cut, the sign of the imaginary zero picks the side."""
    scale = _into_range(z)
    near = scaled(z, scale)
    larger = sqrt((abs(near.real) + modulus(near)) * 0.5) / sqrt(scale)
    smaller = where(is_zero(z), 0, abs(z.imag) / (larger + larger))
    real, imag = pick(z.real < 0, (smaller, larger), Complex(larger, smaller))
    return pick(is_infinite(z.imag), (math.inf, z.imag), Complex(real, copysign(imag, z.imag)))


def _cube_root(z: Complex) -> Complex:
    scale, angle = _into_range(z), prim("atan2", z.imag, z.real) / 3
    size = prim("cbrt", modulus(scaled(z, scale))) / prim("cbrt", scale)
    return scaled(Complex(prim("cos", angle), prim("sin", angle)), size)


def _sign(z: Complex) -> Complex:
    near = scaled(z, _into_range(z))
    size = modulus(near)
    return pick(is_zero(z), (0, 0), Complex(near.real / size, near.imag / size))


def _extreme(direction: str, z: Complex, w: Complex) -> Complex:
    return pick(compare(direction, z, w) | is_nan(z.real) | is_nan(z.imag), z, w)


OPS: dict[str, Callable[..., Element]] = {
    "add": add,
    "subtract": lambda z, w: Complex(z.real - w.real, z.imag - w.imag),
    "multiply": multiply,
    "fma": lambda z, w, addend: add(multiply(z, w), addend),
    "divide": divide,
    "negate": negate,
    "abs": modulus,
    "sign": _sign,
    "maximum": partial(_extreme, "GE"),
    "minimum": partial(_extreme, "LE"),
    "sqrt": root,
    "rsqrt": lambda z: divide(one(z), root(z)),
    "cbrt": _cube_root,
    "real": lambda z: z.real,
    "imag": lambda z: z.imag,
}
