"""How wide each kernel runs, read off its loops, so that no schedule has to say it."""

from __future__ import annotations

from explorer.base.symbolic import estimate
from explorer.base.units import counted
from explorer.compiler.loops import ir
from explorer.compiler.loops.machine import WARP, Machine
from explorer.compiler.lower.host import Lowered
from explorer.compiler.plan.facts import Fusion
from explorer.compiler.plan.nests import TASK_WORK
from explorer.compiler.plan.sequence import RunKernel, all_steps
from explorer.record.record import LaunchSize


def list_launches(lowered: Lowered, machine: Machine) -> list[LaunchSize]:
    steps = all_steps(lowered.plan.program.steps)
    fusions = {step.fusion.name: step.fusion for step in steps if isinstance(step, RunKernel)}
    return [_launch(function, fusions[name], machine) for function, name in lowered.kernels.items() if name in fusions]


def _launch(function: ir.Function, fusion: Fusion, machine: Machine) -> LaunchSize:
    lanes = max(map(_lanes, ir.walk(function.body)), default=1)
    count = function.extent("block" if machine.is_gpu else "task")
    tasks = 1 if count is None else count if isinstance(count, int) else str(count)
    launch = LaunchSize(kernel=fusion.name, function=function.name, lanes=lanes, tasks=tasks, threads=None, reason="")
    if machine.is_gpu:
        threads = estimate(function.extent("thread") or 1)
        each = f"a thread takes {lanes} neighbours at once" if lanes > 1 else "a thread takes one element at a time"
        chosen = ", as the option block_size asks" if threads == machine.block_size else ""
        return launch | {
            "threads": threads,
            "reason": f"{each}; a block is {counted(-(-threads // WARP), 'warp')}{chosen}",
        }
    if any(isinstance(node, ir.Call) for node in ir.walk(function.body)):
        return launch | {"lanes": None, "reason": f"BLAS has the vectors; {_why_tasks(tasks, fusion)}"}
    return launch | {"reason": f"{_why_lanes(lanes, fusion, machine)}; {_why_tasks(tasks, fusion)}"}


def _lanes(node: ir.Node) -> int:
    if isinstance(node, ir.For):
        return estimate(node.extent) if node.kind == "vector" else 1
    return node.type.lanes if isinstance(node, ir.Value) else 1


def _why_lanes(lanes: int, fusion: Fusion, machine: Machine) -> str:
    if lanes == 1:
        return "its own loops are scalar"
    if machine.widest_vector and lanes == machine.lanes(fusion.widest, registers=1):
        return f"the option vector_width asks for {8 * machine.widest_vector} bits"
    in_one = machine.lanes(fusion.widest)
    fits = f"a register of {8 * machine.vector_bytes} bits holds {in_one} lanes of {fusion.widest}"
    return f"{fits}, and {-(-lanes // in_one)} side by side hide each other's latency" if lanes > in_one else fits


def _why_tasks(tasks: int | str, fusion: Fusion) -> str:
    if tasks != 1:
        return "the shape fixes the tasks, and the threads share them"
    if fusion.kind != "hero" and fusion.group.work < 2 * TASK_WORK:
        return "there is too little work for a second thread"
    return "one task runs on one thread"
