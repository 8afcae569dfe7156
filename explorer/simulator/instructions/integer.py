"""Integer arithmetic."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from explorer.base.dtypes import Array
from explorer.simulator.decoder import S32, U32, Decoder, Run, instruction, unpack
from explorer.simulator.syntax import TYPES, PtxType
from explorer.simulator.threads import Threads

SIGNED = ("s16", "s32", "s64")
INTEGERS = (*SIGNED, "u16", "u32", "u64")
PACKED = ("s16x2", "u16x2")


def _doubled(type: PtxType) -> PtxType:
    return TYPES[f"{type.name[0]}{2 * type.bits}"]


def _saturate(wide: Array) -> Array:
    clipped: Array = wide.clip(-(2**31), 2**31 - 1)
    return clipped.astype(np.int32)


def _high_half(a: Array, b: Array) -> Array:
    if a.itemsize < 8:
        wide = np.dtype(f"{a.dtype.kind}{2 * a.itemsize}")
        product: Array = a.astype(wide) * b.astype(wide)
        return (product >> (8 * a.itemsize)).astype(a.dtype)
    x, y, low = a.view(np.uint64), b.view(np.uint64), 0xFFFF_FFFF
    middle = (x >> 32) * (y & low) + (((x & low) * (y & low)) >> 32)
    high: Array = (x >> 32) * (y >> 32) + (middle >> 32) + (((x & low) * (y >> 32) + (middle & low)) >> 32)
    if a.dtype.kind == "i":
        high = high - y * (a < 0) - x * (b < 0)
    return high.view(a.dtype)


def _product(d: Decoder, type: PtxType) -> tuple[Callable[[Array, Array], Array], PtxType]:
    half = d.choice("lo", "hi", *(["wide"] if type.bits < 64 else []))
    if half == "wide":
        wide = _doubled(type)
        return lambda a, b: np.multiply(a, b, dtype=wide.numpy), wide
    return np.multiply if half == "lo" else _high_half, type


def _with_carry(d: Decoder, type: PtxType, product: Callable[[Array, Array], Array] | None = None) -> Run:
    """The extended-precision forms: a final `c` in the opcode takes the carry in, and `.cc` gives it out."""
    takes, gives, subtracts = d.opcode.endswith("c"), d.flag("cc"), d.opcode.startswith("sub")
    target, carry = d.destination(type), d.carry
    sources = [d.read(type) for _ in range(3 if product else 2)]
    d.reads += [carry] * takes
    d.writes += [carry] * gives

    def run(threads: Threads) -> None:
        *first, last = (read(threads) for read in sources)
        a, b = (product(*first) if product else first[0]).view(type.raw), last.view(type.raw)
        partial = a - b if subtracts else a + b
        total, overflow = partial, a < b if subtracts else partial < a
        if takes:
            total = partial - threads[carry] if subtracts else partial + threads[carry]
            overflow = overflow | (total > partial if subtracts else total < partial)
        threads[target] = total
        if gives:
            threads[carry] = overflow

    return run


@instruction("add", "sub", "addc", "subc", on=INTEGERS + PACKED)
def add_or_subtract(d: Decoder) -> Run:
    type = d.type(*INTEGERS, *PACKED)
    if d.opcode.endswith("c") or "cc" in d.modifiers:
        return _with_carry(d, type)
    operation = np.add if d.opcode == "add" else np.subtract
    if type is S32 and d.flag("sat"):
        return d.compute(lambda a, b: _saturate(operation(a, b, dtype=np.int64)), type, type, type)
    return d.compute(operation, type, type, type)


@instruction("mul", on=INTEGERS)
def multiply(d: Decoder) -> Run:
    type = d.type(*INTEGERS)
    return d.compute(*_product(d, type), type, type)


@instruction("mad", "madc", on=INTEGERS)
def multiply_add(d: Decoder) -> Run:
    type = d.type(*INTEGERS)
    product, result = _product(d, type)
    if result is type and (d.opcode == "madc" or "cc" in d.modifiers):
        return _with_carry(d, type, product)
    if type is S32 and product is _high_half and d.flag("sat"):
        return d.compute(lambda a, b, c: _saturate(product(a, b).astype(np.int64) + c), type, type, type, type)
    return d.compute(lambda a, b, c: product(a, b) + c, result, type, type, result)


@instruction("mul24", "mad24")
def multiply_24_bits(d: Decoder) -> Run:
    type, shift = d.type("s32", "u32"), 16 if d.choice("lo", "hi") == "hi" else 0

    def compute(a: Array, b: Array, c: Any = 0) -> Any:
        return (((a << 8 >> 8).astype(np.int64) * (b << 8 >> 8)) >> shift).astype(type.numpy) + c

    return d.compute(compute, type, *[type] * (3 if d.opcode == "mad24" else 2))


@instruction("div", "rem", on=INTEGERS)
def divide(d: Decoder) -> Run:
    """Truncates. The manual leaves division by zero to the machine; here it gives all ones."""
    type, wants_quotient = d.type(*INTEGERS), d.opcode == "div"

    def compute(a: Array, b: Array) -> Array:
        if not type.is_signed or (a.min() >= 0 and b.min() >= 0):
            result: Array = a // b if wants_quotient else a - a // b * b
        else:
            result = (a - np.fmod(a, b)) // b if wants_quotient else np.fmod(a, b)
        return result if b.all() else np.where(b == 0, ~np.zeros(1, a.dtype), result)

    return d.compute(compute, type, type, type)


@instruction("abs", "neg", on=SIGNED)
def change_sign(d: Decoder) -> Run:
    type = d.type(*SIGNED)
    return d.compute(np.abs if d.opcode == "abs" else np.negative, type, type)


@instruction("min", "max", on=INTEGERS + PACKED)
def extreme(d: Decoder) -> Run:
    type, pick = d.type(*INTEGERS, *PACKED), np.minimum if d.opcode == "min" else np.maximum
    if type.is_signed and d.flag("relu"):
        return d.compute(lambda a, b: np.maximum(pick(a, b), 0), type, type, type)
    return d.compute(pick, type, type, type)


@instruction("sad")
def sum_of_absolute_difference(d: Decoder) -> Run:
    type = d.type(*INTEGERS)
    return d.compute(lambda a, b, c: c + np.where(a < b, b - a, a - b), type, type, type, type)


@instruction("dp4a", "dp2a")
def dot_product(d: Decoder) -> Run:
    first_byte = 2 if d.opcode == "dp2a" and d.choice("lo", "hi") == "hi" else 0
    left = np.dtype(f"{d.type('s32', 'u32').element.kind}{1 if d.opcode == 'dp4a' else 2}")
    right = np.dtype(f"{d.type('s32', 'u32').element.kind}1")

    def compute(a: Array, b: Array, c: Array) -> Array:
        for x, y in zip(unpack(a, left), unpack(b, right)[first_byte:]):
            c = c + x.astype(np.int32) * y
        return c

    return d.compute(compute, S32, U32, U32, S32)
