"""Conversions that a processor lacks, or that LLVM would do one lane at a time."""

from __future__ import annotations

import numpy as np

from explorer.base.dtypes import BF16, F8E4M3FN, F32, F64, S32, U16, U32, DType, unsigned_of
from explorer.compiler.loops.ir import Type, Value
from explorer.compiler.loops.machine import Machine
from explorer.compiler.loops.maths.notation import at_least, at_most, bitcast, builder_of, convert, is_nan, prim, where

_F32_FRACTION, _F32_BIAS = 23, 127


def is_native(given: Type, wanted: DType, machine: Machine) -> bool:
    """Whether LLVM may have this conversion as it stands."""
    both = {given.dtype, wanted}
    if any(map(_is_narrow, both)):
        return F32 in both and not both.isdisjoint(machine.native_floats)
    return not (given.dtype.is_float and wanted.is_integer) or given.lanes == 1 or not machine.triple.startswith("x86")


def converted(x: Value, wanted: DType, machine: Machine) -> Value:
    if x.dtype is wanted or is_native(x.type, wanted, machine):
        return convert(x, wanted)
    if _is_narrow(x.dtype):
        return converted(convert(x, F32) if x.dtype in machine.native_floats else _decoded(x), wanted, machine)
    if _is_narrow(wanted):
        single = _on_the_way_to(wanted, x)
        return convert(single, wanted) if wanted in machine.native_floats else _encoded(single, wanted)
    return _saturated(x, wanted)


def round_off(bits: Value, count: int) -> Value:
    """An integer without its last `count` bits, rounded to nearest with ties to even."""
    return (bits + ((1 << count - 1) - 1) + ((bits >> count) & 1)) >> count


def to_bf16(x: Value, is_of_bf16: bool = False) -> tuple[Value, Value]:
    """An f32, rounded, as a bf16 and as an f32. Only the low half of a NaN could make it something else."""
    bits = bitcast(x, U32)
    rounded = bits + 0x7FFF + ((bits >> 16) & 1)
    if not is_of_bf16:
        rounded = where(is_nan(x), bits | 0x400000, rounded)
    return bitcast(convert(rounded >> 16, U16), BF16), bitcast(rounded & 0xFFFF0000, F32)


def _is_narrow(dtype: DType) -> bool:
    return dtype.is_float and dtype.bits < 32


def _rounded_to_odd(bits: Value, count: int) -> Value:
    """The last `count` bits cleared, and the next one set if any of them was. A later rounding then loses nothing."""
    low = (1 << count) - 1
    return (bits | ((bits & low) + low)) & ~low


def _on_the_way_to(narrow: DType, x: Value) -> Value:
    """An f32 that rounds to the same narrow float as `x` does."""
    if x.dtype.is_integer and x.dtype.bits >= 32 and narrow is BF16:  # the other types end below 2^24
        if x.dtype.bits == 64:
            x = where((abs(x) if x.dtype.is_signed else x) < 2**53, x, _rounded_to_odd(x, 11))
        x = convert(x, F64)
    if x.dtype is F64:
        # 13 bits of the fraction stay: enough for f16, and few enough to be exact among the subnormals of bf16.
        x = bitcast(_rounded_to_odd(bitcast(x, unsigned_of(64)), 52 - 13), F64)
    return convert(x, F32)


def _layout(dtype: DType) -> tuple[int, int, int]:
    """The bits of the fraction, the bias of the exponent, and the first code past the largest finite number."""
    info = dtype.limits
    return int(info.nmant), 1 - int(info.minexp), int(np.asarray(info.max).view(f"u{dtype.bytes}")) + 1


def _decoded(x: Value) -> Value:
    width = x.dtype.bits
    code = convert(bitcast(x, unsigned_of(width)), S32)
    if x.dtype is BF16:
        return bitcast(code << 16, F32)
    fraction, bias, beyond = _layout(x.dtype)
    size = code & ((1 << width - 1) - 1)
    moved = size << (_F32_FRACTION - fraction)
    normal = where(size < beyond, moved + ((_F32_BIAS - bias) << _F32_FRACTION), moved | (0xFF << _F32_FRACTION))
    subnormal = bitcast(convert(size, F32) * 2.0 ** (1 - bias - fraction), S32)
    return bitcast(where(size < 1 << fraction, subnormal, normal) | ((code ^ size) << (32 - width)), F32)


def _encoded(x: Value, narrow: DType) -> Value:
    """What is too large becomes infinite or, in f8e4m3fn, which has no infinity, NaN."""
    bits, width = bitcast(x, U32), narrow.bits
    if narrow is BF16:
        return to_bf16(x)[0]
    fraction, bias, beyond = _layout(narrow)
    size = abs(x)
    normal = round_off(bitcast(size, U32) - ((_F32_BIAS - bias) << _F32_FRACTION), _F32_FRACTION - fraction)
    # Beside this number the last bit of an f32 is worth one subnormal, so the addition does the rounding.
    aligner = builder_of(x).const(2.0 ** (_F32_FRACTION + 1 - bias - fraction), F32)
    subnormal = bitcast(size + aligner, U32) - bitcast(aligner, U32)
    code = where(size < 2.0 ** (1 - bias), subnormal, prim("min", normal, beyond))
    if narrow is not F8E4M3FN:
        code = where(is_nan(x), beyond | (1 << fraction - 1), code)
    return bitcast(convert(code | ((bits >> 31) << (width - 1)), unsigned_of(width)), narrow)


def _saturated(x: Value, wanted: DType) -> Value:
    b, limits = builder_of(x), np.iinfo(wanted.numpy)
    inside = at_least(where(is_nan(x), 0, x), limits.min) if wanted.is_signed else where(x > 0, x, 0)
    through = S32 if wanted.bits < 32 else wanted
    if wanted.bits <= x.dtype.limits.nmant:  # the largest integer is a float too
        return convert(b.prim("convert_in_range", at_most(inside, limits.max), dtype=through), wanted)
    return where(x >= float(limits.max + 1), limits.max, b.prim("convert_in_range", inside, dtype=through))
