"""Walks back from the results of the input and of a module around the partitioner, in step.

Shardy and the partitioner rename every op, and the layers of a model share their metadata. But both keep the graph,
apart from what they put on its edges, so an op's place in it tells which layer it is of.
"""

from __future__ import annotations

from typing import NamedTuple

from explorer.hlo.devices import kind_to_partitioner
from explorer.hlo.ir import Instruction
from explorer.xla.dump.flow import Flow

_MOST_INSERTED = 16  # on one edge
_STEPS_AN_OP = 8  # calls within calls could make the walk exponential
# For a GPU, XLA simplifies first. It drops or merges the former, and may turn one of the latter into another.
_FOLDED = ("reshape", "transpose", "broadcast", "convert")
_ARITHMETIC = {"add", "subtract", "multiply", "divide"}


class _Visit(NamedTuple):
    op: Instruction
    call: _Visit | None = None  # through which the walk came into its computation


def retrace(earlier: Flow, later: Flow) -> dict[Instruction, Instruction]:
    """For as many ops of `later` as it can tell: the op of `earlier` that it is, or for which it was put in."""
    return _Retracer(earlier, later).run()


class _Retracer:
    def __init__(self, earlier: Flow, later: Flow) -> None:
        self._earlier, self._later = earlier, later
        self._found: dict[Instruction, Instruction] = {}

    def run(self) -> dict[Instruction, Instruction]:
        root, seen = self._earlier.module.entry.root, set()
        waiting = [(_Visit(root), _Visit(self._later.module.entry.root), root)]
        steps = _STEPS_AN_OP * (len(self._earlier.ops) + len(self._later.ops))
        while waiting and (steps := steps - 1):
            old, new, user = waiting.pop()
            old, passed = _maker(old)
            if same := self._same_behind(old, new, passed, user):
                if (old, same) not in seen:
                    seen.add((old, same))
                    self._found.setdefault(same.op, old.op)
                    waiting += [(*pair, old.op) for pair in _inputs(old, same)]
            elif old.op.opcode in _FOLDED and old.op.operands:
                waiting.append((old._replace(op=old.op.operands[0]), new, old.op))
        return self._found

    def _same_behind(self, old: _Visit, new: _Visit, passed: list[Instruction], user: Instruction) -> _Visit | None:
        """What `old` became, if the edge leads to it. What stands on the edge is then linked too."""
        new, on_edge = _maker(new)
        while not self._is_same(old.op, new.op):
            if not new.op.operands or len(on_edge) > _MOST_INSERTED + len(passed):
                return None
            if new.op.opcode in (*_ARITHMETIC, "dot") and not self._is_labelled_alike(old.op, new.op):
                return None  # it is another op's work, and further on lies another layer
            on_edge.append(new.op)
            new, further = _maker(new._replace(op=new.op.operands[0]))
            on_edge += further
        labelled = [each for each in (user, *passed, old.op) if each.metadata and each.opcode != "parameter"]
        for op in on_edge:
            if same := next((each for each in passed if self._is_same(each, op)), None):
                passed.remove(same)
            elif op.opcode not in ("parameter", "tuple", "get-tuple-element"):
                same = next((each for each in labelled if self._is_labelled_alike(each, op)), None)
            if same:
                self._found.setdefault(op, same)
        return new

    def _is_labelled_alike(self, old: Instruction, new: Instruction) -> bool:
        (was, stack), (now, new_stack) = self._earlier.label(old), self._later.label(new)
        return now.endswith(was) and stack[:1] in ((), new_stack[:1])

    def _is_same(self, old: Instruction, new: Instruction) -> bool:
        if len(kinds := {kind_to_partitioner(old), kind_to_partitioner(new)}) == 1:
            return old.opcode in ("parameter", "constant") or self._is_labelled_alike(old, new)
        is_rewritten = kinds <= _ARITHMETIC or _took_in_transpose(old, new)
        return is_rewritten and bool(old.metadata) and self._is_labelled_alike(old, new)


def _took_in_transpose(old: Instruction, new: Instruction) -> bool:
    return (old.opcode, new.opcode) == ("transpose", "dot") and [x.opcode for x in old.operands] == ["dot"]


def _inputs(old: _Visit, new: _Visit) -> list[tuple[_Visit, _Visit]]:
    """XLA swaps operands to do without a transpose, and to have a constant on the right."""
    was, now = old.op.operands, new.op.operands
    if _took_in_transpose(old.op, new.op):
        was = was[0].operands[::-1]
    elif len(was) == len(now) == 2 and _is_constant(was[0]) and _is_constant(now[1]) and not _is_constant(now[0]):
        was = was[::-1]
    operands = [(old._replace(op=x), new._replace(op=y)) for x, y in zip(was, now)] if len(was) == len(now) else []
    return operands + [(_Visit(x.root), _Visit(y.root)) for x, y in zip(old.op.called, new.op.called)]


def _is_constant(op: Instruction) -> bool:
    while op.opcode in ("broadcast", "copy") and op.operands:
        op = op.operands[0]
    return op.opcode == "constant"


def _maker(visit: _Visit) -> tuple[_Visit, list[Instruction]]:
    """The op that computes a value, and those that only hand it on, the last first."""
    (op, call), passed, indices = visit, list[Instruction](), list[int]()
    while True:
        kind, here = kind_to_partitioner(op), op
        if kind == "call" and op.called:
            op, call = op.called[0].root, _Visit(op, call)
        elif kind == "parameter" and call and op["number"] < len(call.op.operands):
            op, call = call.op.operands[op["number"]], call.call
        elif kind == "get-tuple-element" and op.operands:
            indices.append(op["index"])
            op = op.operands[0]
        elif kind in ("copy", "enter", "leave") and len(op.operands) == 1:
            op = op.operands[0]
        elif kind in ("tuple", "enter", "leave") and indices and indices[-1] in range(len(op.operands)):
            op = op.operands[indices.pop()]
        else:
            return _Visit(op, call), passed
        passed.append(here)
