"""Run a lowered program on a device: a GPU, or the simulator."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from explorer.base.dtypes import Array
from explorer.base.errors import HloError
from explorer.base.provenance import Lineage
from explorer.base.symbolic import Var, evaluate
from explorer.compiler.llvm.emit import plain_symbol
from explorer.compiler.loops import ir
from explorer.compiler.lower.host import RESULT_ALIGNMENT, Lowered
from explorer.compiler.plan.sequence import Tensor
from explorer.hlo.shapes import ArrayShape
from explorer.reference.host_io import Outside
from explorer.runtime import callbacks
from explorer.runtime.cuda.device import Argument, Device, Kernel
from explorer.runtime.cuda.device_array import DeviceArray, device_array
from explorer.runtime.cuda.walker import Host, walk
from explorer.runtime.cuda.work import Launch, Replay, Work, as_graphs
from explorer.runtime.cuda.workspace import Workspace
from explorer.simulator.faults import SimulationError
from explorer.system.free_memory import check_memory, keepers

_MOST_GRAPHS = 64
_MOST_NAMES = 8
_MOST_BLOCKS = 2**31 - 1


class DeviceRunner:
    """`lineages` has the instruction of each line of the PTX, for the simulator's faults, or is empty."""

    def __init__(
        self, lowered: Lowered, ptx: str, lineages: Sequence[Lineage | None], open_device: Callable[[], Device]
    ) -> None:
        self.lowered, self._ptx, self._lineages, self._open_device = lowered, ptx, lineages, open_device
        self._kernels: dict[ir.Function, tuple[Kernel, int]] = {}
        self._spare: deque[Workspace] = deque()
        keepers[id(self._spare)] = self._spare

    @cached_property
    def device(self) -> Device:
        """Threads that make the first call at once must agree on one."""
        device: Device = vars(self).setdefault("device", self._open_device())
        return device

    def load(self) -> None:
        device = self.device
        if self.lowered.kernels and not self._kernels:
            loaded = device.load_module(self._ptx)
            self._kernels = {
                function: (loaded[plain_symbol(function)], evaluate(function.extent("thread") or 1, {}))
                for function in self.lowered.kernels
            }

    def replace(self, functions: Sequence[ir.Function], ptx: str) -> None:
        """From now on, these come from another module."""
        self.load()
        loaded = self.device.load_module(ptx)
        for function in functions:
            self._kernels[function] = loaded[plain_symbol(function)], self._kernels[function][1]

    def adopt(self, given: Any) -> DeviceArray | None:
        array = None if self.device.is_simulated else device_array(given)
        if array and array.nbytes:
            return replace(array, address=self.device.borrow(array.address, array.stream))
        return array

    def run(self, arguments: Sequence[Any], sizes: Mapping[Var, int], outside: Outside) -> list[Array]:
        with self.call(arguments, sizes, outside) as call:
            call.upload()
            call.execute()
            return call.download()

    @contextmanager
    def call(self, arguments: Sequence[Any], sizes: Mapping[Var, int], outside: Outside) -> Iterator[Call]:
        """A call in its three parts, so that each can be timed or repeated."""
        self.load()
        try:
            workspace = self._spare.pop()
        except IndexError:
            workspace = None
        if workspace is None or workspace.sizes != sizes:
            del workspace  # its memory is free before the new one needs it
            workspace = Workspace(self.device, self.lowered, sizes)
        try:
            yield Call(self, workspace, arguments, outside)
        except BaseException as fault:
            workspace.free()  # a notebook keeps the last traceback, and with it this frame
            if isinstance(fault, SimulationError):
                self._name_the_op(fault)
            raise
        self._spare.append(workspace)

    def _name_the_op(self, fault: SimulationError) -> None:
        if fault.line and self._lineages and (lineage := self._lineages[fault.line - 1]):
            fault.hint = f"That line was made for {', '.join(sorted(lineage.origins)[:_MOST_NAMES])}."

    def record(self, launches: Sequence[Launch]) -> Replay:
        def issue_all() -> None:
            for launch in launches:
                self.issue(launch)

        return self.device.record(issue_all)

    def issue(self, launch: Launch) -> None:
        if launch.blocks > _MOST_BLOCKS:
            raise HloError(f"{launch.function.name} needs {launch.blocks:,} blocks, more than a GPU's grid holds")
        kernel, threads = self._kernels[launch.function]
        pairs = zip(launch.function.parameters, launch.arguments, strict=True)
        arguments: list[Argument] = [x if isinstance(p, ir.Buffer) else p.dtype.numpy.type(x) for p, x in pairs]
        self.device.launch(kernel, launch.blocks, threads, arguments)


