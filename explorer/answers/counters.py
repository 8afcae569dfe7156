"""What the simulator counts in a run of a whole program: by PTX line, by HLO op and by kernel. It has no times.

A large launch runs only some of its blocks, and a long loop some of its steps. What they write is then incomplete, as
is all that is computed from it. Such data never decides a loop or a branch, and never reaches a user's function.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from explorer.answers.device_calls import prepared
from explorer.base.dtypes import Array
from explorer.base.provenance import Lineage
from explorer.base.symbolic import evaluate
from explorer.compiler.compilation import ExplorerCompilation
from explorer.compiler.loops import ir
from explorer.compiler.loops.machine import WARP
from explorer.reference.host_io import Outside
from explorer.runtime.cuda.drivers import SimulatedDevice
from explorer.runtime.cuda.runner import Call, DeviceRunner
from explorer.runtime.cuda.work import Launch, Work, tally
from explorer.simulator import LineCounters, Settings, SimulationError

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

    lines: dict[int, LineCounters] = field(repr=False)  # by line of the sim target's "ptx" stage, from 1
    ops: dict[Lineage, LineCounters] = field(repr=False)
    kernels: dict[str, KernelCounts]  # those that were reached, in order
    notes: list[str]  # sentences on what was left out; none if the whole program ran
    finished: bool  # the run came to the program's end

    @property
    def total(self) -> LineCounters:
        return sum(self.lines.values(), LineCounters())

    @property
    def sampled(self) -> bool:
        return any(kernel.sampled for kernel in self.kernels.values())


def count(
    compilation: ExplorerCompilation,
    arguments: Sequence[Any] = (),
    progress: Callable[[int, int], None] | None = None,
    *,
    most_threads: int = MOST_THREADS,
    most_steps: int = MOST_STEPS,
) -> Counts:
    """Parameters past `arguments` get made-up values. Launches of many threads or much work are sampled.

    `progress` gets the number of kernel functions that have run and the number that there are. It may raise to stop.
    """
    _, arrays, sizes = prepared(compilation.executable("sim"), arguments)
    codegen, device = compilation.codegen("sim"), SimulatedDevice()
    ptx = codegen.code.stages["ptx"]
    runner = DeviceRunner(codegen.loops, ptx.text, [line.lineage for line in ptx.lines], lambda: device)
    flops = {fusion.name: evaluate(fusion.flops, sizes) for fusion in compilation.fused.fusions.values()}
    with runner.call(arrays, sizes, Outside(None, lambda value: None, compilation.options.custom_calls)) as call:
        call.upload()
        host = _CountingHost(runner, device, call, flops, progress, most_threads, most_steps)
        finished = host.run()
    ops: defaultdict[Lineage, LineCounters] = defaultdict(LineCounters)
    for number, counters in host.lines.items():
        if lineage := ptx.lines[number - 1].lineage:
            ops[lineage] += counters
    return Counts(dict(sorted(host.lines.items())), dict(ops), host.kernels, host.notes, finished)


class _Stop(Exception):
    """The run can go no further. The argument says why."""


class _CountingHost:
    def __init__(
        self,
        runner: DeviceRunner,
        device: SimulatedDevice,
        call: Call,
        flops: Mapping[str, int],
        progress: Callable[[int, int], None] | None,
        most_threads: int,
        most_steps: int,
    ) -> None:
        self._runner, self._device, self._call, self._progress = runner, device, call, progress
        self._most_threads, self._most_steps, self._steps = most_threads, most_steps, 0
        self._flops = flops
        self._incomplete: set[int] = set()  # addresses of arrays
        self._done: set[ir.Function] = set()
        self.lines: defaultdict[int, LineCounters] = defaultdict(LineCounters)
        self.kernels: dict[str, KernelCounts] = {}
        self.notes: list[str] = []

    def run(self) -> bool:
        stop = None
        try:
            self._call.walk(self)
        except _Stop as reason:
            stop = f"The run stopped early: {reason}."
        if sampled := [k for k in self.kernels.values() if k.sampled]:
            shares = [f"{k.name} ({k.simulated_blocks:,} of {k.blocks:,})" for k in sampled]
            self.notes.append(f"Only a sample of the blocks ran in {_some(shares)}.")
        if names := [k.name for k in self.kernels.values() if k.read_incomplete_data]:
            self.notes.append(
                f"Sampling left incomplete inputs to {_some(names)}: counts that depend on values may be off."
            )
        self.notes += [stop] if stop else []
        return stop is None

    def launch(self, work: Work) -> None:
        if isinstance(work, Launch):
            self._simulate(work)
            return
        for item in work.body * min(work.times, _MOST_TRIPS):
            self.launch(item)
        if work.times > _MOST_TRIPS:
            for launch, times in tally(work.body, work.times - _MOST_TRIPS):
                self._reached(launch, times)
                self._incomplete.update(_buffers(launch, only_written=True))

    def read(self, address: int, into: Array) -> None:
        if address in self._incomplete:
            raise _Stop("a loop or a branch depends on values that sampling left incomplete")
        self._call.read(address, into)

    def call_back(self, number: int) -> None:
        step = self._runner.lowered.callbacks[number]
        if self._incomplete.isdisjoint(map(self._call.address, step.reads)):
            self._call.call_back(number)
        else:
            self._incomplete.update(map(self._call.address, step.writes))

    def _reached(self, launch: Launch, times: int = 1) -> KernelCounts:
        name = self._runner.lowered.kernels[launch.function]
        kernel = self.kernels.setdefault(name, KernelCounts(name))
        kernel.launches += times
        kernel.blocks += times * launch.blocks
        return kernel

    def _sample(self, blocks: int, threads: int, flops: int) -> int:
        """How many of the blocks run."""
        affordable = blocks * _MOST_FLOPS // max(1, flops)
        if blocks * threads > self._most_threads:
            blocks = min(_SAMPLED_THREADS, self._most_threads) // threads
        return max(1, min(blocks, affordable))

    def _simulate(self, launch: Launch) -> None:
        kernel, threads = self._reached(launch), evaluate(launch.function.extent("thread") or 1, {})
        over_budget = _Stop(f"the budget of {self._most_steps:,} steps ran out in {kernel.name}")
        if self._steps >= self._most_steps:
            raise over_budget
        sample = self._sample(launch.blocks, threads, self._flops.get(kernel.name, 0))
        self._device.settings = Settings(sample, self._most_steps - self._steps, progress=self._report)
        is_guess = not self._incomplete.isdisjoint(_buffers(launch))
        try:
            self._runner.issue(launch)
        except SimulationError as fault:
            if fault.kind == "budget":
                raise over_budget from None
            if is_guess:
                raise _Stop(
                    f"{kernel.name} cannot run on the incomplete data that sampling left ({fault.kind})"
                ) from None
            raise
        _, profile = self._device.profiles.popitem()
        for number, counters in profile.lines.items():
            self.lines[number] += counters
        total = profile.total
        kernel.total += total
        kernel.simulated_blocks += profile.simulated_blocks
        kernel.read_incomplete_data |= is_guess
        self._steps += _STEPS_TO_LAUNCH + total.executions // (profile.simulated_blocks * math.ceil(threads / WARP))
        if is_guess or profile.sampled:
            self._incomplete.update(_buffers(launch, only_written=True))
        self._done.add(launch.function)
        self._report()

    def _report(self, *_: int) -> None:
        if self._progress:
            self._progress(len(self._done), len(self._runner.lowered.kernels))


def _buffers(launch: Launch, only_written: bool = False) -> list[int]:
    pairs = zip(launch.function.parameters, launch.arguments)
    return [address for p, address in pairs if isinstance(p, ir.Buffer) and not (only_written and p.readonly)]


def _some(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {more:,} more" if more > 0 else "")
