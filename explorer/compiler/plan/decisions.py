"""The choices behind a buffer plan, with their reasons."""

from __future__ import annotations

from collections.abc import Iterator

from explorer.base.units import show_bytes
from explorer.compiler.plan.buffers import BufferPlan
from explorer.compiler.plan.sequence import Copy, all_steps
from explorer.record.record import Decision


def buffer_decisions(plan: BufferPlan, target: str) -> Iterator[Decision]:
    for place in plan.allocations:
        if place.reuses:
            choice, reason = f"takes the place of {place.reuses.first.name}", "that is no longer needed by then"
            yield Decision("buffers", place.first.lineage, choice, reason, target)
    for made, given in plan.overwritten.items():
        reason = "that is not needed afterwards, and the kernel is done with each element before it writes there"
        yield Decision("buffers", made.lineage, f"is written over {given.name}", reason, target)
    for tensor, (result, _) in plan.lent.items():
        reason = "that result is written only later, and this is when memory is fullest"
        yield Decision("buffers", tensor.lineage, f"borrows the place of {result.name}", reason, target)
    for step in all_steps(plan.program.steps):
        if isinstance(step, Copy) and not plan.is_needless(step):
            source = step.reads[0]
            yield Decision("buffers", source.lineage, f"copied, {show_bytes(source.shape.bytes)}", step.why, target)
