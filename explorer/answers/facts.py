"""What there is to say of an instruction without running it. Equal layers are worked out once."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple
from weakref import WeakKeyDictionary

from explorer.base.symbolic import Dim
from explorer.hlo import metadata
from explorer.hlo.costs import Cost
from explorer.hlo.ir import Instruction, Module
from explorer.hlo.layouts import is_scheduled
from explorer.hlo.sentences import sentence
from explorer.record.extent import StageExtent
from explorer.record.record import Record

_UNSOUND = Cost(None, None, "the module has problems")


class Work(NamedTuple):
    """The costs are of one execution, which for a loop is all its steps. They are None where they are not known."""

    shape: str
    sentence: str
    flops: Dim | None
    bytes: Dim | None  # read and written, were it a kernel of its own
    note: str  # why a cost is None, or else what was assumed


class Facts:
    """Work can be counted only where the input is sound. What XLA has scheduled is, whatever our verifier says."""

    def __init__(self, record: Record, module: Module) -> None:
        """For the module of one of the record's stages."""
        self._is_sound = not (record.module.problems or module.problems) or is_scheduled(module)
        self.costs = record.costs_of(module)
        self.extent = StageExtent(record, module)
        self._work: dict[Hashable, Work] = {}
        self._of_ops: dict[Instruction, Work] = {}

    def work(self, op: Instruction) -> Work:
        return self._of_ops.get(op) or self._of_ops.setdefault(op, self._work_of_its_kind(op))

    def _work_of_its_kind(self, op: Instruction) -> Work:
        # The parser gives equal shapes and equal attributes one object, and the module keeps them alive.
        shapes = [id(operand.shape) for operand in op.operands]
        key = (op.opcode, id(op.attributes or None), id(op.shape), len(set(op.operands)), *shapes)
        if (work := self._work.get(key)) is None:
            cost = self.costs.of(op) if self._is_sound else _UNSOUND
            work = Work(str(op.shape), sentence(op), *cost)
            if op.opcode != "while" and op.name not in cost.note:  # those hold for this one alone
                self._work[key] = work
        return work


_of_records: WeakKeyDictionary[Record, dict[Module, Facts]] = WeakKeyDictionary()


def facts_of(record: Record, module: Module) -> Facts:
    known = _of_records.setdefault(record, {})
    return known.get(module) or known.setdefault(module, Facts(record, module))


def scope_of(op: Instruction) -> tuple[str, ...]:
    """A fusion that has none stands in the scope of its last member that has one."""
    if (own := metadata.scope(op)) or op.opcode != "fusion":
        return own
    members = (member for body in op.called for member in reversed(body.instructions))
    return next(filter(None, map(metadata.scope, members)), ())
