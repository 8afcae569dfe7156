"""From which step on a result could stand in an argument's buffer, by the order of the compiler's last HLO."""

from __future__ import annotations

from typing import NamedTuple

from explorer.answers.findings.context import RuleContext
from explorer.answers.findings.time_model import members_of
from explorer.base.graphs import reachable
from explorer.hlo.costs.arithmetic import is_elementwise
from explorer.hlo.ir import Instruction
from explorer.record.memory import LiveBuffer

_RENAMING = ("bitcast", "tuple", "get-tuple-element", "opt-barrier")
_UPDATING = ("dynamic-update-slice", "scatter")
_KEEPING_PLACES = ("parameter", "copy", "bitcast", "tuple", "dynamic-slice", *_UPDATING)


class Overwritten(NamedTuple):
    freed: LiveBuffer  # over the steps at which one buffer then does for both
    copy: Instruction | None  # that is then not needed


class Overwriting:
    def __init__(self, context: RuleContext) -> None:
        self._context, self._last = context, context.last
        self._entry = self._last.module.entry
        self._steps = {step.lineage: number for number, step in enumerate(context.memory.steps)}
        self._spans: dict[Instruction, tuple[int, int] | None] = {}

    def of(self, parameter: Instruction, index: int, size: int) -> Overwritten | None:
        """For the result with this index, which takes `size` bytes. None if the two are needed at once to the end."""
        root = self._entry.root
        chain = self._in_one_buffer(root.operands[index] if root.opcode == "tuple" else root)
        first = chain[-1]
        copy = first if first.opcode == "copy" and parameter in self._in_one_buffer(first.operands[0])[-1:] else None
        writer = chain[-2] if copy and len(chain) > 1 else first
        if not ((made := self._span(first)) and (written := self._span(writer))):
            return None
        start = made[0]
        for reader in self._readers(parameter):
            is_harmless = reader is first is copy or (reader is writer and self._reads_in_place(reader, parameter))
            if not is_harmless and (read := self._span(reader)) and read[1] >= written[0]:
                start, copy = max(start, read[1] + 1), None
        return self._from(start, parameter, size, copy)

    def once_rewritten(self, parameter: Instruction, size: int) -> Overwritten | None:
        """For a program that is changed so that the last op to read the parameter updates it in place."""
        spans = {op: span for op in self._readers(parameter) if (span := self._span(op))}
        if not (last := max(spans, key=spans.__getitem__, default=None)):
            return None
        # The blank array that a scan stacks its results in is made before it starts.
        blanks = [op for op in _state_of(last) if op.shape == parameter.shape]
        return self._from(min(span[0] for span in map(self._span, [last, *blanks]) if span), parameter, size, None)

    def _from(self, start: int, parameter: Instruction, size: int, copy: Instruction | None) -> Overwritten | None:
        end = len(self._context.memory.steps) - 1
        freed = LiveBuffer(parameter.name, parameter.lineage, str(parameter.shape), size, "argument", start, end)
        return Overwritten(freed, copy) if start <= end else None

    def _span(self, op: Instruction) -> tuple[int, int] | None:
        """Its first and last step."""
        if op not in self._spans:
            ops = [op] if op.lineage in self._steps else members_of(op)
            steps = [self._steps[each.lineage] for each in ops if each.lineage in self._steps]
            self._spans[op] = (min(steps), max(steps)) if steps else None
        return self._spans[op]

    def _readers(self, parameter: Instruction) -> list[Instruction]:
        def onward(op: Instruction) -> list[Instruction]:
            return list(self._last.users(op)) if op is parameter or op.opcode in _RENAMING else []

        return [op for op in reachable([parameter], onward) if op is not parameter and op.opcode not in _RENAMING]

    def _in_one_buffer(self, op: Instruction) -> list[Instruction]:
        """The ops that write one buffer in turn, the last first."""
        chain: list[Instruction] = []
        while True:
            if op.opcode == "bitcast":
                op = op.operands[0]
            elif op.opcode == "get-tuple-element":
                whole = op.operands[0]
                if not (state := _state_of(whole)):
                    return [*chain, whole]
                chain.append(whole)
                op = state[op["index"]]
            else:
                chain.append(op)
                if not (before := _updated_operand(op)):
                    return chain
                op = before

    def _reads_in_place(self, reader: Instruction, parameter: Instruction) -> bool:
        """Whether each element that it writes needs only the element of the parameter that stood there."""
        members = [reader]
        if reader.opcode == "fusion":
            inner = (x for x, operand in zip(reader.called[0].parameters, reader.operands) if operand is parameter)
            members = reachable(list(inner), self._last.users)
        return all(is_elementwise(op) or op.opcode in _KEEPING_PLACES for op in members)


def _state_of(op: Instruction) -> tuple[Instruction, ...]:
    """What a loop starts from, also where XLA has put it into a call. Empty for any other op."""
    is_loop = op.opcode in ("while", "call") and [x.shape for x in op.operands] == [op.shape]
    return op.operands[0].operands if is_loop and op.operands[0].opcode == "tuple" else ()


def _updated_operand(op: Instruction) -> Instruction | None:
    if op.opcode in _UPDATING:
        return op.operands[0]
    inner, is_updated = op.called[0].root if op.opcode == "fusion" else op, False
    while inner.opcode in ("bitcast", *_UPDATING):
        inner, is_updated = inner.operands[0], is_updated or inner.opcode != "bitcast"
    return op.operands[inner["number"]] if is_updated and inner.opcode == "parameter" else None
