"""Batch normalisation as reductions and elementwise ops. Types below f32 are computed in f32."""

from __future__ import annotations

from explorer.base.dtypes import F32, F64, DType
from explorer.compiler.passes.expanders.terms import Term, size_of
from explorer.hlo.builder import Builder
from explorer.hlo.ir import Instruction
from explorer.hlo.shapes import ArrayShape, leaves


class _Batch:
    """The op's operands in the working type, and the ways between the whole array and one value a feature."""

    def __init__(self, b: Builder, op: Instruction) -> None:
        self.b, self.op = b, op
        self.dtype: DType = F64 if op.operands[0].dtype is F64 else F32
        self.operands = [Term(b, operand).to(self.dtype) for operand in op.operands]
        self.others = [d for d in range(len(op.operands[0].dims)) if d != op["feature_index"]]

    def spread(self, x: Term) -> Term:
        return Term(self.b, self.b.broadcast(x.op, self.op.operands[0].dims, [self.op["feature_index"]]))

    def sum(self, x: Term) -> Term:
        with (adder := Builder("add")).deriving("batch_norm", self.op):
            total = adder.add("add", *(adder.parameter(ArrayShape(self.dtype)) for _ in range(2)))
        zero = self.b.constant(0, self.dtype)
        return Term(self.b, self.b.add("reduce", x.op, zero, dimensions=self.others, to_apply=adder.finish(total)))

    def averaged(self, total: Term) -> Term:
        return total / size_of(self.b, self.op.operands[0], self.others, self.dtype)

    def inverse_deviation(self, variance: Term) -> Term:
        epsilon: float = self.op["epsilon"]
        return (variance + epsilon).apply("rsqrt")

    def normalised(self, centred: Term, scale: Term, offset: Term, variance: Term) -> Term:
        return centred * self.spread(self.inverse_deviation(variance) * scale) + self.spread(offset)

    def results(self, *values: Term) -> Instruction:
        return self.b.tuple(*(value.to(shape.dtype).op for value, shape in zip(values, leaves(self.op.shape))))


def inference(b: Builder, op: Instruction) -> Instruction:
    batch = _Batch(b, op)
    x, scale, offset, mean, variance = batch.operands
    return batch.normalised(x - batch.spread(mean), scale, offset, variance).to(op.dtype).op


def training(b: Builder, op: Instruction) -> Instruction:
    batch = _Batch(b, op)
    x, scale, offset = batch.operands
    mean = batch.averaged(batch.sum(x))
    centred = x - batch.spread(mean)
    variance = batch.averaged(batch.sum(centred * centred))
    return batch.results(batch.normalised(centred, scale, offset, variance), mean, variance)


def grad(b: Builder, op: Instruction) -> Instruction:
    batch = _Batch(b, op)
    x, scale, mean, variance, upstream = batch.operands
    inverse = batch.inverse_deviation(variance)
    unit = (x - batch.spread(mean)) * batch.spread(inverse)
    grad_scale, grad_offset = batch.sum(upstream * unit), batch.sum(upstream)
    rest = upstream - batch.spread(batch.averaged(grad_offset)) - unit * batch.spread(batch.averaged(grad_scale))
    return batch.results(rest * batch.spread(scale * inverse), grad_scale, grad_offset)
