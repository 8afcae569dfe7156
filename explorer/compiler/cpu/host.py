"""The host program of a CPU. It is compiled too, so no Python runs between kernels."""

from __future__ import annotations

from collections.abc import Iterator

from explorer.base.dtypes import U64
from explorer.compiler.cpu.tasks import spread
from explorer.compiler.loops.ir import POINTER, Value
from explorer.compiler.lower.host import HostLowering, element_type
from explorer.compiler.plan.buffers import Allocation
from explorer.compiler.plan.sequence import HostCall, Tensor
from explorer.hlo.shapes import ArrayShape, Shape, TupleShape
from explorer.system.ffi import c_address


class CpuHost(HostLowering):
    spread = staticmethod(spread)

    def _alignment(self, place: Allocation) -> int:
        """Arrays that the caller or the stack provides need not be aligned beyond their elements."""
        if place.home == "argument" or self.apart or place in self.locals:
            return max(1, element_type(place).bytes)
        return super()._alignment(place)

    def _clock(self) -> Value | None:
        return self.b.call("llvm.readcyclecounter", result=U64)[0] if self.options.profile else None

    def _call_out(self, step: HostCall) -> None:
        b, op = self.b, step.op
        target = op["custom_call_target"] if op.opcode == "custom-call" else None
        if address := c_address(self.options.custom_calls.get(target)) if target else None:
            self.result.c_functions.append(address)
            operands = self._pointer(TupleShape(tuple(x.shape for x in op.operands)), iter(step.reads))
            function = b.load(self.functions, len(self.result.c_functions))
            b.call(function, self._pointer(op.shape, iter(step.writes)), operands)
        else:
            number = self._callback(step)
            b.call(b.load(self.functions, 0), self.cancelled, number)

    def _pointer(self, shape: Shape, tensors: Iterator[Tensor]) -> Value:
        """As XLA's C convention has it, a tuple is a table of pointers."""
        if isinstance(shape, ArrayShape):
            return self._buffer(next(tensors))
        table = self.b.alloc(POINTER, max(1, len(shape.elements)))
        for k, element in enumerate(shape.elements):
            self.b.store(table, k, self._pointer(element, tensors))
        return table
