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


class _Visit(NamedTuple):
    op: Instruction
    call: _Visit | None = None  # through which the walk came into its computation


def retrace(earlier: Flow, later: Flow) -> dict[Instruction, Instruction]:
    """For as many ops of `later` as it can tell: the op of `earlier` that it is, or for which it was put in."""

    def is_labelled_alike(old: Instruction, new: Instruction) -> bool:
        (was, stack), (now, new_stack) = earlier.label(old), later.label(new)
        return now.endswith(was) and stack[:1] in ((), new_stack[:1])

    def is_same(old: Instruction, new: Instruction) -> bool:
        return kind_to_partitioner(old) == kind_to_partitioner(new) and (
            old.opcode in ("parameter", "constant") or is_labelled_alike(old, new)
        )

    found: dict[Instruction, Instruction] = {}
    roots = _Visit(earlier.module.entry.root), _Visit(later.module.entry.root)
    waiting, seen = [(*roots, earlier.module.entry.root)], set()
    for _ in range(_STEPS_AN_OP * (len(earlier.ops) + len(later.ops))):
        if not waiting:
            break
        old, new, user = waiting.pop()
        (old, passed), (new, on_edge) = _maker(old), _maker(new)
        for _ in range(_MOST_INSERTED):
            if is_same(old.op, new.op) or not new.op.operands:
                break
            on_edge.append(new.op)
            new, further = _maker(new._replace(op=new.op.operands[0]))
            on_edge += further
        if not is_same(old.op, new.op):
            continue
        labelled = [each for each in (user, *passed, old.op) if each.metadata and each.opcode != "parameter"]
        for op in on_edge:
            if same := next((each for each in passed if is_same(each, op)), None):
                passed.remove(same)
            elif op.opcode not in ("parameter", "tuple", "get-tuple-element"):
                same = next((each for each in labelled if is_labelled_alike(each, op)), None)
            if same:
                found.setdefault(op, same)
        if (old, new) in seen:
            continue
        seen.add((old, new))
        found.setdefault(new.op, old.op)
        if len(old.op.operands) == len(new.op.operands):
            pairs = zip(old.op.operands, new.op.operands)
            waiting += [(old._replace(op=x), new._replace(op=y), old.op) for x, y in pairs]
        waiting += [(_Visit(x.root), _Visit(y.root), old.op) for x, y in zip(old.op.called, new.op.called)]
    return found


def _maker(visit: _Visit) -> tuple[_Visit, list[Instruction]]:
    """The op that computes a value, and those that only hand it on, the last first."""
    (op, call), passed, indices = visit, [], []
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
