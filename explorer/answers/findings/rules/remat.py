"""`jax.checkpoint` repeats work, and the peak would hardly be higher without it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence, Set
from dataclasses import replace

from explorer.answers.findings.claim import Claim
from explorer.answers.findings.context import RuleContext
from explorer.answers.findings.flow import Spot, maker
from explorer.base import units
from explorer.hlo.ir import Instruction
from explorer.hlo.metadata import op_name
from explorer.hlo.name_stack import position
from explorer.record.attribution.parts import attribution
from explorer.record.memory import LiveBuffer, in_use

_MOST_GROWTH = 0.05  # of the peak
_KEPT_BY_A_GRADIENT = ("exponential", "tanh", "logistic", "erf", "log", "rsqrt", "sine", "cosine", "power")


def remat(context: RuleContext) -> Iterator[Claim]:
    if not any("rematted_computation" in op.metadata for op in context.input.homes):
        return
    positions, last, memory = attribution(context.record).positions, context.last, context.memory

    def is_recomputed(op: Instruction) -> bool:
        return all(each.phase == "recomputed" for each in positions.of(op, op.lineage))

    kernels = list(filter(None, map(context.time.op_of, context.kernels)))
    results = {kernel: maker(Spot(kernel), last).op for kernel in kernels}
    results |= {kernel: root.operands[0] for kernel, root in results.items() if root.opcode == "tuple"}
    repeated = {kernel for kernel in kernels if is_recomputed(results[kernel])}
    again: list[Instruction] = []
    kept: set[LiveBuffer] = set()  # from the forward pass, were there no checkpoint
    besides = 0  # the bytes that would be kept too, and have no buffer now
    for kernel in kernels:
        members = [x.op for x in context.time.pieces(kernel) if x.op and is_recomputed(x.op)]
        if members and last.frequency(kernel).counted is None:
            return
        if kernel not in repeated:
            costly = [op for op in members if op.opcode in _KEPT_BY_A_GRADIENT]
            stand_ins = {op for op in costly if _is_only_reader(context, op, kernel, repeated)}
            besides += last.runs(kernel) * sum(context.bytes(op) for op in costly if op not in stand_ins)
            continue
        again += members
        if not repeated.issuperset(last.users(kernel)):
            buffers = {*context.buffers(kernel), *context.buffers(results[kernel])}
            kept |= buffers
            besides += (last.runs(kernel) - bool(buffers)) * context.bytes(kernel)
    longer = (replace(buffer, first=0) if buffer in kept else buffer for buffer in memory.buffers)
    if again and max(in_use(longer, len(memory.steps))) + besides <= (1 + _MOST_GROWTH) * memory.peak:
        heaviest = sorted(again, key=context.time.of, reverse=True)
        barriers = (op for op in context.input.ops("opt-barrier") if position(op_name(op)).phase == "backward")
        why = f"what it recomputes is all alive at the peak of {units.size(memory.peak)}, or small beside that"
        yield Claim(
            source=next(filter(None, map(context.line, (*barriers, heaviest[0]))), None),
            summary=f"`jax.checkpoint` runs the forward pass again and saves almost no memory: {why}.",
            remedy="Drop it. If memory is short, put it around each layer and not around the whole.",
            evidence=heaviest,
            faster=dict.fromkeys(again, _done_twice(context, kernels, again)),
        )


def _done_twice(context: RuleContext, kernels: Sequence[Instruction], again: Sequence[Instruction]) -> float:
    """The part of it. Where nothing reads the loss, XLA drops the forward pass, and what is recomputed is needed."""
    positions, lines = attribution(context.record).positions, set(map(context.line, again))
    pieces = (x for kernel in kernels for x in context.time.pieces(kernel) if x.op and context.line(x.op) in lines)
    first = sum(
        x.seconds for x in pieces if x.op and any(at.phase == "forward" for at in positions.of(x.op, x.op.lineage))
    )
    return min(1, first / (sum(map(context.time.of, again)) or 1))


def _is_only_reader(context: RuleContext, op: Instruction, fusion: Instruction, of_one_of: Set[Instruction]) -> bool:
    """Its result could then be kept in the place of its operand."""
    operand = op.operands[0]
    is_alone = operand.opcode == "parameter" and len(context.last.users(operand)) == 1
    return is_alone and fusion.opcode == "fusion" and fusion.operands[operand["number"]] in of_one_of
