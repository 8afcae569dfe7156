"""From our plan and loop IR to the neutral program that the runtime launches."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from explorer.base.symbolic import evaluate
from explorer.compiler.llvm.emit import plain_symbol
from explorer.compiler.loops import ir
from explorer.compiler.lower.host import Lowered
from explorer.compiler.plan.sequence import Branch, HostCall, Loop, PlanStep, RunKernel, Tensor, all_steps
from explorer.hlo.shapes import ArrayShape
from explorer.record.stage import Stage
from explorer.runtime.cuda import program


def device_program(lowered: Lowered, ptx: Stage) -> program.DeviceProgram:
    """Its buffers stand in the order of the plan's allocations."""
    plan, passed = lowered.plan, set(lowered.passed)
    offsets = {place: place.offset for place in plan.allocations if place.home == "temporary" and place not in passed}
    buffers = {
        a: program.DeviceBuffer(a.first.name, a.first.shape, a.home, offsets.get(a), a.first.data)
        for a in plan.allocations
    }
    functions = _functions(lowered)

    def view(tensor: Tensor, shape: ArrayShape | None = None) -> program.BufferView:
        return program.BufferView(buffers[plan.places[tensor]], shape or tensor.shape)

    def translated(step: PlanStep) -> Iterator[program.DeviceStep]:
        match step:
            case Loop(trips=int(trips)):
                yield program.CountedLoop(trips, block(step.body))
            case Loop():
                yield program.WhileLoop(block(step.test), view(step.reads[0]), block(step.body))
            case Branch():
                yield program.BranchStep(view(step.reads[0]), list(map(block, step.branches)))
            case HostCall():
                yield program.HostStep(step.op, *step.arrays(view))
        for function, tensors in lowered.launches.get(step, ()):
            yield program.LaunchStep(functions[function], function.count, [view(x).buffer for x in tensors])

    def block(steps: Sequence[PlanStep]) -> list[program.DeviceStep]:
        return [each for step in steps for each in translated(step)]

    return program.DeviceProgram(
        ptx.text,
        list(buffers.values()),
        block(plan.program.steps),
        list(map(view, plan.program.results)),
        plan.arena_bytes if offsets else 0,
        [line.lineage for line in ptx.lines],
    )


def _functions(lowered: Lowered) -> dict[ir.Function, program.DeviceFunction]:
    fusions = (step.fusion for step in all_steps(lowered.plan.program.steps) if isinstance(step, RunKernel))
    kernels = {name: program.DeviceKernel(name) for name in lowered.kernels.values()}  # a copy's costs are not counted
    kernels |= {fusion.name: program.DeviceKernel(fusion.name, fusion.flops, fusion.bytes) for fusion in fusions}
    return {
        function: program.DeviceFunction(
            plain_symbol(function),
            kernels[name],
            evaluate(function.extent("thread") or 1, {}),
            [not parameter.readonly for parameter in function.parameters if isinstance(parameter, ir.Buffer)],
            list(function.sizes),
            function.index_dtype,
        )
        for function, name in lowered.kernels.items()
    }
