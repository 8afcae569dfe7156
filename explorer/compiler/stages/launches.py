"""How wide each kernel runs, read off its loops, so that no schedule has to say it."""

from __future__ import annotations

from collections.abc import Callable

from explorer.base.symbolic import estimate
from explorer.compiler.loops import ir
from explorer.compiler.lower.host import Lowered
from explorer.compiler.plan.facts import Fusion
from explorer.compiler.plan.sequence import RunKernel, all_steps
from explorer.record.record import LaunchSize


def list_launches(
    lowered: Lowered, explain: Callable[[LaunchSize, ir.Function, Fusion], LaunchSize]
) -> list[LaunchSize]:
    steps = all_steps(lowered.plan.program.steps)
    fusions = {step.fusion.name: step.fusion for step in steps if isinstance(step, RunKernel)}
    kernels = ((function, fusions[name]) for function, name in lowered.kernels.items() if name in fusions)
    return [explain(_size(function, fusion), function, fusion) for function, fusion in kernels]


def _size(function: ir.Function, fusion: Fusion) -> LaunchSize:
    lanes, count = max(map(_lanes, ir.walk(function.body)), default=1), function.extent("task", "block")
    tasks = 1 if count is None else count if isinstance(count, int) else str(count)
    return LaunchSize(kernel=fusion.name, function=function.name, lanes=lanes, tasks=tasks, threads=None, reason="")


def _lanes(node: ir.Node) -> int:
    if isinstance(node, ir.For):
        return estimate(node.extent) if node.kind == "vector" else 1
    return node.type.lanes if isinstance(node, ir.Value) else 1
