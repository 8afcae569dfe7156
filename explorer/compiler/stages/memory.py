"""Which arrays are alive at each step of a buffer plan."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

from explorer.base.provenance import Lineage
from explorer.compiler.plan.buffers import Allocation, BufferPlan
from explorer.compiler.plan.sequence import Branch, Copy, Loop, PlanStep, Tensor, all_steps
from explorer.record.memory import AssumedSizes, LiveBuffer, MemoryStep, MemoryTimeline, over_steps


def memory_of(plan: BufferPlan, known: Mapping[str, int] | None = None) -> MemoryTimeline:
    """`known` has run-time sizes by name."""
    sizes, end = AssumedSizes(known), len(plan.time)
    working = [s for s in all_steps(plan.program.steps) if not (isinstance(s, Loop | Branch) or plan.is_needless(s))]
    tenants: defaultdict[Allocation, list[tuple[int, Tensor, Lineage]]] = defaultdict(list)
    for step in working:
        for tensor in step.writes:
            written = tenants[plan.places[tensor]]
            if not written or written[-1][1] is not tensor:
                source = step.reads[0] if isinstance(step, Copy) else tensor
                written.append((plan.time[step], tensor, source.lineage))

    buffers = []
    for place in plan.allocations:
        written = tenants[place] or [(0, place.first, place.first.lineage)]
        freed = place.steps[1] if place.home == "temporary" else end
        lasts = [*(time - 1 for time, _, _ in written[1:]), freed]
        for (first, tensor, lineage), last in zip(written, lasts):
            last = min(last, plan.lent[tensor][1]) if tensor in plan.lent else last
            size, role = sizes.of(place.bytes), place.home if last == freed else "temporary"
            buffers.append(LiveBuffer(tensor.name, lineage, str(tensor.shape), size, role, first, last))
    reserved = sizes.of(plan.arena_bytes) + sum(sizes.of(a.bytes) for a in plan.allocations if a.home != "temporary")
    steps = {plan.time[step]: _step(step) for step in working} or {0: MemoryStep("return", Lineage("return"))}
    return over_steps(steps, buffers, reserved, sizes.notes())


def _step(step: PlanStep) -> MemoryStep:
    if isinstance(step, Copy):
        return MemoryStep(f"copy of {step.reads[0].name}", step.reads[0].lineage)
    return MemoryStep(step.op.name, step.op.lineage)
