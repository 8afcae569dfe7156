"""The back end for a GPU: blocks and threads, compiled to PTX that a driver or the simulator runs."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from explorer.base.errors import HloError
from explorer.base.options import Options
from explorer.base.symbolic import estimate
from explorer.base.targets import CUDA, SIM, Target
from explorer.base.units import counted
from explorer.compiler.gpu import schedules
from explorer.compiler.gpu.host import GpuHost, host_decisions
from explorer.compiler.gpu.stages import GpuStages
from explorer.compiler.loops.ir import Function
from explorer.compiler.loops.machine import WARP, Machine
from explorer.compiler.lower.host import HostLowering
from explorer.compiler.lower.schedule import Schedule, ScheduleTable
from explorer.compiler.plan.buffers import BufferPlan
from explorer.compiler.plan.facts import Fusion
from explorer.compiler.stages.code import CodegenSteps, CodeStages
from explorer.record.record import Decision, LaunchSize
from explorer.runtime.cuda import toolkit
from explorer.runtime.executable import Runner

_SCHEDULES = ScheduleTable(schedules)


class GpuBackend:
    host: type[HostLowering] = GpuHost

    def __init__(self, target: Target, machine: Machine, options: Options) -> None:
        self.target, self.machine = target, machine
        self.options = options if options.math == "inline" else _with_libdevice_if_installed(options)

    def schedule(self, fusion: Fusion) -> Schedule:
        return _SCHEDULES.choose(fusion, self.machine)

    def decisions(self, plan: BufferPlan) -> Iterable[Decision]:
        return host_decisions(plan, str(self.target))

    def explain(self, launch: LaunchSize, function: Function, fusion: Fusion) -> LaunchSize:
        threads, lanes = estimate(function.extent("thread") or 1), launch["lanes"]
        each = "a thread takes one element at a time" if lanes == 1 else f"a thread takes {lanes} neighbours at once"
        chosen = ", as the option block_size asks" if threads == self.machine.block_size else ""
        reason = f"{each}; a block is {counted(-(-threads // WARP), 'warp')}{chosen}"
        return launch | {"threads": threads, "reason": reason}

    def stages(self, steps: CodegenSteps) -> CodeStages:
        return GpuStages(steps)

    def runner(self, steps: CodegenSteps) -> Runner:
        """The drivers and the simulator load only here."""
        from explorer.runtime.cuda.drivers import SimulatedDevice, open_device
        from explorer.runtime.cuda.runner import DeviceRunner

        device = SimulatedDevice if self.target == SIM else partial(open_device, self.options.driver)
        runner = DeviceRunner(steps.device_program, device)
        if self.target == CUDA:
            runner.load()
        return runner


def _with_libdevice_if_installed(options: Options) -> Options:
    is_installed = toolkit.find_libdevice() is not None
    if options.math == "libdevice" and not is_installed:
        hint = 'Install hlo-explorer[cuda], on Linux or Windows, or use math="inline", which needs nothing from NVIDIA.'
        raise HloError('math="libdevice" needs NVIDIA\'s libdevice, which is not installed', hint=hint)
    return replace(options, math="libdevice" if is_installed else "inline")
