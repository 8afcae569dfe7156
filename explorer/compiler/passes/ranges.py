"""Integer arrays that are only sums and products of iotas and constants, and how large they can be."""

from __future__ import annotations

import math

from explorer.base.dtypes import DType
from explorer.base.symbolic import bounds
from explorer.hlo.builder import Builder
from explorer.hlo.ir import Instruction

_DEEPEST = 8


def largest(op: Instruction, depth: int = _DEEPEST) -> float:
    """A bound on such an array, whose elements are then not negative either. For any other it is infinite."""
    if not op.dtype.is_integer or not depth:
        return math.inf
    most = math.inf
    if op.opcode == "iota":
        most = max(0, bounds(op.dims[op["iota_dimension"]])[1] - 1)
    elif op.opcode == "constant" and not op.dims and op["literal"] is not None and op["literal"] >= 0:
        most = int(op["literal"])
    elif op.opcode in ("broadcast", "reshape"):
        most = largest(op.operands[0], depth - 1)
    elif op.opcode in ("add", "multiply") and (left := largest(op.operands[0], depth - 1)) < math.inf:
        right = largest(op.operands[1], depth - 1)
        most = left * right if op.opcode == "multiply" and right < math.inf else left + right
    return most if most < 1 << op.dtype.bits - op.dtype.is_signed else math.inf


def narrowed(b: Builder, op: Instruction, dtype: DType) -> Instruction:
    """The same array, computed in a narrower type. Sums and products wrap as a conversion does."""
    if op.opcode == "iota":
        return b.iota(dtype, op.dims, op["iota_dimension"])
    if op.opcode == "constant":
        return b.constant(op["literal"].astype(dtype.numpy), dtype)
    operands = [narrowed(b, x, dtype) for x in op.operands]
    if op.opcode == "reshape":
        return b.reshape(operands[0], op.dims)
    return (
        b.broadcast(operands[0], op.dims, op["dimensions"]) if op.opcode == "broadcast" else b.add(op.opcode, *operands)
    )
