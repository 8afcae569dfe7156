"""Prims as plain functions, so that a formula reads as one. Each finds the builder through its operands."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from explorer.base.dtypes import DType, signed_of
from explorer.compiler.loops.builder import LoopBuilder
from explorer.compiler.loops.ir import Operand, Value


def builder_of(*operands: Operand) -> LoopBuilder:
    builder = next(x for x in operands if isinstance(x, Value)).block.builder
    assert isinstance(builder, LoopBuilder)
    return builder


def prim(op: str, *operands: Operand) -> Value:
    return builder_of(*operands).prim(op, *operands)


def constant(number: float, like: Value) -> Value:
    return builder_of(like).const(number, like.dtype, like.type.lanes)


def convert(x: Value, dtype: DType) -> Value:
    return builder_of(x).convert(x, dtype)


def bitcast(x: Value, dtype: DType) -> Value:
    return builder_of(x).bitcast(x, dtype)


def bits_of(x: Value) -> Value:
    """The same bits as a signed integer."""
    return bitcast(x, signed_of(x.dtype.bits))


def where(condition: Value, if_true: Operand, if_false: Operand) -> Value:
    return prim("select", condition, if_true, if_false)


def fma(x: Operand, y: Operand, z: Operand) -> Value:
    return prim("fma", x, y, z)


def sqrt(x: Value) -> Value:
    return prim("sqrt", x)


def copysign(size: Operand, sign: Value) -> Value:
    return prim("copysign", size, sign)


def with_sign_of(sign: Value, size: Value) -> Value:
    """`copysign` for a size that is known not to be negative, in one instruction less."""
    return bitcast(bits_of(size) | (bits_of(sign) & (1 << sign.dtype.bits - 1)), size.dtype)


def equal(x: Value, y: Operand) -> Value:
    return prim("eq", x, y)


def is_nan(x: Value) -> Value:
    return prim("ne", x, x)


def is_infinite(x: Value) -> Value:
    return equal(abs(x), math.inf)


def is_finite(x: Value) -> Value:
    return abs(x) < math.inf


def at_most(x: Value, limit: Operand) -> Value:
    """A NaN in `x` stays. On x86 this is one instruction, and the Prim `min` is several."""
    return where(x > limit, limit, x)


def at_least(x: Value, limit: Operand) -> Value:
    return where(x < limit, limit, x)


def rarely(condition: Value, special: Callable[[], Sequence[Value]], usual: Sequence[Value]) -> list[Value]:
    """The special values in the lanes where the condition holds. They are computed only if there is such a lane."""
    b = builder_of(condition)
    return b.choose(
        b.any(condition),
        lambda: [where(condition, rare, common) for rare, common in zip(special(), usual, strict=True)],
        lambda: usual,
    )
