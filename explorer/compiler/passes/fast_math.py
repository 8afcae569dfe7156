"""Rewrites that change the rounding, for `fast_math=True`."""

from __future__ import annotations

from explorer.base.dtypes import F32, F64
from explorer.compiler.passes.driver import Pass
from explorer.hlo.builder import Builder
from explorer.hlo.ir import Instruction

fast_math = Pass("fast-math")


@fast_math.rule("divide")
def multiply_by_reciprocal(b: Builder, op: Instruction) -> Instruction | None:
    """One division serves all the elements that share a divisor."""
    x, divisor = op.operands
    if op.dtype not in (F32, F64) or divisor.opcode != "broadcast":
        return None
    reciprocal = b.add("divide", b.full(1, divisor.operands[0].array), divisor.operands[0])
    return b.add("multiply", x, b.broadcast(reciprocal, op.dims, divisor["dimensions"]))


@fast_math.rule("add")
def fuse_multiply_add(b: Builder, op: Instruction) -> Instruction | None:
    for product, addend in (op.operands, op.operands[::-1]):
        if op.dtype in (F32, F64) and product.opcode == "multiply":
            return b.add("fma", *product.operands, addend)
    return None
