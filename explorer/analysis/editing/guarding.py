"""Runs in which an edit cannot leave its arrays unnoticed, nor profit from what they held before."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from explorer.analysis.editing.messages import OVERRUN
from explorer.dtypes import PRED, Array
from explorer.errors import HloError
from explorer.free_memory import check_memory
from explorer.hlo.sizes import size_variables
from explorer.lower.host import RESULT_ALIGNMENT, Lowered, lower
from explorer.outside import Outside
from explorer.pipeline import Backend
from explorer.plan.buffers import ALIGNMENT, Allocation
from explorer.symbolic import Var, evaluate
from explorer.targets.cpu.guard_pages import Fenced, changed_beside, reporting_faults
from explorer.targets.cpu.runner import NativeRunner
from explorer.targets.cuda.guard_zones import GuardedWorkspace
from explorer.targets.cuda.runner import Call, DeviceRunner


class Guard(NamedTuple):
    at_end: bool  # which end of each array touches a guard page
    byte: int  # what memory holds until it is written
    truth: int  # the same for an array of pred

    def fill(self, place: Allocation) -> int:
        return self.truth if place.first.shape.dtype is PRED else self.byte


# The first reads as NaN, -1 or true, the second as a huge number or false. No right answer is both.
GUARDS = Guard(True, 0xFF, 1), Guard(False, 0x7F, 0)


class ApartBackend(Backend):
    """The same kernels, under a host program that is handed every array by itself."""

    @cached_property
    def loops(self) -> Lowered:
        return lower(self.buffers, size_variables(self.fused.module), self.machine, self.options, apart=True)


class GuardedRunner:
    """Around a runner for an `ApartBackend`. A run that strays raises, or on the CPU may end the process."""

    def __init__(self, runner: NativeRunner | DeviceRunner, guard: Guard) -> None:
        self._runner, self._guard, self._lowered = runner, guard, runner.lowered

    def run(self, arguments: Sequence[Array], sizes: Mapping[Var, int], outside: Outside) -> list[Array]:
        plan = self._lowered.plan
        given = {plan.places[tensor]: array for tensor, array in zip(plan.program.arguments, arguments)}
        given |= {place: place.first.data for place in self._lowered.passed if place.home == "constant"}
        if isinstance(self._runner, NativeRunner):
            return self._on_cpu(self._runner, given, sizes, outside)
        return self._on_device(self._runner, given, arguments, sizes, outside)

    def _on_cpu(
        self, runner: NativeRunner, given: Mapping[Allocation, Array], sizes: Mapping[Var, int], outside: Outside
    ) -> list[Array]:
        check_memory(sum(evaluate(place.bytes, sizes) for place in self._lowered.passed), "the edit's guarded run")
        fenced, arrays = {}, {}
        for place in self._lowered.passed:
            shape, fill = place.first.shape, self._guard.fill(place)
            alignment = {"argument": 1, "result": RESULT_ALIGNMENT}.get(place.home, ALIGNMENT)
            fenced[place] = Fenced(evaluate(place.bytes, sizes), self._guard.at_end, alignment, fill, given.get(place))
            dims = [evaluate(dim, sizes) for dim in shape.dims]
            arrays[place] = np.ndarray(dims, shape.dtype.numpy, fenced[place].bytes)
        with reporting_faults(partial(_report, fenced, sizes)):
            runner.run_in(arrays, sizes, outside)
        for place, memory in fenced.items():
            if (offset := memory.stray_write()) is not None:
                raise HloError(_strayed("wrote", place, offset, sizes))
        plan = self._lowered.plan
        return [arrays[plan.places[tensor]].copy() for tensor in plan.program.results]

    def _on_device(
        self,
        runner: DeviceRunner,
        given: Mapping[Allocation, Array],
        arguments: Sequence[Array],
        sizes: Mapping[Var, int],
        outside: Outside,
    ) -> list[Array]:
        workspace = GuardedWorkspace(runner.device, self._lowered, sizes, self._guard.fill)
        try:
            call = Call(runner, workspace, arguments, outside)
            call.upload()
            call.execute()
            results = call.download()
            for place in self._lowered.passed:
                size, fill = evaluate(place.bytes, sizes), self._guard.fill(place)
                if (offset := changed_beside(*workspace.zones(place), size, fill)) is not None:
                    raise HloError(_strayed("wrote", place, offset, sizes))
                if place in given and workspace.content(place).tobytes() != given[place].tobytes():
                    raise HloError(_changed(place))
            return results
        finally:
            workspace.free()


def _report(fenced: Mapping[Allocation, Fenced], sizes: Mapping[Var, int], address: int) -> None:
    """The process is about to end, so the notebook gets this among its last words."""
    for place, memory in fenced.items():
        if (offset := memory.offset_of(address)) is not None:
            is_inside = 0 <= offset < memory.bytes.size
            words = _changed(place) if is_inside else _strayed("read or wrote", place, offset, sizes)
            os.write(2, f"\n{OVERRUN}{words}\n".encode())


def _strayed(verb: str, place: Allocation, offset: int, sizes: Mapping[Var, int]) -> str:
    shape = place.first.shape
    where = "before the start" if offset < 0 else "past the end"
    element, count = offset // max(shape.dtype.bytes, 1), evaluate(shape.size, sizes)
    return f"the edit {verb} {where} of {_name(place)}: at element {element:,}, of {count:,}"


def _changed(place: Allocation) -> str:
    return f"the edit changed the program's {place.home}s, which a kernel may only read: it wrote to {_name(place)}"


def _name(place: Allocation) -> str:
    """Several arrays can take turns in one place."""
    names = list(dict.fromkeys(tensor.name for tensor in place.tensors))
    return f"the {place.home} {' or '.join(names[:4])} ({place.first.shape})"
