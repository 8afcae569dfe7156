"""Moves and conversions between registers."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from explorer.base.dtypes import Array
from explorer.simulator.decoder import Decoder, Run, instruction, pack, unpack
from explorer.simulator.instructions.bits import BITS
from explorer.simulator.instructions.floating import rectify, saturate, with_canonical_nan
from explorer.simulator.instructions.integer import INTEGERS
from explorer.simulator.memory import GLOBAL_SHIFT, WINDOWS
from explorer.simulator.rounding import MODES, TO_INTEGER, float_info, flush, integer_to_float, narrow
from explorer.simulator.syntax import TYPES, PtxType
from explorer.simulator.threads import Threads

_SCALARS = (*INTEGERS, "s8", "u8", "f16", "bf16", "f32", "f64")
_PAIRS = ("f16x2", "bf16x2", "e4m3x2", "e5m2x2")
_INTEGER_MODES = tuple(f"{mode}i" for mode in MODES)
Stage = Callable[[Array], Array]


@instruction("mov")
def move(d: Decoder) -> Run:
    type = d.type("pred", *BITS, *INTEGERS, "f32", "f64")

    def piece(count: int) -> PtxType:
        if count not in (1, 2, 4) or type.bytes < count or type.name not in BITS:
            raise d.error(f".{type.name} cannot be split into {count} parts")
        return TYPES[f"b{type.bits // count}"]

    if d.next_is("{"):
        operands = d.group()
        part = piece(len(operands))
        targets, whole = [d.destination(part, operand) for operand in operands], d.read(type)
        return lambda threads: threads.update(zip(targets, unpack(whole(threads), part.raw)))
    target = d.destination(type)
    if d.next_is("{"):
        operands = d.group()
        parts = [d.read(piece(len(operands)), operand) for operand in operands]
        return lambda threads: threads.__setitem__(target, pack([read(threads) for read in parts]))
    source = d.read(type, wider=type.bits == 16)  # Old code reads special registers with mov.u16.
    return lambda threads: threads.__setitem__(target, source(threads))


def state_space(d: Decoder) -> str:
    spaces = ("global", "const", "local", "shared", "shared::cta", "param", "param::entry", "param::func")
    return d.option(*spaces).partition("::")[0] or "generic"


@instruction("cvta")
def convert_address(d: Decoder) -> Run:
    leaves_generic, space, type = d.flag("to"), state_space(d), d.type("u64")
    if space == "generic":
        raise d.error("`cvta` needs a state space")
    window = WINDOWS.get(space, 0) << GLOBAL_SHIFT
    return d.compute(lambda address: address - window if leaves_generic else address + window, type, type)


@instruction("isspacep")
def is_in_space(d: Decoder) -> Run:
    space = state_space(d)
    if space == "generic":
        raise d.error("`isspacep` needs a state space")
    wanted = ("global", "param") if space == "global" else (space,)  # A kernel's parameters lie in global memory.
    target, address = d.destination(TYPES["pred"]), d.read(TYPES["u64"])

    def run(threads: Threads) -> None:
        numbers, positions = np.unique(address(threads) >> GLOBAL_SHIFT, return_inverse=True)
        space_at = threads.wave.launch.memory.space_at
        threads[target] = np.array([space_at(number) in wanted for number in numbers.tolist()])[positions]

    return run


def _between_integers(d: Decoder, result: PtxType, source: PtxType) -> list[Stage]:
    def clamp(x: Array) -> Array:
        have, want = np.iinfo(source.element), np.iinfo(result.element)
        return np.clip(x, max(have.min, want.min), min(have.max, want.max))

    return [*([clamp] if d.flag("sat") else []), lambda x: x.astype(result.element)]


def _to_integer(d: Decoder, result: PtxType, source: PtxType) -> list[Stage]:
    """Always saturates. NaN gives 0, except that from f64 or to 64 bits it gives only the top bit."""
    round_off, limits = TO_INTEGER[d.choice(*_INTEGER_MODES)[:2]], np.iinfo(result.element)
    d.flag("sat")
    top_bit = 1 << (result.bits - 1) if 64 in (source.bits, result.bits) else 0
    for_nan = np.array([top_bit], result.raw).view(result.element)

    def convert(x: Array) -> Array:
        whole = round_off(x.astype(np.float64))
        if limits.min <= whole.min() and whole.max() < float(limits.max + 1):
            return whole.astype(result.element)
        inside = np.maximum(whole, limits.min).astype(result.element)
        return np.where(np.isnan(whole), for_nan, np.where(whole >= float(limits.max + 1), limits.max, inside))

    return [convert]


def _to_float(d: Decoder, result: PtxType, source: PtxType) -> list[Stage]:
    dtype = result.element
    if not source.is_float:
        mode = d.choice(*MODES)
        return [lambda x: integer_to_float(x, dtype, mode)]
    if result is source:
        mode = d.option(*_INTEGER_MODES)[:2]
        return [TO_INTEGER[mode]] if mode else []
    if result.name == "tf32":
        mode = d.choice("rna", "rn", "rz")
        return [lambda x: narrow(x.astype(np.float64), dtype, mode, fraction_bits=10)]
    if dtype.itemsize > source.element.itemsize:
        d.option(*MODES)
        return [lambda x: x.astype(dtype)]
    mode = (d.option(*MODES) or "rn") if dtype.itemsize == source.element.itemsize else d.choice(*MODES)
    stages: list[Stage] = []
    if d.choice("satfinite") if dtype.itemsize == 1 else d.flag("satfinite"):
        largest = float(float_info(dtype).max)
        stages.append(lambda x: np.clip(x.astype(np.float64), -largest, largest))
    elif mode == "rn" and source.name == "f32":
        return [lambda x: x.astype(dtype)]
    return [*stages, lambda x: narrow(x.astype(np.float64), dtype, mode)]


@instruction("cvt")
def convert(d: Decoder) -> Run:
    result, source = d.type(*_SCALARS, *_PAIRS, "tf32"), d.type(*_SCALARS, *_PAIRS)
    if source.count > result.count or (result.count > source.count and source.name != "f32"):
        raise d.error(f"`cvt` cannot make .{result.name} from .{source.name}")
    flushes = d.flag("ftz")
    stages: list[Stage] = [flush] if flushes and source.name == "f32" else []
    if not result.is_float:
        stages += _to_integer(d, result, source) if source.is_float else _between_integers(d, result, source)
    else:
        stages += _to_float(d, result, source)
        stages += [flush] * (flushes and result.name == "f32") + [saturate] * d.flag("sat") + [rectify] * d.flag("relu")
        stages += [with_canonical_nan] * (source.is_float and "f64" not in (source.name, result.name))
    write = d.write(result)
    sources = [d.read(source, wider=True) for _ in range(result.count // source.count)]

    def convert_one(value: Array) -> Array:
        for stage in stages:
            value = stage(value)
        return value

    def scalar(threads: Threads) -> None:
        write(threads, convert_one(sources[0](threads)))

    def pair(threads: Threads) -> None:
        values = [read(threads) for read in reversed(sources)]  # The first source goes to the upper half.
        write(threads, pack(list(map(convert_one, unpack(values[0], source.element) if source.count > 1 else values))))

    return pair if result.count > 1 else scalar
