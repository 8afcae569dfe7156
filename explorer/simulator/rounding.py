"""Exactly rounded arithmetic in all four IEEE modes, from NumPy's round-to-nearest.

A result narrower than f64 is first computed in f64 and rounded to odd, which makes the second rounding harmless.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import ml_dtypes
import numpy as np

from explorer.base.dtypes import Array

MODES = ("rn", "rz", "rm", "rp")
TO_INTEGER: dict[str, Callable[[Array], Array]] = {
    "rn": np.rint,
    "rz": np.trunc,
    "rm": np.floor,
    "rp": np.ceil,
    "rna": lambda x: np.trunc(x + np.copysign(0.5, x)),
}
float_info: Callable[[np.dtype[Any]], Any] = ml_dtypes.finfo
_F32, _F64 = np.dtype(np.float32), np.dtype(np.float64)


def flush(x: Array) -> Array:
    """Subnormals to zero of the same sign."""
    tiny = np.abs(x) < float_info(x.dtype).smallest_normal
    return np.where(tiny, np.copysign(np.zeros(1, x.dtype), x), x) if tiny.any() else x


def narrow(x: Array, dtype: np.dtype[Any], mode: str, fraction_bits: int | None = None) -> Array:
    """Rounds f64 values once."""
    if dtype == _F64 or (mode == "rn" and dtype in (_F32, np.float16) and not fraction_bits):
        return x.astype(dtype)
    info = float_info(dtype)
    fraction_bits = fraction_bits or info.nmant
    last_place = np.maximum(np.frexp(x)[1] - 1, info.minexp) - fraction_bits
    rounded = np.ldexp(TO_INTEGER[mode](np.ldexp(x, -last_place)), last_place)
    largest = float(info.max) - float(info.max) % 2.0 ** (info.maxexp - 1 - fraction_bits)
    low, high = -largest if mode in ("rz", "rp") else -np.inf, largest if mode in ("rz", "rm") else np.inf
    return np.where(np.isinf(x), x, np.clip(rounded, low, high)).astype(dtype)


def integer_to_float(x: Array, dtype: np.dtype[Any], mode: str) -> Array:
    if mode == "rn" and dtype in (_F32, _F64):
        return x.astype(dtype)
    if x.itemsize < 8:
        return narrow(x.astype(_F64), dtype, mode)
    nearest, error = _two_sum((x >> 32).astype(_F64) * 2.0**32, (x & 0xFFFF_FFFF).astype(_F64))
    return _direct(nearest, error, mode) if dtype == _F64 else narrow(_to_odd(nearest, error), dtype, mode)


def multiply_add(a: Array, b: Array, c: Array, mode: str) -> Array:
    """a * b + c with one rounding."""
    if a.dtype == _F64:
        a, b, c = np.broadcast_arrays(a, b, c)
        return _multiply_add_f64(a, b, c, mode)
    product, addend = a.astype(_F64) * b.astype(_F64), c.astype(_F64)
    if mode == "rn" and a.dtype == _F32:
        total = product + addend
        result: Array = total.astype(_F32)
        # Rounding twice can only go wrong on a tie, which for a normal f32 is this pattern of the dropped bits.
        ties = total.view(np.uint64).astype(np.uint32) << 3 == 0x8000_0000
        small = np.abs(result) <= 2.0**-126
        if not ties.any() and not (small.any() and total[small].any()):
            return result
    return narrow(_signed_zero(_to_odd(*_two_sum(product, addend)), product, addend, mode), a.dtype, mode)


def add(a: Array, b: Array, mode: str) -> Array:
    return a + b if mode == "rn" else multiply_add(a, np.ones(1, a.dtype), b, mode)


def subtract(a: Array, b: Array, mode: str) -> Array:
    return a - b if mode == "rn" else add(a, -b, mode)


def multiply(a: Array, b: Array, mode: str) -> Array:
    return a * b if mode == "rn" else multiply_add(a, b, np.array([0.0 if mode == "rm" else -0.0], a.dtype), mode)


def divide(a: Array, b: Array, mode: str) -> Array:
    if mode == "rn" or a.dtype != _F64:
        return a / b if mode == "rn" else narrow(a.astype(_F64) / b, a.dtype, mode)
    a, b = np.broadcast_arrays(a, b)
    quotient, error = a / b, np.zeros(len(a))
    for i in np.flatnonzero(np.isfinite(a) & np.isfinite(b) & (a != 0) & (b != 0)):
        quotient[i], error[i] = _nearest(Fraction(a[i]) / Fraction(b[i]))
    return _direct(quotient, error, mode)


def square_root(a: Array, mode: str) -> Array:
    if mode == "rn" or a.dtype != _F64:
        return np.sqrt(a) if mode == "rn" else narrow(np.sqrt(a.astype(_F64)), a.dtype, mode)
    root, error = np.sqrt(a), np.zeros(len(a))
    for i in np.flatnonzero(np.isfinite(root)):
        error[i] = _sign(Fraction(a[i]) - Fraction(root[i]) ** 2)
    return _direct(root, error, mode)


def _multiply_add_f64(a: Array, b: Array, c: Array, mode: str) -> Array:
    """Boldo and Melquiond's emulation; the few lanes in which it could overflow or underflow go by fractions."""
    product, product_error = _two_product(a, b)
    high, low = _two_sum(c, product)
    result, error = _two_sum(high, _to_odd(*_two_sum(low, product_error)))
    unusual = ~((np.abs(product) > 2.0**-900) & np.isfinite(error))
    if unusual.any():
        finite_factors = np.isfinite(a) & np.isfinite(b)
        result = np.where(unusual, np.where(finite_factors & np.isinf(c), c, product + c), result)
        error = np.where(unusual, 0.0, error)
        for i in np.flatnonzero(unusual & finite_factors & np.isfinite(c) & (a != 0) & (b != 0)):
            result[i], error[i] = _nearest(Fraction(a[i]) * Fraction(b[i]) + Fraction(c[i]))
    if mode == "rn":
        return result
    return _direct(np.where(error == 0, _signed_zero(result, product, c, mode), result), error, mode)


