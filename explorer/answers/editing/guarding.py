"""Runs in which an edit cannot leave its arrays unnoticed, nor profit from what they held before."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from explorer.answers.editing.exposed_code import ExposedCode
from explorer.answers.editing.messages import OVERRUN
from explorer.base.dtypes import PRED, Array, DType
from explorer.base.errors import HloError
from explorer.base.symbolic import Var, evaluate
from explorer.compiler.cpu.runner import NativeRunner
from explorer.compiler.lower.host import Lowered
from explorer.compiler.pipeline import Codegen
from explorer.compiler.plan.buffers import Allocation
from explorer.hlo.shapes import ArrayShape
from explorer.reference.host_io import HostIO
from explorer.runtime.cpu.guard_pages import Fenced, changed_beside, reporting_faults
from explorer.runtime.cpu.memory import address_of
from explorer.runtime.cuda.runner import DeviceCall, DeviceRunner
from explorer.runtime.cuda.workspace import GuardedWorkspace
from explorer.system.free_memory import check_memory

_MOST_NAMES = 4


class GuardMode(NamedTuple):
    at_end: bool  # which end of each array touches a guard page
    byte: int  # what memory holds until it is written
    truth: int  # the same for an array of pred

    def fill(self, dtype: DType) -> int:
        return self.truth if dtype is PRED else self.byte


# The first reads as NaN, -1 or true, the second as a huge number or false. No right answer is both.
GUARDS = GuardMode(True, 0xFF, 1), GuardMode(False, 0x7F, 0)


class ApartCodegen(Codegen):
    """The same kernels, under a host program that is handed every array by itself."""

    @cached_property
    def loops(self) -> Lowered:
        return self.lower(apart=True)


class GuardedRunner:
    """Around a runner for an `ApartCodegen`. A run that strays raises, or on the CPU may end the process."""

    guard = GUARDS[0]

    def __init__(self, runner: NativeRunner | DeviceRunner, lowered: Lowered, code: ExposedCode | None = None) -> None:
        """`code` is the edited kernel's, on a CPU."""
        self.runner, self._code, self._lowered = runner, code, lowered

    def run(self, arguments: Sequence[Array], sizes: Mapping[Var, int], host_io: HostIO) -> list[Array]:
        plan = self._lowered.plan
        inputs = {plan.places[tensor]: array for tensor, array in zip(plan.program.arguments, arguments)}
        inputs |= {place: place.first.data for place in self._lowered.passed if place.home == "constant"}
        if isinstance(self.runner, NativeRunner):
            return self._on_cpu(self.runner, inputs, sizes, host_io)
        return self._on_device(self.runner, inputs, arguments, sizes, host_io)

    def _on_cpu(
        self, runner: NativeRunner, inputs: Mapping[Allocation, Array], sizes: Mapping[Var, int], host_io: HostIO
    ) -> list[Array]:
        check_memory(sum(evaluate(place.bytes, sizes) for place in self._lowered.passed), "the edit's guarded run")
        fenced: list[tuple[_Named, Fenced]] = []

        def fence(array: _Named, content: Array | None = None) -> Array:
            size, dtype = math.prod(array.dims) * array.dtype.bytes, array.dtype
            fenced.append((array, Fenced(size, self.guard.at_end, 1, self.guard.fill(dtype), content)))
            return np.ndarray(array.dims, dtype.numpy, fenced[-1][1].bytes)

        arrays = {place: fence(_named(place, sizes), inputs.get(place)) for place in self._lowered.passed}
        assert self._code
        for k, (name, shape) in enumerate(self._code.stack_arrays):
            array = _Named("stack array", f"%{name}", shape.dtype, (evaluate(shape.size, {}),))
            self._code.addresses[k] = address_of(fence(array))
        with reporting_faults(partial(_report, fenced)):
            runner.run_in(arrays, sizes, host_io)
        for array, memory in fenced:
            if (offset := memory.stray_write()) is not None:
                raise HloError(array.overrun("wrote", offset))
        plan = self._lowered.plan
        return [arrays[plan.places[tensor]].copy() for tensor in plan.program.results]

    def _on_device(
        self,
        runner: DeviceRunner,
        inputs: Mapping[Allocation, Array],
        arguments: Sequence[Array],
        sizes: Mapping[Var, int],
        host_io: HostIO,
    ) -> list[Array]:
        workspace = GuardedWorkspace(runner.device, runner.program, sizes, self.guard.fill)
        try:
            call = DeviceCall(runner, workspace, arguments, host_io)
            call.upload()
            call.execute()
            results = call.download()
            for place, buffer in zip(self._lowered.plan.allocations, runner.program.buffers, strict=True):
                size, fill = workspace.bytes_of(buffer), self.guard.fill(buffer.shape.dtype)
                if (offset := changed_beside(*workspace.zones(buffer), size, fill)) is not None:
                    raise HloError(_named(place, sizes).overrun("wrote", offset))
                if place in inputs and workspace.content(buffer).tobytes() != inputs[place].tobytes():
                    raise HloError(_named(place, sizes).changed())
            return results
        finally:
            workspace.free()


class _Named(NamedTuple):
    """An array, as the user is told of it."""

    role: str
    name: str
    dtype: DType
    dims: tuple[int, ...]

    def __str__(self) -> str:
        return f"the {self.role} {self.name} ({ArrayShape(self.dtype, self.dims)})"

    def overrun(self, verb: str, offset: int) -> str:
        where, element = "before the start" if offset < 0 else "past the end", offset // max(self.dtype.bytes, 1)
        return f"the edit {verb} {where} of {self}: at element {element:,}, of {math.prod(self.dims):,}"

    def changed(self) -> str:
        return f"the edit changed the program's {self.role}s, which a kernel may only read: it wrote to {self}"


def _named(place: Allocation, sizes: Mapping[Var, int]) -> _Named:
    """Several arrays can take turns in one place."""
    names, shape = list(dict.fromkeys(tensor.name for tensor in place.tensors)), place.first.shape
    dims = tuple(evaluate(dim, sizes) for dim in shape.dims)
    return _Named(place.home, " or ".join(names[:_MOST_NAMES]), shape.dtype, dims)


def _report(fenced: Sequence[tuple[_Named, Fenced]], address: int) -> None:
    """The process is about to end, so the notebook gets this among its last words."""
    for array, memory in fenced:
        if (offset := memory.offset_of(address)) is not None:
            words = array.changed() if 0 <= offset < memory.bytes.size else array.overrun("read or wrote", offset)
            os.write(2, f"\n{OVERRUN}{words}\n".encode())
