"""Times measured on a GPU with events: of the transfers, of each kernel, and of the whole sequence of launches."""

from __future__ import annotations

import statistics
import weakref
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from explorer.answers.device_calls import prepared
from explorer.answers.racing import Turn
from explorer.base.dtypes import Array
from explorer.base.errors import HloError
from explorer.base.provenance import Lineage
from explorer.base.symbolic import evaluate
from explorer.compiler.compilation import ExplorerCompilation
from explorer.compiler.loops.ir import Function
from explorer.reference.host_io import Outside
from explorer.runtime.cuda.device import Device, Event, Kernel
from explorer.runtime.cuda.runner import Call, DeviceRunner
from explorer.runtime.cuda.work import Launch, Repeat, Work, tally
from explorer.runtime.executable import Executable
from explorer.runtime.timer import Budget, Timer, seconds_of
from explorer.runtime.values import nest

_BUDGET = Budget(0.25, most_runs=50)  # for each kind of run
_TIMED_LAUNCHES = 2  # of each function, in one run
_PAUSE = """.version 8.0
.target sm_75
.address_size 64
.visible .entry pause()
{
    .reg .pred %more;
    .reg .b32 %naps;
    mov.u32 %naps, 0;
nap:
    nanosleep.u32 50000;
    add.u32 %naps, %naps, 1;
    setp.lt.u32 %more, %naps, 8;
    @%more bra nap;
    ret;
}
"""
_pauses: weakref.WeakKeyDictionary[Device, Kernel] = weakref.WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class KernelTime:
    """`seconds` are samples of one launch, or of one of each function where the kernel has several."""

    name: str
    lineage: Lineage | None = field(repr=False)
    launches: int  # in one run
    seconds: list[float] = field(repr=False)
    bytes: int | None  # that one launch must move, counted and not measured; None for a copy that the planner put in
    peak_bandwidth: float | None

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    @property
    def bandwidth(self) -> float | None:
        """Bytes a second. It can pass the peak where the data stays in the L2 cache."""
        return self.bytes / self.median if self.bytes is not None and self.median else None

    @property
    def fraction_of_peak(self) -> float | None:
        return self.bandwidth / self.peak_bandwidth if self.bandwidth is not None and self.peak_bandwidth else None


@dataclass(frozen=True, eq=False)
class GpuTiming:
    target: str
    device: str
    peak_bandwidth: float | None  # bytes a second, from the memory's clock and width
    cold: bool  # the L2 cache was flushed before each timed sequence and kernel
    as_graph: bool
    seconds: list[float] = field(repr=False)  # of the whole sequence, without the two transfers
    upload_seconds: list[float] = field(repr=False)
    download_seconds: list[float] = field(repr=False)
    kernels: list[KernelTime]  # those that ran, in order
    arguments: list[Any] = field(repr=False)
    result: Any = field(repr=False)

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


class Stopwatch:
    def __init__(self, device: Device, cold: bool) -> None:
        self._device, self._cold = device, cold
        if device not in _pauses:
            _pauses[device] = device.load_module(_PAUSE)["pause"]

    def around(self, work: Callable[[], object], queued: bool = True) -> tuple[Event, Event]:
        """Queued behind a kernel that sleeps, so that the GPU does not wait for Python between the events."""
        device = self._device
        if queued:
            if self._cold:
                device.flush_l2()
            device.launch(_pauses[device], 1, 1, [])
        start = device.record_event()
        work()
        return start, device.record_event()

    def seconds_of(self, work: Callable[[], object], queued: bool = True) -> float:
        return self._device.seconds_between(*self.around(work, queued))

    def samples(self, work: Callable[[], object], queued: bool = True) -> list[float]:
        return Timer(has_run=True).repeat(partial(self.seconds_of, work, queued), _BUDGET)


