"""The choices behind a buffer plan, with their reasons."""

from __future__ import annotations

from collections.abc import Iterator

from explorer.base.units import show_bytes
from explorer.compiler.plan.buffers import BufferPlan
from explorer.compiler.plan.sequence import Copy, HostCall, all_steps
from explorer.record.record import Decision
from explorer.reference.host_io import EXCHANGE_TARGET

_WHY_ON_THE_HOST = {
    "fft": "SciPy computes it",
    "custom-call": "its function runs on the CPU",
    "infeed": "its data comes from Python",
    "outfeed": "its data goes to Python",
    "replica-id": "each replica is a thread of the host",
    "rng-get-and-update-state": "the host draws a fresh seed, from which the GPU makes the numbers",
}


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


def host_decisions(plan: BufferPlan, target: str) -> Iterator[Decision]:
    """For a GPU, where such an op costs a wait and two transfers."""
    for step in all_steps(plan.program.steps):
        if isinstance(step, HostCall):
            op = step.op
            is_exchange = op.opcode == "custom-call" and op["custom_call_target"] == EXCHANGE_TARGET
            why = "the replicas meet in the host's memory" if is_exchange else _WHY_ON_THE_HOST[op.opcode]
            reason = f"{why}: the GPU waits while the operands are fetched and the results sent back"
            yield Decision("schedule", op.lineage, "goes by way of the host", reason, target, by_host=True)
