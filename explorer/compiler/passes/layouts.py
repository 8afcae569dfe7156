"""Say with transposes and a reshape what a bitcast says with layouts. From here on, every array is row-major."""

from __future__ import annotations

from explorer.base.errors import HloError
from explorer.compiler.passes.driver import Pass
from explorer.hlo.builder import Builder
from explorer.hlo.ir import Instruction
from explorer.hlo.shapes import ArrayShape

layouts = Pass("layouts")


def _major_to_minor(shape: ArrayShape) -> list[int]:
    return list(reversed(shape.layout.minor_to_major)) if shape.layout else list(range(shape.rank))


@layouts.rule("bitcast")
def expand_bitcast(b: Builder, op: Instruction) -> Instruction:
    x, order = op.operands[0], _major_to_minor(op.array)
    stored, dims = b.transpose(x, _major_to_minor(x.array)), tuple(op.dims[d] for d in order)
    if x.dtype is not op.dtype:
        if {x.dtype.kind, op.dtype.kind} & {"complex", "pred"}:
            raise HloError(f"a bitcast from {x.dtype} to {op.dtype} cannot be compiled", op.span)
        narrower, wider = x.dtype.bits // op.dtype.bits, op.dtype.bits // x.dtype.bits
        stored = b.reshape(stored, (*dims, wider) if wider > 1 else x.dims if narrower > 1 else dims)
        converted = (*stored.dims, narrower) if narrower > 1 else dims
        stored = b.add("bitcast-convert", stored, shape=ArrayShape(op.dtype, converted))
    inverse = [order.index(d) for d in range(len(order))]
    # The result keeps its layout, since the next bitcast reads it.
    return b.add("transpose", b.reshape(stored, dims), shape=op.shape, dimensions=inverse)