def _signed_zero(total: Array, a: Array, b: Array, mode: str) -> Array:
    """Rounding down, a sum that cancels exactly is -0."""
    return np.where((total == 0) & (np.signbit(a) | np.signbit(b)), -0.0, total) if mode == "rm" else total


def _sign(x: Fraction) -> int:
    return (x > 0) - (x < 0)


def _nearest(exact: Fraction) -> tuple[float, int]:
    """The nearest f64, and the sign of what it leaves out."""
    try:
        nearest = float(exact)
    except OverflowError:
        return _sign(exact) * math.inf, -_sign(exact)
    return nearest, _sign(exact - Fraction(nearest))


def _direct(nearest: Array, error: Array, mode: str) -> Array:
    """From the nearest f64 and the sign of its error to another mode."""
    if mode == "rz":
        return np.where(np.sign(error) * np.sign(nearest) < 0, np.nextafter(nearest, 0), nearest)
    if mode == "rm":
        return np.where(error < 0, np.nextafter(nearest, -np.inf), nearest)
    return np.where(error > 0, np.nextafter(nearest, np.inf), nearest) if mode == "rp" else nearest


def _two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def _two_product(a: Array, b: Array) -> tuple[Array, Array]:
    def split(x: Array) -> tuple[Array, Array]:
        scaled = x * (2.0**27 + 1)
        high = scaled - (scaled - x)
        return high, x - high

    product, (a_high, a_low), (b_high, b_low) = a * b, split(a), split(b)
    return product, (((a_high * b_high - product) + a_high * b_low) + a_low * b_high) + a_low * b_low


def _to_odd(nearest: Array, error: Array) -> Array:
    inexact = np.abs(error) > 0
    overshot = inexact & (np.signbit(error) != np.signbit(nearest))
    odd: Array = (nearest.view(np.int64) - overshot) | inexact
    return odd.view(_F64)