class Call:
    """Launches are held back until something is read, and then replayed as one graph."""

    def __init__(self, runner: DeviceRunner, workspace: Workspace, arguments: Sequence[Any], outside: Outside) -> None:
        self._runner, self._workspace, self._outside, self._device = runner, workspace, outside, runner.device
        self._plan = plan = runner.lowered.plan
        self._arguments = {plan.places[tensor]: given for tensor, given in zip(plan.program.arguments, arguments)}
        self._in_place = {
            place: given.address
            for place, given in self._arguments.items()
            if isinstance(given, DeviceArray) and given.is_contiguous and given.address % RESULT_ALIGNMENT == 0
        }
        self._held: list[Work] = []
        self._replays: list[Replay] | None = None  # all so far, as long as nothing has come back to the host

    def upload(self) -> None:
        for place, given in self._arguments.items():
            if not given.nbytes or place in self._in_place:
                continue
            address = self._workspace.address(place)
            if not isinstance(given, DeviceArray):
                self._device.copy_to_device(address, given)
            elif given.is_contiguous:
                self._device.copy_on_device(address, given.address, given.nbytes)
            else:
                self._device.copy_to_device(address, given.on_host(self._device))

    def execute(self) -> None:
        workspace, key = self._workspace, tuple(self._addresses())
        if workspace.whole and workspace.whole[0] == key:
            for replay in workspace.whole[1]:
                replay()
            return
        self._replays = []
        self.walk(self)
        self.flush()
        if self._replays is not None:
            workspace.whole = key, self._replays

    def walk(self, host: Host) -> None:
        """An analysis passes a host of its own, which stands between the program and this call."""
        main, workspace = self._runner.lowered.main, self._workspace
        sizes = {value: workspace.sizes[var] for var, value in main.sizes.items()}
        walk(main, dict(zip(main.parameters, self._addresses())) | sizes, workspace, host)

    def download(self) -> list[Array]:
        results = [self._fetch(tensor, tensor.shape) for tensor in self._plan.program.results]
        self._device.synchronise()
        return results

    # What the walker asks of its host

    def launch(self, work: Work) -> None:
        self._held.append(work)

    def read(self, address: int, into: Array) -> None:
        self.flush()
        self._replays = None
        self._device.copy_to_host(into, address)

    def call_back(self, number: int) -> None:
        self.flush()
        self._replays = None
        step = self._runner.lowered.callbacks[number]
        reads, writes = step.arrays(lambda tensor, shape: self._fetch(tensor, shape, tensor in step.reads))
        callbacks.serve(step.op, reads, writes, self._outside)
        for tensor, array in zip(step.writes, writes):
            if array.nbytes:
                self._device.copy_to_device(self.address(tensor), array)

    def flush(self) -> None:
        work, graphs = tuple(self._held), self._workspace.graphs
        self._held.clear()
        if not work:
            return
        replay = graphs.pop(work, None) or as_graphs(work, self._runner.record)
        if len(graphs) == _MOST_GRAPHS:
            del graphs[next(iter(graphs))]
        graphs[work] = replay
        replay()
        if self._replays is not None:
            self._replays.append(replay)

    def _addresses(self) -> Iterator[int]:
        return (self._in_place.get(place) or self._workspace.address(place) for place in self._runner.lowered.passed)

    def address(self, tensor: Tensor) -> int:
        place = self._plan.places[tensor]
        return self._in_place.get(place) or self._workspace.address(place)

    def _fetch(self, tensor: Tensor, shape: ArrayShape, has_data: bool = True) -> Array:
        check_memory(evaluate(shape.bytes, self._workspace.sizes))
        array = np.empty([evaluate(dim, self._workspace.sizes) for dim in shape.dims], shape.dtype.numpy)
        if has_data and array.nbytes:
            self._device.copy_to_host(array, self.address(tensor))
        return array
