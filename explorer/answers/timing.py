"""Runs of a program, timed wherever there is a time to tell."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from explorer.answers.running.arguments import what_is_made_up as what_is_made_up
from explorer.base.errors import HloError
from explorer.base.symbolic import Dim
from explorer.compiler.compilation import ExplorerCompilation
from explorer.compiler.cpu.peak import seconds_per_tick
from explorer.compiler.cpu.runner import NativeRunner
from explorer.compiler.pipeline import Codegen
from explorer.reference.made_up import SEED, complete_arguments
from explorer.reference.made_up.constants import fill_constants
from explorer.runtime.compilation import Compilation
from explorer.runtime.cuda.drivers import SimulatedDevice
from explorer.runtime.cuda.runner import DeviceRunner
from explorer.runtime.cuda.timing import time_on_gpu
from explorer.runtime.executable import Executable
from explorer.runtime.runs import GpuTiming
from explorer.runtime.timer import Timer, seconds_of
from explorer.simulator import Settings
from explorer.xla.compilation import XlaCompilation

_MOST_NAMES = 4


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


def places_to_run(compilation: Compilation) -> list[str]:
    """A named architecture comes late, since its code can be shown where it cannot be run."""
    places = sorted(compilation.targets, key=lambda target: ":" in target)
    can_simulate = isinstance(compilation, ExplorerCompilation) and any(target.startswith("cuda") for target in places)
    return [*places, "sim"] if can_simulate and "sim" not in places else places


def first_run(compilation: Compilation, target: str, given: Sequence[Any] = ()) -> Run:
    """Runs once, on the given arguments and on made-up ones for the rest. A first run has no time worth telling."""
    executable, arguments = compilation.executable(target), _completed(compilation, given)
    result = executable(*arguments, outfeed=_dropped if target.startswith("cuda") else None, made_up_constants=True)
    return Run(target, arguments, result, [], what_is_made_up(compilation, given))


def timed_run(compilation: Compilation, target: str, given: Sequence[Any] = (), cold: bool = False) -> Run:
    """The first run's result, and the times of further runs. `cold` is for a GPU's L2."""
    if target == "sim":
        raise HloError("the simulator gives no times", hint='To time a program on the GPU, use target="cuda".')
    executable = compilation.executable(target)
    if isinstance(compilation, ExplorerCompilation) and target.startswith("cuda"):
        arguments = _completed(compilation, given)
        result, seconds, gpu = time_on_gpu(executable, arguments, cold)
        return Run(target, arguments, result, seconds, what_is_made_up(compilation, given), gpu=gpu)
    run = first_run(compilation, target, given)
    if isinstance(compilation, XlaCompilation):
        return replace(run, seconds=compilation.time(run.arguments))
    call = partial(executable, *run.arguments, made_up_constants=True)
    return replace(run, seconds=Timer(has_run=True).repeat(partial(seconds_of, call)))


def _dropped(value: Any) -> None:
    """What a program feeds out has no reader here."""


def simulated_run(compilation: ExplorerCompilation, given: Sequence[Any], progress: Callable[[int, int], None]) -> Run:
    """Every block runs. `progress` gets the blocks done and the blocks to do of the launch at hand."""
    executable = with_data(compilation).executable("sim")
    assert isinstance(executable.runner, DeviceRunner)
    device, arguments = executable.runner.device, _completed(compilation, given)
    assert isinstance(device, SimulatedDevice)
    before, device.settings = device.settings, Settings(count_memory=False, progress=progress)
    try:
        return Run("sim", arguments, executable(*arguments), [], what_is_made_up(compilation, given))
    finally:
        device.settings = before


def time_on_cpu(compilation: ExplorerCompilation, arguments: Sequence[Any], target: str = "cpu") -> CpuTiming:
    """The same kernels, under a host program that reads the processor's counter around each."""
    whole = with_data(compilation)
    options = replace(whole.options, profile=True)
    runner = Codegen(whole.fused, target, options).runner()
    assert isinstance(runner, NativeRunner)
    counting: Executable = Executable(whole.module, runner, options, lambda: counting)
    samples: list[dict[str, int]] = []

    def call() -> None:
        counting(*arguments)
        samples.append(runner.cycles)

    seconds = Timer().repeat(partial(seconds_of, call))
    ticks = {name: statistics.median(sample[name] for sample in samples[-len(seconds) :]) for name in samples[0]}
    kernels = {name: count * seconds_per_tick() for name, count in ticks.items() if count}
    launches = {kernel.name: kernel.frequency.if_it_ran for kernel in compilation.record.kernels}
    return CpuTiming(statistics.median(seconds), kernels, {name: launches.get(name) for name in kernels})


def check_same_kernels(compilation: ExplorerCompilation) -> None:
    """Constants that were made up for the run may have been folded."""

    def kernels(each: ExplorerCompilation) -> dict[str, Dim]:
        return {fusion.name: fusion.flops for fusion in each.fused.fusions.values()}

    if kernels(with_data(compilation)) != kernels(compilation):
        raise HloError("with data in the constants that the text leaves out, the program has other kernels")


def with_data(compilation: ExplorerCompilation) -> ExplorerCompilation:
    """With made-up data in the constants that the text leaves out."""
    if not compilation.needs_made_up_constants:
        return compilation
    return ExplorerCompilation(fill_constants(compilation.module), compilation.targets, compilation.options)


def _completed(compilation: Compilation, given: Sequence[Any]) -> list[Any]:
    return complete_arguments(compilation.module, given, compilation.options.replicas)
