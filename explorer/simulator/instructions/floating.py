"""Floating-point arithmetic. An approximate instruction gives the nearest value, which is inside its stated error."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from explorer.base.dtypes import Array
from explorer.simulator import rounding
from explorer.simulator.decoder import PRED, Decoder, Run, instruction
from explorer.simulator.rounding import MODES, float_info, flush, narrow
from explorer.simulator.syntax import TYPES, PtxType

HALVES = ("f16", "f16x2", "bf16", "bf16x2")
FLOATS = (*HALVES, "f32", "f32x2", "f64")
Function = Callable[..., Array]

_ROUNDED: dict[str, Function] = {"add": rounding.add, "sub": rounding.subtract, "mul": rounding.multiply}
_APPROXIMATED: dict[str, Function] = {
    "sin": np.sin,
    "cos": np.cos,
    "lg2": np.log2,
    "ex2": np.exp2,
    "tanh": np.tanh,
    "sqrt": np.sqrt,
    "rcp": np.reciprocal,
    "rsqrt": lambda x: 1 / np.sqrt(x),
}


def canonical_nan(like: Array) -> Array:
    return np.array([(1 << (8 * like.itemsize - 1)) - 1], f"u{like.itemsize}").view(like.dtype)


def with_canonical_nan(x: Array) -> Array:
    """Below f64, no result keeps the sign or the payload of a NaN."""
    return np.where(is_nan, canonical_nan(x), x) if (is_nan := x != x).any() else x


def saturate(x: Array) -> Array:
    """To [0, 1], with NaN to 0."""
    return np.where(x > 0, np.minimum(x, np.ones(1, x.dtype)), np.zeros(1, x.dtype))


def rectify(x: Array) -> Array:
    return np.where(x <= 0, np.zeros(1, x.dtype), x)


def _then(function: Function, after: Function) -> Function:
    return lambda *values: after(function(*values))


def _flushing(function: Function) -> Function:
    return lambda *values: flush(function(*map(flush, values)))


def _compute(d: Decoder, function: Function, type: PtxType, arity: int) -> Run:
    if type.name != "f64":
        function = _then(_flushing(function) if d.flag("ftz") else function, with_canonical_nan)
    return d.compute(function, type, *[type] * arity)


@instruction("add", "sub", "mul", "fma", "mad", on=FLOATS)
def arithmetic(d: Decoder) -> Run:
    type = d.type(*FLOATS)
    modes, fused = ("rn",) if type.name in HALVES else MODES, d.opcode in ("fma", "mad")
    mode = d.choice(*modes) if fused else d.option(*modes) or "rn"
    function: Function = partial(rounding.multiply_add if fused else _ROUNDED[d.opcode], mode=mode)
    if type.name != "f64" and d.flag("sat"):
        function = _then(function, saturate)
    elif fused and type.name in HALVES and d.flag("relu"):
        function = _then(function, rectify)
    if type.name == "f32" and d.opcode not in ("mul", "mad") and (half := d.option("f16", "bf16")):
        sources = [TYPES[half]] * (2 if fused else 1)  # Mixed precision: all but the addend are narrow.
        widened = _then(lambda *values: function(*(v.astype(np.float32) for v in values)), with_canonical_nan)
        return d.compute(widened, type, *sources, type)
    return _compute(d, function, type, 3 if fused else 2)


@instruction("div", on=("f32", "f64"))
def divide(d: Decoder) -> Run:
    def approximately(a: Array, b: Array) -> Array:
        return a / np.where(np.abs(b) > 2.0**126, b * np.inf, b)  # It multiplies by 1/b, which is flushed to zero.

    type = d.type("f32", "f64")
    mode = d.choice(*MODES, *(("approx", "full") if type.name == "f32" else ()))
    exactly = partial(rounding.divide, mode="rn" if mode == "full" else mode)
    return _compute(d, approximately if mode == "approx" else exactly, type, 2)


def _upper_word(x: Array) -> Array:
    return with_canonical_nan(x).view(np.uint64) >> 32 << 32


@instruction(*_APPROXIMATED)
def elementary(d: Decoder) -> Run:
    can_round, exact = d.opcode in ("sqrt", "rcp"), _APPROXIMATED[d.opcode]
    others = HALVES if d.opcode in ("ex2", "tanh") else ("f64",) if can_round or d.opcode == "rsqrt" else ()
    type, mode = d.type("f32", *others), d.choice("approx", *(MODES if can_round else ()))
    if mode != "approx" and d.opcode == "sqrt":
        return _compute(d, partial(rounding.square_root, mode=mode), type, 1)
    if mode != "approx":
        return _compute(d, lambda x: rounding.divide(np.ones(1, x.dtype), x, mode), type, 1)
    if type.name == "f64" and d.flag("ftz"):  # These see and give only the upper 32 bits.
        return d.compute(lambda x: _upper_word(flush(exact(_upper_word(flush(x)).view(np.float64)))), type, type)
    return _compute(d, lambda x: narrow(exact(x.astype(np.float64)), x.dtype, "rn"), type, 1)


@instruction("abs", "neg", on=FLOATS)
def change_sign(d: Decoder) -> Run:
    """Neither changes only the sign of a NaN, as IEEE 754 would: in f64 it passes through as it is."""
    change = np.abs if d.opcode == "abs" else np.negative
    return _compute(d, lambda x: np.asarray(np.where(x != x, x, change(x))), d.type(*FLOATS), 1)


@instruction("copysign")
def copy_sign(d: Decoder) -> Run:
    type = d.type("f32", "f64")
    return d.compute(lambda sign, magnitude: np.copysign(magnitude, sign), type, type, type)


def extreme_of(a: Array, b: Array, smallest: bool, keeps_nan: bool) -> Array:
    """-0 is less than +0. A NaN loses to a number unless `keeps_nan`."""
    result: Array = np.minimum(a, b) if smallest else np.maximum(a, b)
    if (tied := a == b).any():
        result = np.where(tied, np.where(np.signbit(a) == smallest, a, b), result)
    if np.isnan(result).any():
        if not keeps_nan:
            result = np.where(np.isnan(a), b, np.where(np.isnan(b), a, result))
        result = with_canonical_nan(result)
    return result


@instruction("min", "max", on=FLOATS)
def extreme(d: Decoder) -> Run:
    type = d.type(*FLOATS)
    pick = partial(extreme_of, smallest=d.opcode == "min", keeps_nan=type.name != "f64" and d.flag("NaN"))
    of_magnitudes, xor_sign = d.flag("abs"), d.flag("xorsign")

    def compute(*values: Array) -> Array:
        result = reduce(pick, map(np.abs, values) if of_magnitudes else values)
        if xor_sign:
            return np.where((np.signbit(values[0]) != np.signbit(values[1])) & ~np.isnan(result), -result, result)
        return result

    return _compute(d, compute, type, 3 if type.name == "f32" and len(d.operands) == 4 else 2)


@instruction("testp")
def test_property(d: Decoder) -> Run:
    def subnormal(x: Array) -> Array:
        result: Array = (x != 0) & (np.abs(x) < float_info(x.dtype).smallest_normal)
        return result

    tests: dict[str, Function] = {
        "finite": np.isfinite,
        "infinite": np.isinf,
        "number": lambda x: ~np.isnan(x),
        "notanumber": np.isnan,
        "normal": lambda x: np.isfinite(x) & ~subnormal(x),  # The manual counts zeros as normal.
        "subnormal": subnormal,
    }
    return d.compute(tests[d.choice(*tests)], PRED, d.type("f32", "f64"))
