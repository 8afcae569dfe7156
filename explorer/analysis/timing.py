"""Runs of a program, timed wherever there is a time to tell."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from explorer.analysis.gpu_timing import GpuTiming, time_on_gpu
from explorer.analysis.peak import seconds_per_tick
from explorer.analysis.xla_compilation import XlaCompilation
from explorer.errors import HloError
from explorer.passes.left_out import fill_constants
from explorer.pipeline import Backend, Compilation
from explorer.plan.sequence import Branch, Loop, RunKernel, Step
from explorer.reference.made_up import SEED, complete_arguments
from explorer.simulator import Settings
from explorer.symbolic import Dim
from explorer.targets.cpu.runner import NativeRunner
from explorer.targets.cuda.drivers import SimulatedDevice
from explorer.targets.cuda.runner import DeviceRunner
from explorer.targets.executable import Executable

_BUDGET_SECONDS = 0.5
_MOST_RUNS = 1000
_MOST_NAMES = 4

AnyCompilation = Compilation | XlaCompilation


@dataclass(frozen=True, eq=False)
class Run:
    target: str
    arguments: list[Any]
    result: Any
    seconds: list[float]  # of each whole call from Python; on a GPU, of its launches; on the simulator, none
    made_up: str  # what the user did not give, in words; empty if nothing
    seed: int = SEED
    gpu: GpuTiming | None = None

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


class CpuTiming(NamedTuple):
    call: float  # the median of whole calls from Python
    kernels: dict[str, float]  # the median for all of a kernel's launches in a call
    launches: dict[str, int | None]


def measure(call: Callable[[], Any], clock: Callable[[], float] = time.perf_counter) -> tuple[Any, list[float]]:
    """The first call's result, and the times of as many further calls as fit in the budget.

    The first call warms up caches and threads, and counts only where it alone takes a budget.
    """
    start = clock()
    result = call()
    warm = clock()
    if warm - start >= _BUDGET_SECONDS:
        return result, [warm - start]
    seconds: list[float] = []
    while not seconds or (len(seconds) < _MOST_RUNS and clock() - warm < _BUDGET_SECONDS):
        start = clock()
        call()
        seconds.append(clock() - start)
    return result, seconds


def places_to_run(compilation: AnyCompilation) -> list[str]:
    """A named architecture comes late, since its code can be shown where it cannot be run."""
    places = sorted(compilation.targets, key=lambda target: ":" in target)
    can_simulate = isinstance(compilation, Compilation) and any(target.startswith("cuda") for target in places)
    return [*places, "sim"] if can_simulate and "sim" not in places else places


def timed_run(compilation: AnyCompilation, target: str, given: Sequence[Any] = (), cold: bool = False) -> Run:
    """Runs on the given arguments, and on made-up ones for the parameters after them. `cold` is for a GPU's L2."""
    if target == "sim":
        raise HloError("the simulator gives no times", hint='To time a program on the GPU, use target="cuda".')
    executable = compilation.executable(target)
    arguments, made_up = _completed(compilation, given), what_is_made_up(compilation, given)
    if isinstance(compilation, XlaCompilation):
        result = executable(*arguments, made_up_constants=True)
        return Run(target, arguments, result, compilation.time(arguments), made_up)
    if target.startswith("cuda"):
        gpu = time_on_gpu(_with_data(compilation), target, arguments, cold)
        return Run(target, arguments, gpu.result, gpu.seconds, made_up, gpu=gpu)
    result, seconds = measure(lambda: executable(*arguments, made_up_constants=True))
    return Run(target, arguments, result, seconds, made_up)


def simulated_run(compilation: Compilation, given: Sequence[Any], progress: Callable[[int, int], None]) -> Run:
    """Every block runs. `progress` gets the blocks done and the blocks to do of the launch at hand."""
    executable = _with_data(compilation).executable("sim")
    assert isinstance(executable.runner, DeviceRunner)
    device, arguments = executable.runner.device, _completed(compilation, given)
    assert isinstance(device, SimulatedDevice)
    before, device.settings = device.settings, Settings(count_memory=False, progress=progress)
    try:
        return Run("sim", arguments, executable(*arguments), [], what_is_made_up(compilation, given))
    finally:
        device.settings = before


def time_on_cpu(compilation: Compilation, arguments: Sequence[Any], target: str = "cpu") -> CpuTiming:
    """The same kernels, under a host program that reads the processor's counter around each."""
    whole = _with_data(compilation)
    options = replace(whole.options, profile=True)
    runner = Backend(whole.fused, target, options).runner()
    assert isinstance(runner, NativeRunner)
    counting: Executable = Executable(whole.module, runner, options, lambda: counting)
    samples: list[dict[str, int]] = []

    def call() -> None:
        counting(*arguments)
        samples.append(runner.cycles)

    seconds = measure(call)[1]
    ticks = {name: statistics.median(sample[name] for sample in samples[-len(seconds) :]) for name in samples[0]}
    kernels = {name: count * seconds_per_tick() for name, count in ticks.items() if count}
    launches = dict(_launches(runner.program.steps))
    return CpuTiming(statistics.median(seconds), kernels, {name: launches.get(name) for name in kernels})


def _launches(steps: Sequence[Step], times: int | None = 1) -> Iterator[tuple[str, int | None]]:
    """Of each kernel that ran at all. None where the data decides."""
    for step in steps:
        if isinstance(step, RunKernel):
            yield step.fusion.name, times
        elif isinstance(step, Loop):
            yield from _launches([*step.test, *step.body], step.trips and times and step.trips * times)
        elif isinstance(step, Branch):
            for branch in step.branches:
                yield from _launches(branch, 1 if times == 1 else None)


def check_same_kernels(compilation: Compilation) -> None:
    """Constants that were made up for the run may have been folded."""

    def kernels(each: Compilation) -> dict[str, Dim]:
        return {fusion.name: fusion.flops for fusion in each.fused.fusions.values()}

    if kernels(_with_data(compilation)) != kernels(compilation):
        raise HloError("with data in the constants that the text leaves out, the program has other kernels")


def what_is_made_up(compilation: AnyCompilation, given: Sequence[Any]) -> str:
    parameters = enumerate(compilation.module.entry.parameters)
    names = [parameter.name for k, parameter in parameters if k >= len(given) or given[k] is None]
    if len(names) > _MOST_NAMES:
        names = [f"{len(names)} arguments"]
    if compilation.needs_made_up_constants:
        names.append("the constants that the text leaves out")
    return ", ".join(names)


def _with_data(compilation: Compilation) -> Compilation:
    if not compilation.needs_made_up_constants:
        return compilation
    return Compilation(fill_constants(compilation.module), compilation.targets, compilation.options)


def _completed(compilation: AnyCompilation, given: Sequence[Any]) -> list[Any]:
    return complete_arguments(compilation.module, given, compilation.options.replicas)
