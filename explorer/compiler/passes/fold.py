"""Compute what depends only on small constants."""

from __future__ import annotations

from explorer import reference
from explorer.compiler.passes.driver import Pass
from explorer.hlo.builder import Builder
from explorer.hlo.ir import Instruction
from explorer.hlo.ops import OPS
from explorer.hlo.shapes import ArrayShape

MOST_ELEMENTS = 4096

fold = Pass("fold")


@fold.rule(*(op.name for op in OPS.values() if op.category in ("elementwise", "movement")))
def fold_constants(b: Builder, op: Instruction) -> Instruction | None:
    """Never into more data than there was: a broadcast is smaller, and faster, as it stands."""
    if not op.operands or not all(x.opcode == "constant" and _size(x) is not None for x in op.operands):
        return None
    size = _size(op)
    if size is None or size > sum(_size(x) or 0 for x in op.operands) or not reference.supports(op.opcode):
        return None
    if op.opcode == "broadcast" or any(x["literal"] is None for x in op.operands):
        return None
    return b.constant(reference.evaluate_instruction(op, [x["literal"] for x in op.operands]), op.dtype, op.name)


def _size(op: Instruction) -> int | None:
    size = op.shape.size if isinstance(op.shape, ArrayShape) else None
    return size if isinstance(size, int) and size <= MOST_ELEMENTS else None
