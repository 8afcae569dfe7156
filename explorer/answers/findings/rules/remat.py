"""`jax.checkpoint` repeats work, and the peak would hardly be higher without it."""

from __future__ import annotations

from collections.abc import Iterator

from explorer.answers.findings.claim import Claim, Work
from explorer.answers.findings.context import RuleContext
from explorer.answers.findings.flow import Spot, maker
from explorer.base import units
from explorer.hlo.ir import Instruction
from explorer.hlo.metadata import op_name
from explorer.hlo.name_stack import position
from explorer.record.attribution.parts import attribution

_MOST_GROWTH = 0.05  # of the peak
_KEPT_BY_A_GRADIENT = ("exponential", "tanh", "logistic", "erf", "log", "rsqrt", "sine", "cosine", "power")


def remat(context: RuleContext) -> Iterator[Claim]:
    if not any("rematted_computation" in op.metadata for op in context.input.homes):
        return
    positions, last, memory = attribution(context.record).positions, context.last, context.memory

    def is_recomputed(op: Instruction) -> bool:
        return all(each.phase == "recomputed" for each in positions.of(op, op.lineage))

    again: dict[Work, float] = {}
    growth = 0  # if all that is recomputed were kept from the forward pass instead
    for kernel in filter(None, map(context.time.op_of, context.kernels)):
        if not (members := [x.op for x in context.time.pieces(kernel) if x.op and is_recomputed(x.op)]):
            continue
        if last.frequency(kernel).counted is None:
            return
        if is_recomputed(maker(Spot(kernel, (0,) * (kernel.opcode == "fusion" and _has_several(kernel))), last).op):
            again |= dict.fromkeys(members, 1)
            at_peak = (x.bytes for x in context.buffers(kernel) if x.first <= memory.peak_step <= x.last)
            growth += max(0, last.runs(kernel) * context.bytes(kernel) - sum(at_peak))
        else:
            growth += last.runs(kernel) * sum(context.bytes(op) for op in members if op.opcode in _KEPT_BY_A_GRADIENT)
        if growth > _MOST_GROWTH * memory.peak:
            return
    if again:
        heaviest = sorted(again, key=context.time.of, reverse=True)
        barriers = (op for op in context.input.ops("opt-barrier") if position(op_name(op)).phase == "backward")
        why = f"what it recomputes is all alive at the peak of {units.size(memory.peak)}, or small beside that"
        yield Claim(
            source=next(filter(None, map(context.line, (*barriers, heaviest[0]))), None),
            summary=f"`jax.checkpoint` runs the forward pass again and saves almost no memory: {why}.",
            remedy="Drop it. If memory is short, put it around each layer and not around the whole.",
            evidence=heaviest,
            faster=again,
        )


def _has_several(fusion: Instruction) -> bool:
    return fusion.called[0].root.opcode == "tuple"