def gpu_turn(executable: Executable, arguments: Sequence[Any], by_events: bool) -> Turn:
    """Times the launches, with the arguments on the GPU already.

    Without events, the time is by the wall clock from the first launch until the GPU is done, as XLA's is.
    """
    runner, timer = executable.runner, Timer()
    assert isinstance(runner, DeviceRunner)
    _, arrays, sizes = prepared(executable, arguments)
    device, outside = runner.device, Outside(None, lambda value: None, executable.options.custom_calls)

    def finish(call: Call) -> None:
        call.execute()
        device.synchronise()

    def turn(budget: Budget) -> list[float]:
        with runner.call(arrays, sizes, outside) as call:
            call.upload()
            device.synchronise()
            if by_events:
                return timer.repeat(partial(Stopwatch(device, cold=False).seconds_of, call.execute), budget)
            return timer.repeat(partial(seconds_of, partial(finish, call)), budget)

    return turn


def time_on_gpu(
    compilation: ExplorerCompilation, target: str, arguments: Sequence[Any] = (), cold: bool = False
) -> GpuTiming:
    """Parameters past `arguments` get made-up values. One untimed run comes first, and gives the result."""
    if not target.startswith("cuda"):
        raise HloError(f"{target} gives no GPU times", hint='To time a program on the GPU, use target="cuda".')
    executable = compilation.executable(target)
    runner = executable.runner
    assert isinstance(runner, DeviceRunner)
    given, arrays, sizes = prepared(executable, arguments)
    device, outside = runner.device, Outside(None, lambda value: None, compilation.options.custom_calls)
    stopwatch = Stopwatch(device, cold)
    with runner.call(arrays, sizes, outside) as call:
        call.upload()
        call.execute()
        result = nest(compilation.module.entry.root.shape, iter(call.download()))
        whole = stopwatch.samples(call.execute)
        upload, download = (stopwatch.samples(transfer, queued=False) for transfer in (call.upload, call.download))
        host = _TimingHost(runner, call, stopwatch)
        counted = len(Timer(has_run=True).repeat(partial(seconds_of, host.run), _BUDGET))

    fusions = {fusion.name: fusion for fusion in compilation.fused.fusions.values()}
    parts = defaultdict(list)
    for function in host.seconds:
        parts[runner.lowered.kernels[function]].append(function)
    kernels = [
        KernelTime(
            name,
            fusions[name].op.lineage if name in fusions else functions[0].lineage,
            host.launches[functions[0]],
            [sum(times) for times in zip(*(host.samples(function, counted) for function in functions))],
            evaluate(fusions[name].bytes, sizes) if name in fusions else None,
            device.peak_bandwidth,
        )
        for name, functions in parts.items()
    ]
    described = device.name, device.peak_bandwidth, cold, device.has_graphs
    return GpuTiming(target, *described, whole, upload, download, kernels, given, result)


class _TimingHost:
    """Runs the program in its true order, with events around the first launches of each function."""

    def __init__(self, runner: DeviceRunner, call: Call, stopwatch: Stopwatch) -> None:
        self._runner, self._call, self._stopwatch = runner, call, stopwatch
        self.seconds: defaultdict[Function, list[float]] = defaultdict(list)
        self.launches: Counter[Function] = Counter()
        self._events: list[tuple[Function, tuple[Event, Event]]] = []

    def run(self) -> None:
        self.launches.clear()
        self._call.walk(self)
        self._call.flush()
        for function, events in self._events:
            self.seconds[function].append(self._runner.device.seconds_between(*events))
        self._events.clear()

    def samples(self, function: Function, runs: int) -> list[float]:
        """Those of the last so many runs."""
        return self.seconds[function][-runs * min(self.launches[function], _TIMED_LAUNCHES) :]

    def launch(self, work: Work) -> None:
        if isinstance(work, Launch) and self.launches[work.function] < _TIMED_LAUNCHES:
            self._call.flush()
            self._events.append((work.function, self._stopwatch.around(partial(self._runner.issue, work))))
            self.launches[work.function] += 1
            return
        if isinstance(work, Repeat):
            for item in work.body * min(work.times, _TIMED_LAUNCHES):
                self.launch(item)
            if work.times <= _TIMED_LAUNCHES:
                return
            work = Repeat(work.times - _TIMED_LAUNCHES, work.body)
        self._call.launch(work)
        for launch, times in tally([work]):
            self.launches[launch.function] += times

    def read(self, address: int, into: Array) -> None:
        self._call.read(address, into)

    def call_back(self, number: int) -> None:
        self._call.call_back(number)
