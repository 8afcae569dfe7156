"""What the simulator counts in a run of a whole program: by PTX line and by kernel. It has no times.

A large launch runs only some of its blocks, and a long loop some of its steps. What they write is then incomplete, as
is all that is computed from it. Such data never decides a loop or a branch, and never reaches a user's function.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from explorer.base.dtypes import Array
from explorer.base.errors import HloError
from explorer.base.symbolic import evaluate
from explorer.runtime.cuda.drivers import SimulatedDevice
from explorer.runtime.cuda.program import BufferView, DeviceFunction, DeviceProgram, HostStep
from explorer.runtime.cuda.runner import DeviceCall, DeviceRunner
from explorer.runtime.cuda.work import DeviceLaunch, Work, tally
from explorer.runtime.executable import RunnerInputs
from explorer.simulator import LineCounters, Settings, SimulationError
from explorer.simulator.threads import WARP

MOST_STEPS = 2_000_000
MOST_THREADS = 1 << 16
_SAMPLED_THREADS = 1 << 13
_MOST_FLOPS = 1 << 26
_MOST_TRIPS = 16
_STEPS_TO_LAUNCH = 100  # what setting a launch up costs the simulator
_MOST_NAMES = 5


@dataclass(eq=False)
class KernelCounts:
    name: str
    total: LineCounters = field(default_factory=LineCounters)
    launches: int = 0  # that the program asks for, of all the kernel's functions
    blocks: int = 0  # of all those launches
    simulated_blocks: int = 0  # what the counters cover
    read_incomplete_data: bool = False  # so counts that depend on values, as a gather's do, may differ in a full run

    @property
    def sampled(self) -> bool:
        return self.simulated_blocks < self.blocks


@dataclass(frozen=True, eq=False)
class Counts:
    """All figures are of what was simulated: none is scaled up."""

    lines: dict[int, LineCounters] = field(repr=False)  # by line of the PTX, from 1
    kernels: dict[str, KernelCounts]  # those that were reached, in order
    notes: list[str]  # sentences on what was left out; none if the whole program ran
    finished: bool  # the run came to the program's end

    @property
    def total(self) -> LineCounters:
        return sum(self.lines.values(), LineCounters())

    @property
    def sampled(self) -> bool:
        return any(kernel.sampled for kernel in self.kernels.values())


class Simulated(NamedTuple):
    """The last run of a trace on the simulator."""

    outcome: Counts | HloError
    program: DeviceProgram | None  # None if it did not come to a run
    targets: Sequence[str | None]  # of the trace's stages whose text is the PTX that ran
    notes: list[str]


def count(
    program: DeviceProgram,
    inputs: RunnerInputs,
    progress: Callable[[int, int], None] | None = None,
    *,
    most_threads: int = MOST_THREADS,
    most_steps: int = MOST_STEPS,
) -> Counts:
    """Launches of many threads or much work are sampled.

    `progress` gets the number of kernel functions that have run and the number that there are. It may raise to stop.
    """
    device = SimulatedDevice()
    with DeviceRunner(program, lambda: device).call(*inputs) as call:
        call.upload()
        return _CountingHost(call, device, progress, most_threads, most_steps).run()


class _Stop(Exception):
    """The run can go no further. The argument says why."""


class _CountingHost:
    def __init__(
        self,
        call: DeviceCall,
        device: SimulatedDevice,
        progress: Callable[[int, int], None] | None,
        most_threads: int,
        most_steps: int,
    ) -> None:
        self._call, self._program, self._device, self._progress = call, call.runner.program, device, progress
        self._most_threads, self._most_steps, self._steps = most_threads, most_steps, 0
        self._incomplete: set[int] = set()  # addresses of arrays
        self._done: set[DeviceFunction] = set()
        self._lines: defaultdict[int, LineCounters] = defaultdict(LineCounters)
        self._kernels: dict[str, KernelCounts] = {}

    def run(self) -> Counts:
        notes, stops = [], []
        try:
            self._call.walk(self._program.steps, self)
        except _Stop as reason:
            stops.append(f"The run stopped early: {reason}.")
        if sampled := [k for k in self._kernels.values() if k.sampled]:
            shares = [f"{k.name} ({k.simulated_blocks:,} of {k.blocks:,})" for k in sampled]
            notes.append(f"Only a sample of the blocks ran in {_some(shares)}.")
        if names := [k.name for k in self._kernels.values() if k.read_incomplete_data]:
            notes.append(f"Sampling left incomplete inputs to {_some(names)}: counts that depend on values may be off.")
        return Counts(dict(sorted(self._lines.items())), self._kernels, notes + stops, finished=not stops)

    def launch(self, work: Work) -> None:
        if isinstance(work, DeviceLaunch):
            self._simulate(work)
            return
        for item in work.body * min(work.times, _MOST_TRIPS):
            self.launch(item)
        if work.times > _MOST_TRIPS:
            for launch, times in tally(work.body, work.times - _MOST_TRIPS):
                self._reached(launch, times)
                self._incomplete.update(_written(launch))

    def read(self, view: BufferView) -> Array:
        if self._call.address(view.buffer) in self._incomplete:
            raise _Stop("a loop or a branch depends on values that sampling left incomplete")
        return self._call.read(view)

    def call_back(self, step: HostStep) -> None:
        if self._incomplete.isdisjoint(self._call.address(view.buffer) for view in step.reads):
            self._call.call_back(step)
        else:
            self._incomplete.update(self._call.address(view.buffer) for view in step.writes)

    def _reached(self, launch: DeviceLaunch, times: int = 1) -> KernelCounts:
        name = launch.function.kernel.name
        kernel = self._kernels.setdefault(name, KernelCounts(name))
        kernel.launches += times
        kernel.blocks += times * launch.blocks
        return kernel

    def _sample(self, blocks: int, threads: int, flops: int) -> int:
        """How many of the blocks run."""
        affordable = blocks * _MOST_FLOPS // max(1, flops)
        if blocks * threads > self._most_threads:
            blocks = min(_SAMPLED_THREADS, self._most_threads) // threads
        return max(1, min(blocks, affordable))

    def _simulate(self, launch: DeviceLaunch) -> None:
        kernel, threads = self._reached(launch), launch.function.threads
        over_budget = _Stop(f"the budget of {self._most_steps:,} steps ran out in {kernel.name}")
        if self._steps >= self._most_steps:
            raise over_budget
        sample = self._sample(launch.blocks, threads, evaluate(launch.function.kernel.flops, self._call.sizes))
        self._device.settings = Settings(sample, self._most_steps - self._steps, progress=self._report)
        is_guess = not self._incomplete.isdisjoint(launch.addresses)
        try:
            self._call.runner.issue(launch)
        except SimulationError as fault:
            if fault.kind == "budget":
                raise over_budget from None
            if is_guess:
                reason = f"{kernel.name} cannot run on the incomplete data that sampling left ({fault.kind})"
                raise _Stop(reason) from None
            raise
        _, profile = self._device.profiles.popitem()
        for number, counters in profile.lines.items():
            self._lines[number] += counters
        total = profile.total
        kernel.total += total
        kernel.simulated_blocks += profile.simulated_blocks
        kernel.read_incomplete_data |= is_guess
        self._steps += _STEPS_TO_LAUNCH + total.executions // (profile.simulated_blocks * math.ceil(threads / WARP))
        if is_guess or profile.sampled:
            self._incomplete.update(_written(launch))
        self._done.add(launch.function)
        self._report()

    def _report(self, *_: int) -> None:
        if self._progress:
            self._progress(len(self._done), len(self._program.functions))


def _written(launch: DeviceLaunch) -> list[int]:
    return [address for address, is_written in zip(launch.addresses, launch.function.writes) if is_written]


def _some(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {more:,} more" if more > 0 else "")
