"""Logic, shifts and bit fields. NumPy's shifts clamp their count as PTX's do."""

from __future__ import annotations

import numpy as np

from explorer.base.dtypes import Array
from explorer.simulator.decoder import B32, U32, Decoder, Run, instruction, pack
from explorer.simulator.instructions.integer import INTEGERS

BITS = ("b16", "b32", "b64")
LOGIC: dict[str, np.ufunc] = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
_REVERSED_BYTES = np.array([int(f"{byte:08b}"[::-1], 2) for byte in range(256)], np.uint8)
_PERMUTATION_MODES = {
    "f4e": (0x3210, 0x4321, 0x5432, 0x6543),
    "b4e": (0x5670, 0x6701, 0x7012, 0x0123),
    "rc8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ecl": (0x3210, 0x3211, 0x3222, 0x3333),
    "ecr": (0x0000, 0x1110, 0x2210, 0x3210),
    "rc16": (0x1010, 0x3232, 0x1010, 0x3232),
}


def _low_bits(count: Array, like: Array) -> Array:
    mask: Array = ~(~np.zeros(1, like.dtype) << count.astype(like.dtype))
    return mask


def _bit_length(x: Array) -> Array:
    for step in range(x.itemsize.bit_length() + 2):
        x = x | (x >> (1 << step))
    return np.bitwise_count(x).astype(np.uint32)


@instruction(*LOGIC)
def logic(d: Decoder) -> Run:
    type = d.type("pred", *BITS)
    return d.compute(LOGIC[d.opcode], type, type, type)


@instruction("not")
def invert(d: Decoder) -> Run:
    type = d.type("pred", *BITS)
    return d.compute(np.invert, type, type)


@instruction("cnot")
def logical_not(d: Decoder) -> Run:
    type = d.type(*BITS)
    return d.compute(lambda a: (a == 0).astype(a.dtype), type, type)


@instruction("lop3")
def look_up_logic(d: Decoder) -> Run:
    def compute(a: Array, b: Array, c: Array) -> Array:
        result = np.zeros(1, np.uint32)
        for row in range(8):
            if table >> row & 1:
                result = result | ((a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c))
        return result

    run = d.compute(compute, d.type("b32"), B32, B32, B32)
    table = d.integer()
    return run


@instruction("shl", "shr")
def shift(d: Decoder) -> Run:
    type = d.type(*BITS) if d.opcode == "shl" else d.type(*BITS, *INTEGERS)
    operation = np.left_shift if d.opcode == "shl" else np.right_shift
    return d.compute(lambda a, count: operation(a, np.minimum(count, 64).astype(a.dtype)), type, type, U32)


@instruction("shf")
def funnel_shift(d: Decoder) -> Run:
    left, clamps = d.choice("l", "r") == "l", d.choice("clamp", "wrap") == "clamp"

    def compute(low: Array, high: Array, count: Array) -> Array:
        count = np.minimum(count, 32) if clamps else count & 31
        shifted: Array = pack([low, high]) >> (32 - count if left else count)
        return shifted.astype(np.uint32)

    return d.compute(compute, d.type("b32"), B32, B32, U32)


@instruction("popc")
def population_count(d: Decoder) -> Run:
    return d.compute(lambda a: np.bitwise_count(a).astype(np.uint32), U32, d.type("b32", "b64"))


@instruction("clz")
def count_leading_zeros(d: Decoder) -> Run:
    return d.compute(lambda a: 8 * a.itemsize - _bit_length(a), U32, d.type("b32", "b64"))


@instruction("bfind")
def find_highest_bit(d: Decoder) -> Run:
    type, as_shift = d.type("u32", "u64", "s32", "s64"), d.flag("shiftamt")

    def compute(a: Array) -> Array:
        length = _bit_length(np.where(a < 0, ~a, a))
        return np.where(length > 0, type.bits - length, length - 1) if as_shift else length - 1

    return d.compute(compute, U32, type)


@instruction("brev")
def reverse_bits(d: Decoder) -> Run:
    type = d.type("b32", "b64")
    return d.compute(lambda a: _REVERSED_BYTES[a.byteswap().view(np.uint8)].view(a.dtype), type, type)


@instruction("bfe")
def extract_field(d: Decoder) -> Run:
    type = d.type("u32", "u64", "s32", "s64")

    def compute(a: Array, start: Array, length: Array) -> Array:
        start, length = (start & 255).astype(a.dtype), (length & 255).astype(a.dtype)
        mask = _low_bits(length, a)
        field: Array = (a >> start) & mask
        if not type.is_signed:
            return field
        return np.where((length > 0) & ((a >> (start + length - 1)) & 1 != 0), field | ~mask, field)

    return d.compute(compute, type, type, U32, U32)


@instruction("bfi")
def insert_field(d: Decoder) -> Run:
    type = d.type("b32", "b64")

    def compute(field: Array, base: Array, start: Array, length: Array) -> Array:
        mask = _low_bits(length & 255, base) << (start & 255)
        result: Array = (base & ~mask) | ((field << (start & 255)) & mask)
        return result

    return d.compute(compute, type, type, type, U32, U32)


@instruction("bmsk")
def make_mask(d: Decoder) -> Run:
    limit = 31 if d.choice("clamp", "wrap") == "wrap" else 0xFFFF_FFFF
    return d.compute(lambda start, size: _low_bits(size & limit, size) << (start & limit), d.type("b32"), U32, U32)


@instruction("szext")
def extend(d: Decoder) -> Run:
    type, clamps = d.type("u32", "s32"), d.choice("clamp", "wrap") == "clamp"

    def compute(a: Array, size: Array) -> Array:
        spare = (32 - (np.minimum(size, 32) if clamps else size & 31)).astype(a.dtype)
        extended: Array = (a << spare) >> spare
        return extended

    return d.compute(compute, type, type, U32)


@instruction("prmt")
def permute_bytes(d: Decoder) -> Run:
    mode = d.option(*_PERMUTATION_MODES)

    def compute(a: Array, b: Array, selectors: Array) -> Array:
        if mode:
            selectors = np.array(_PERMUTATION_MODES[mode], np.uint32)[selectors & 3]
        pool = pack([a, b])
        result: Array = np.zeros(1, np.uint32)
        for position in range(4):
            selector = selectors >> (4 * position)
            byte = (pool >> ((selector & 7) * 8)).astype(np.uint32) & 255
            if (selector & 8).any():
                byte = np.where(selector & 8, (byte >> 7) * 255, byte)
            result = result | (byte << (8 * position))
        return result

    return d.compute(compute, d.type("b32"), B32, B32, B32)
