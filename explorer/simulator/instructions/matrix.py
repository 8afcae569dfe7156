"""Tensor-core instructions, in which a warp's registers together hold a matrix.

A fragment is made of tiles of 8 rows. In each, one register of each thread in lane order gives the elements in row
order: lane 4g + t holds row g, and the t-th quarter of its columns.
"""

from __future__ import annotations

import numpy as np

from explorer.base.dtypes import Array
from explorer.simulator.access import MemoryAccess
from explorer.simulator.decoder import B32, Decoder, Reader, Run, instruction, pack
from explorer.simulator.instructions.convert import state_space
from explorer.simulator.instructions.floating import with_canonical_nan
from explorer.simulator.rounding import narrow
from explorer.simulator.syntax import PtxType
from explorer.simulator.threads import WARP, Threads

_DEPTHS = {"f16": (8, 16), "bf16": (8, 16), "tf32": (4, 8), "s8": (16, 32), "u8": (16, 32)}
_ACCUMULATORS = {"f16": ("f32", "f16"), "bf16": ("f32",), "tf32": ("f32",), "s8": ("s32",), "u8": ("s32",)}


def _aligned(d: Decoder) -> None:
    d.choice("sync")
    d.choice("aligned")
    everyone = np.array([0xFFFF_FFFF], np.uint32)
    d.members = lambda threads: everyone


def _require_whole_warps(threads: Threads, opcode: str) -> None:
    if threads.count != WARP * threads.warp_count:
        partial = threads.ballot(np.array([True])) != 0xFFFF_FFFF
        raise threads.fault("deadlock", f"runs `{opcode}`, which needs all 32 threads of its warp", partial)


def _tile(threads: Threads, register: Array, type: PtxType) -> Array:
    if type.name == "tf32":
        register = register & 0xFFFF_E000
    return threads.spread(register).view(type.element).astype(np.float64).reshape(threads.warp_count, 8, -1)


def _transposed(register: Array) -> Array:
    return register.view(np.uint16).reshape(-1, 8, 8).transpose(0, 2, 1).copy().reshape(-1).view(np.uint32)


@instruction("mma")
def multiply_accumulate(d: Decoder) -> Run:
    """The manual leaves the order and rounding of the sum open. Here it is made in f64 and rounded once."""
    _aligned(d)
    d.choice("row")
    d.choice("col")
    result, left = d.type("f32", "f16", "s32"), d.type(*_DEPTHS)
    right = d.type("s8", "u8") if left.bits == 8 else d.type(left.name)
    if result.name not in _ACCUMULATORS[left.name]:
        raise d.error(f"`mma` on .{left.name} cannot give .{result.name}")
    d.type(result.name)
    depth = int(d.choice(*(f"m16n8k{depth}" for depth in _DEPTHS[left.name]))[6:])
    steps, saturates = depth * left.bytes // 16, result.name == "s32" and d.flag("satfinite")
    targets = [d.destination(B32, operand) for operand in d.group(result.bytes)]
    a, b, c = ([d.read(B32, operand) for operand in d.group(count)] for count in (2 * steps, steps, result.bytes))

    def joined(threads: Threads, readers: list[Reader], type: PtxType) -> Array:
        return np.concatenate([_tile(threads, read(threads), type) for read in readers], axis=2)

    def run(threads: Threads) -> None:
        _require_whole_warps(threads, "mma")
        columns, registers = joined(threads, b, right).transpose(0, 2, 1), []
        addends = [read(threads) for read in c]
        if result.bytes == 4:
            addends = [pack(addends[:2]), pack(addends[2:])]
        for half in (0, 1):
            total = (joined(threads, a[half::2], left) @ columns + _tile(threads, addends[half], result)).reshape(-1)
            if result.is_float:
                total = with_canonical_nan(narrow(total, result.element, "rn"))
            else:
                total = (np.clip(total, -(2**31), 2**31 - 1) if saturates else total).astype(np.int64).astype(np.int32)
            registers += list(total.view(np.uint32).reshape(threads.count, -1).T.copy())
        threads.update(zip(targets, registers))

    return run


@instruction("ldmatrix", "stmatrix")
def move_matrices(d: Decoder) -> Run:
    """Lanes 8i to 8i + 7 give the addresses of the rows of matrix i."""
    _aligned(d)
    d.choice("m8n8")
    d.type("b16")
    count, transposes, space = int(d.choice("x1", "x2", "x4")[1]), d.flag("trans"), state_space(d)
    access = MemoryAccess(space, 16, d.source.line)
    targets = [d.destination(B32, operand) for operand in d.group(count)] if d.opcode == "ldmatrix" else []
    address = d.address(space)
    sources = [] if targets else [d.read(B32, operand) for operand in d.group(count)]

    def run(threads: Threads) -> None:
        _require_whole_warps(threads, d.opcode)
        positions = np.flatnonzero(threads.lane_in_warp < 8 * count)
        givers, addresses = threads.subset(positions), threads.spread(address(threads))[positions]
        if sources:
            values = [threads.spread(read(threads)) for read in sources]
            tiles = [(_transposed(value) if transposes else value).reshape(-1, WARP) for value in values]
            access.store(givers, addresses, np.stack(tiles, axis=1).reshape(-1))
            return
        matrices = access.load(givers, addresses).view(np.uint32).reshape(-1, count, WARP)
        for position, target in enumerate(targets):
            value = matrices[:, position].flatten()
            threads[target] = _transposed(value) if transposes else value

    return run


@instruction("movmatrix")
def transpose_matrix(d: Decoder) -> Run:
    _aligned(d)
    for modifier in ("m8n8", "trans", "b16"):
        d.choice(modifier)
    target, source = d.destination(B32), d.read(B32)

    def run(threads: Threads) -> None:
        _require_whole_warps(threads, "movmatrix")
        threads[target] = _transposed(threads.spread(source(threads)))

    return run
