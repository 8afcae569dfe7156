"""Random numbers as elementwise ops over iota, with the bits of XLA:CPU.

Each element computes its own block and keeps its own word of it. That repeats work, but fuses into any reader.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from explorer.base.dtypes import F32, F64, PRED, U32, U64, DType, unsigned_of
from explorer.base.errors import HloError
from explorer.base.symbolic import Dim, product
from explorer.compiler.passes.expanders.erfcinv import erfcinv
from explorer.compiler.passes.expanders.terms import Term, size_of
from explorer.hlo.builder import Builder
from explorer.hlo.ir import Instruction
from explorer.hlo.shapes import ArrayShape, leaves

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))


def rng_bit_generator(b: Builder, op: Instruction) -> Instruction:
    given, output = op.operands[0], leaves(op.shape)[1]
    length = {128: 2, 192: 3}.get(given.array.size * given.dtype.bits)  # type: ignore[arg-type]
    if length is None:
        raise HloError(f"the state of {op.name} must be u64[2] or u64[3]", op.span)
    packed = () if given.dtype.bits == 64 else (64 // given.dtype.bits,)
    state = _words(b, _recast(b, _reshaped(b, given, (length, *packed)), U64, (length,)), length)
    generate = _three_fry_bits if op["algorithm"] == "rng_three_fry" else _philox_bits
    state, bits = generate(b, op, state, output.dims, output.dtype.bits == 64)
    after = _recast(b, b.concatenate([b.reshape(word.op, [1]) for word in state], 0), given.dtype, (length, *packed))
    values = _recast(b, bits.to(unsigned_of(output.dtype.bits)).op, output.dtype, output.dims)
    return b.tuple(_reshaped(b, after, given.dims), values)


def rng(b: Builder, op: Instruction) -> Instruction:
    """Each element takes 64 bits of Threefry, from a seed that is fresh each time the op runs."""
    seed = b.add("rng-get-and-update-state", shape=ArrayShape(U64, (2,)), delta=1)
    _, bits = _three_fry_bits(b, op, _words(b, seed, 2), op.dims, True)
    first, second = (Term(b, operand) for operand in op.operands)
    if op.dtype is PRED:
        return (bits & 1).compare("EQ", 1).where(first.compare("NE", second), first).op
    if op.dtype.is_integer:
        span = (second - first).to(unsigned_of(op.dtype.bits)).to(U64).where(second.compare("GT", first), 1)
        return (bits.apply("remainder", span).to(op.dtype) + first).op
    working = F64 if op.dtype is F64 else F32
    if op["distribution"] == "rng_normal":  # the upper bits say how far out in a tail, and the last in which
        digits = 53 if working is F64 else 32
        tail = ((bits >> 64 - digits).to(U64 if digits > 32 else U32).to(working) + 0.5) * 2.0**-digits
        size = erfcinv(tail, op) * math.sqrt(2)
        normal = size.where((bits & 1).compare("EQ", 0), size * -1)
        return (normal * second.to(working) + first.to(working)).to(op.dtype).op
    digits = int(op.dtype.limits.nmant) + 1
    unit = (bits >> 64 - digits).to(U64 if digits > 32 else U32).to(working) * 2.0**-digits
    drawn = (unit * (second.to(working) - first.to(working)) + first.to(working)).to(op.dtype)
    return drawn.where(drawn.compare("LT", second), first).op  # rounding may have reached the upper bound


def _three_fry_bits(
    b: Builder, op: Instruction, state: list[Term], dims: Sequence[Dim], wide: bool
) -> tuple[list[Term], Term]:
    if wide:
        place, count = _places(b, dims)
        return [state[0], state[1] + count, *state[2:]], _join(*_three_fry(state[0], place + state[1]))
    # Two neighbours along the first even dimension, or else the longest, share a block.
    sizes = [size for size in dims if isinstance(size, int)]
    even = next((d for d, size in enumerate(dims) if size % 2 == 0), None)
    if len(dims) > 1 and not all(isinstance(size, int) for size in dims[:even]):
        hint = "Use algorithm=rng_philox, or generate one dimension and reshape it."
        raise HloError(f"the order of the bits of {op.name} would depend on a run-time size", op.span, hint)
    axis = even if even is not None else sizes.index(max(sizes)) if sizes else 0
    blocks = list(dims or [1])
    blocks[axis] = (blocks[axis] + 1) // 2
    place, count = _places(b, blocks)
    pairs = [*blocks[: axis + 1], 2, *blocks[axis + 1 :]]
    place = Term(b, b.broadcast(place.op, pairs, [d for d in range(len(pairs)) if d != axis + 1]))
    low, high = _three_fry(state[0], place + state[1])
    bits = low.where(Term(b, b.iota(U32, pairs, axis + 1)).compare("EQ", 0), high).op
    blocks[axis] *= 2
    bits = b.reshape(bits, blocks)
    if tuple(blocks) != tuple(dims):
        bits = _reshaped(b, b.slice(bits, [(0, size) for size in dims or [1]]), dims)
    return [state[0], state[1] + count, *state[2:]], Term(b, bits)


def _three_fry(key: Term, counter: Term) -> tuple[Term, Term]:
    schedule = list(_split(key))
    schedule.append(schedule[0] ^ schedule[1] ^ 0x1BD11BDA)
    x, y = (half + part for half, part in zip(_split(counter), schedule))
    for group in range(5):
        for distance in _ROTATIONS[group % 2]:
            x += y
            y = (y << distance | y >> 32 - distance) ^ x
        x, y = x + schedule[(group + 1) % 3], y + (schedule[(group + 2) % 3] + (group + 1))
    return x, y


def _philox_bits(
    b: Builder, op: Instruction, state: list[Term], dims: Sequence[Dim], wide: bool
) -> tuple[list[Term], Term]:
    def counter(step: Term) -> tuple[Term, Term]:
        """128 bits. A state of two words lends its key as the upper half."""
        low = step + state[1]
        return low, low.compare("LT", state[1]).to(U64) + state[2 if len(state) == 3 else 0]

    place, count = _places(b, dims)
    shift = 1 if wide else 2
    keys = _split(state[0])
    words = [word for half in counter(place >> shift) for word in _split(half)]
    for _ in range(10):
        (low_0, high_0), (low_2, high_2) = _split(words[0].to(U64) * 0xD2511F53), _split(words[2].to(U64) * 0xCD9E8D57)
        words = [high_2 ^ words[1] ^ keys[0], low_2, high_0 ^ words[3] ^ keys[1], low_0]
        keys = keys[0] + 0x9E3779B9, keys[1] + 0xBB67AE85
    choices = [_join(*words[:2]), _join(*words[2:])] if wide else words
    for bit in range(shift):
        is_clear = (place.to(U32) & 1 << bit).compare("EQ", 0)
        choices = [one.where(is_clear, other) for one, other in zip(choices[::2], choices[1::2])]
    return [state[0], *counter((count + (2**shift - 1)) >> shift)][: len(state)], choices[0]


def _places(b: Builder, dims: Sequence[Dim]) -> tuple[Term, Term]:
    """Each element's position in row-major order, and how many there are."""
    flat = b.iota(U64, [product(dims)], 0)
    return Term(b, _reshaped(b, flat, dims)), size_of(b, flat, [0], U64)


def _words(b: Builder, state: Instruction, length: int) -> list[Term]:
    return [Term(b, b.reshape(b.slice(state, [(k, k + 1)]), ())) for k in range(length)]


def _split(x: Term) -> tuple[Term, Term]:
    return x.to(U32), (x >> 32).to(U32)


def _join(low: Term, high: Term) -> Term:
    return low.to(U64) | high.to(U64) << 32


def _reshaped(b: Builder, x: Instruction, dims: Sequence[Dim]) -> Instruction:
    return x if x.dims == tuple(dims) else b.reshape(x, dims)


def _recast(b: Builder, x: Instruction, dtype: DType, dims: Sequence[Dim]) -> Instruction:
    return x if x.dtype is dtype else b.add("bitcast-convert", x, shape=ArrayShape(dtype, tuple(dims)))
